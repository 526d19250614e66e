"""Busy assets: those that a run under way is going to update. Sensors and schedules do not launch them again."""

import dagster as dg

from medallion_assets.orchestration.runtime.liveness import live_runs
from medallion_assets.orchestration.runtime.names import bundle_job_name
from medallion_assets.service.project import Project


def busy_assets(project: Project, instance: dg.DagsterInstance) -> set[dg.AssetKey]:
    """The selected assets of each live run. A run without a selection is for all the tables of its job."""
    pipeline, busy = project.pipeline, set[dg.AssetKey]()
    tables_of_job = {"ingest": pipeline.bronze, "transform": pipeline.derived, "maintain": []}
    tables_of_job |= {
        bundle_job_name(project, job).removeprefix(f"{project.name}_"): job.tables for job in project.jobs
    }
    for run in live_runs(instance):
        if run.asset_selection is not None:
            busy.update(run.asset_selection)
        elif run.job_name.startswith((f"{project.name}_", "__ASSET_JOB")):
            tables = tables_of_job.get(run.job_name.removeprefix(f"{project.name}_"), pipeline.nodes)
            busy.update(pipeline.nodes[name].table.key for name in tables)
    return busy
