"""Finding a project's continuous runs, and asking one to end. Sensors and runs talk through the run's tags."""

import dagster as dg

from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.liveness import live_runs
from medallion_assets.service.project import Project
from medallion_assets.service.runner import UserAssets

# Marks a continuous run, and holds the name of its project.
CONTINUOUS_TAG = "medallion/continuous"
# The version of the code that the run was started for. See `ContinuousGroup.version`.
VERSION_TAG = "medallion/code_version"
# Asks the run to end. It holds the run's id, because a re-execution inherits the tag.
_OUTDATED_TAG = "medallion/outdated"


def live_continuous_runs(project: Project, instance: dg.DagsterInstance, location: str | None) -> list[dg.DagsterRun]:
    """The continuous runs of the project in this code location that are queued or under way, newest first."""
    runs = live_runs(instance, {CONTINUOUS_TAG: project.name})
    return [run for run in runs if dagster_internals.location_of_run(run) == location]


def end_outdated_runs(project: Project, context: dg.SensorEvaluationContext, user_assets: UserAssets) -> None:
    """Ask each continuous run to end that was started for other code, as when the pipeline is no longer continuous."""
    versions = {group.version(project.pipeline, user_assets.guard_on) for group in project.continuous}
    for run in live_continuous_runs(project, context.instance, dagster_internals.location_of_sensor(context)):
        if VERSION_TAG in run.tags and run.tags[VERSION_TAG] not in versions and not is_outdated(run):
            dagster_internals.set_run_tag(context.instance, run, _OUTDATED_TAG, run.run_id)


def is_outdated(run: dg.DagsterRun) -> bool:
    return run.tags.get(_OUTDATED_TAG) == run.run_id
