"""Busy assets: those that a run under way is going to update. Sensors and schedules do not launch them again."""

from collections.abc import Collection

import dagster as dg

from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.continuous_runs import CONTINUOUS_TAG
from medallion_assets.orchestration.runtime.liveness import live_runs
from medallion_assets.orchestration.runtime.names import bundle_job_name, table_step_name
from medallion_assets.service.project import Project


def busy_assets(
    project: Project, instance: dg.DagsterInstance, free_once_updated: Collection[str] = ()
) -> set[dg.AssetKey]:
    """The selected assets of each live run. A run without a selection is for all the tables of its job.

    The tables in `free_once_updated` are busy only until their own step has succeeded, and not until the run ends.
    A continuous run makes no table busy, because whatever waited for that table would wait for ever.
    """
    pipeline, busy = project.pipeline, set[dg.AssetKey]()
    tables_of_job = {"ingest": pipeline.bronze, "transform": pipeline.derived, "maintain": []}
    tables_of_job |= {
        bundle_job_name(project, job).removeprefix(f"{project.name}_"): job.tables for job in project.jobs
    }
    for run in live_runs(instance):
        if CONTINUOUS_TAG in run.tags:
            continue
        if run.asset_selection is not None:
            succeeded = dagster_internals.succeeded_steps(instance, run) if free_once_updated else set()
            updated = [name for name in free_once_updated if table_step_name(project, name) in succeeded]
            busy.update(run.asset_selection - {pipeline.nodes[name].table.key for name in updated})
        elif run.job_name.startswith((f"{project.name}_", "__ASSET_JOB")):
            tables = tables_of_job.get(run.job_name.removeprefix(f"{project.name}_"), pipeline.nodes)
            busy.update(pipeline.nodes[name].table.key for name in tables)
    return busy
