"""The sensor that keeps a continuous run alive. It has no cursor: all that it needs is in Dagster's list of runs."""

import time

import dagster as dg

from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.continuous_runs import (
    VERSION_TAG,
    end_outdated_runs,
    is_outdated,
    live_continuous_runs,
)
from medallion_assets.service.continuous_groups import ContinuousGroup
from medallion_assets.service.project import Project

# A run that fails sooner than this after its start has probably met a fault that the next run will meet too.
_SHORT_RUN_SECONDS = 600
# The pause after such a run. It doubles with each one in a row.
_FIRST_PAUSE_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 600
_RECENT_RUNS = 20


def continuous_sensor(
    project: Project, group: ContinuousGroup, job: dg.JobDefinition, interval: int
) -> dg.SensorDefinition:
    @dg.sensor(
        name=job.name,
        job=job,
        minimum_interval_seconds=interval,
        default_status=dg.DefaultSensorStatus.STOPPED if group.is_paused else dg.DefaultSensorStatus.RUNNING,
        description="Keeps the continuous run going, with the present code. Stop this sensor to end the run.",
    )
    def keep_running(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        instance, location = context.instance, dagster_internals.location_of_sensor(context)
        user_assets = UserAssetsInDagster(project, instance, dagster_internals.graph_of_code_location(context))
        end_outdated_runs(project, context, user_assets)
        for run in live_continuous_runs(project, instance, location):
            if is_outdated(run):
                return dg.SkipReason(f"The code has changed. A new run starts when {run.run_id[:8]} has ended.")
            if run.job_name == job.name:
                return dg.SkipReason(f"The run {run.run_id[:8]} is under way.")
        if not group.tables_in_run(project.pipeline, user_assets.guard_on):
            return dg.SkipReason("Each table has a blocking check of yours or is behind one, so sensors update them.")
        version = group.version(project.pipeline, user_assets.guard_on)
        if (seconds := _next_start(instance, job.name, version) - time.time()) > 0:
            return dg.SkipReason(f"The last run failed soon after its start. The next starts in {seconds:.0f} s.")
        return dg.RunRequest(tags={VERSION_TAG: version})

    return keep_running


def _next_start(instance: dg.DagsterInstance, job_name: str, version: str) -> float:
    """The earliest time for another run, in seconds since 1970. Runs of other code do not count."""
    failure_times = []
    for record in instance.get_run_records(dg.RunsFilter(job_name=job_name), limit=_RECENT_RUNS):
        run, ended = record.dagster_run, record.end_time or 0
        was_short = ended - (record.start_time or ended) < _SHORT_RUN_SECONDS
        if run.status != dg.DagsterRunStatus.FAILURE or not was_short or run.tags.get(VERSION_TAG) != version:
            break
        failure_times.append(ended)
    if not failure_times:
        return 0
    doubled: int = _FIRST_PAUSE_SECONDS * 2 ** (len(failure_times) - 1)
    return failure_times[0] + min(doubled, _LONGEST_PAUSE_SECONDS)
