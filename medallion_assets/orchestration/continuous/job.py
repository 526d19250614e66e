"""The Dagster job of a continuous run. Its one op runs the service's loop until there is a reason to end."""

import contextlib
import threading
import time
from dataclasses import replace

import dagster as dg

from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.continuous.guards import UserAssetsBesideRun
from medallion_assets.orchestration.continuous.reporting import Reporter
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.continuous_runs import (
    CONTINUOUS_TAG,
    VERSION_TAG,
    is_outdated,
    live_continuous_runs,
)
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, continuous_job_name
from medallion_assets.orchestration.runtime.resources import ProjectResource, session_of
from medallion_assets.service.continuous.loop import EngineLost, run_continuously
from medallion_assets.service.continuous_groups import ContinuousGroup
from medallion_assets.service.project import Project

# How often the run asks Dagster's storage whether it should end.
_ASK_SECONDS = 2
# A sensor that has not ticked for this long, and for three of its intervals, may no longer be in the code.
_SILENT_SENSOR_SECONDS = 600
# An instance's limit on the length of runs is not meant for this one, and it is the sensor that starts it again.
_DAGSTER_TAGS = {"dagster/max_runtime": "0", "dagster/max_retries": "0"}


def continuous_job(project: Project, group: ContinuousGroup, sensor_seconds: int) -> dg.JobDefinition:
    name = continuous_job_name(project, group.job)

    @dg.op(name=f"{name}_updates", out=dg.Out(dg.Nothing), required_resource_keys={project.name})
    def update_continuously(context: dg.OpExecutionContext) -> None:
        _require_no_earlier_run(project, context)
        _update_until_ended(project, group, context, sensor_seconds)

    return dg.GraphDefinition(name, node_defs=[update_continuously]).to_job(
        description=f"Update tables as their data arrives. To end it for good, stop the sensor {name}.",
        resource_defs={project.name: ProjectResource(project=project), "io_manager": dg.mem_io_manager},
        executor_def=dg.in_process_executor,
        run_tags={AUTOMATIC_TAG: "true", CONTINUOUS_TAG: project.name, **_DAGSTER_TAGS},
    )


def _require_no_earlier_run(project: Project, context: dg.OpExecutionContext) -> None:
    """Refuse to be a second run of the job, as when a person has launched it beside the sensor's run."""
    live = live_continuous_runs(project, context.instance, dagster_internals.location_of_run(context.run))
    run_ids = [run.run_id for run in live if run.job_name == context.run.job_name]
    if run_ids and run_ids[-1] != context.run.run_id:
        message = f"The run {run_ids[-1][:8]} is updating these tables already. To have a new run, terminate that one."
        raise dg.Failure(message, allow_retries=False)


def _update_until_ended(
    project: Project, group: ContinuousGroup, context: dg.OpExecutionContext, sensor_seconds: int
) -> None:
    user_assets = UserAssetsInDagster(project, context.instance, dagster_internals.graph_of_code_location(context))
    if VERSION_TAG not in context.run.tags:  # A person has launched the run.
        version = group.version(project.pipeline, user_assets.guard_on)
        dagster_internals.set_run_tag(context.instance, context.run, VERSION_TAG, version)
    tables = group.tables_in_run(project.pipeline, user_assets.guard_on)
    context.log.info(f"Updating {', '.join(tables)} as data arrives.")
    if left_out := [name for name in group.tables if name not in tables]:
        context.log.info(f"Left to the sensors, because of a blocking check of yours: {', '.join(left_out)}.")

    # The reporter observes the run for Dagster, which stores what it is told.
    run, reporter = replace(session_of(project, context).run, show_sensitive=False), Reporter(project, context)
    beside_run = UserAssetsBesideRun(project, context.instance, user_assets)
    next_question = 0.0
    try:
        with contextlib.closing(run_continuously(run, tables, threading.Event(), beside_run, reporter.note)) as rounds:
            for _ in rounds:
                reporter.report_what_is_due()
                if time.monotonic() < next_question:
                    continue
                next_question = time.monotonic() + _ASK_SECONDS
                if reason := _reason_to_end(context, group, sensor_seconds):
                    context.log.info(f"The run ends, because {reason}.")
                    break
            else:
                context.log.info("The run ends, to free the memory that Sail has kept. The sensor starts a new run.")
    except EngineLost as error:
        raise dg.Failure(f"{error} The sensor starts a new run.") from None
    finally:
        reporter.report_all()


def _reason_to_end(context: dg.OpExecutionContext, group: ContinuousGroup, sensor_seconds: int) -> str | None:
    run = context.instance.get_run_by_id(context.run.run_id)
    if run is None or run.status != dg.DagsterRunStatus.STARTED:
        return "Dagster no longer counts it as running"
    if is_outdated(run):
        return "its code has changed"
    sensor = dagster_internals.sensor_of_run(context.instance, run)
    if sensor is None:
        return None
    is_running = not group.is_paused if sensor.is_running is None else sensor.is_running
    if not is_running:
        return "its sensor was stopped"
    if time.time() - sensor.last_tick > max(_SILENT_SENSOR_SECONDS, 3 * sensor_seconds):
        return "its sensor no longer ticks, so that nothing would notice a change of the code"
    return None
