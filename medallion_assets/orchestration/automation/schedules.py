"""The schedules: one that brings everything up to date, and one for maintenance."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.orchestration.assets.extracts import extracts_for
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.automation.busy import busy_assets
from medallion_assets.orchestration.jobs.pipeline_jobs import Jobs
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, asset_keys_of
from medallion_assets.service.due_work import may_have_work
from medallion_assets.service.project import Project


def schedules(
    project: Project, jobs: Jobs, cron: str | None, maintenance_cron: str | None
) -> Iterator[dg.ScheduleDefinition]:
    shared: dict[str, Any] = {
        "execution_timezone": project.pipeline.timezone,
        "default_status": dg.DefaultScheduleStatus.RUNNING,
    }

    def refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return _refresh(project, context.instance, dagster_internals.graph_of_code_location(context))

    if cron and project.tables_without_job:
        yield dg.schedule(cron, name=f"{project.name}_schedule", job=jobs.refresh, **shared)(refresh)
    if maintenance_cron:
        name = f"{project.name}_maintenance"
        yield dg.ScheduleDefinition(name=name, cron_schedule=maintenance_cron, job=jobs.maintenance, **shared)


def _refresh(project: Project, instance: dg.DagsterInstance, graph: AssetGraph | None) -> dg.RunRequest | dg.SkipReason:
    """Ask for a run of the tables that may have work, of those downstream of them, and of their extracts.

    An extract is an asset of the user's own upstream of a table. A table that is known to have nothing to do is left
    out, so that its checks are not repeated.
    """
    pipeline, busy = project.pipeline, busy_assets(project, instance)
    user_assets = UserAssetsInDagster(project, instance, graph)

    def is_wanted(node: Node) -> bool:
        if extracts_for({node.table.key}, graph) or user_assets.guard_on(node):
            return True
        lake = project.lake()
        request = RefreshRequest(project.engine(), upstream_assets=user_assets.upstream_versions(node))
        return may_have_work(pipeline, lake, node, request)

    wanted = [name for name in project.tables_without_job if is_wanted(pipeline.nodes[name])]
    reached = set(pipeline.downstream(wanted))
    tables = [
        name for name in project.tables_without_job if name in reached and pipeline.nodes[name].table.key not in busy
    ]
    if not tables:
        return dg.SkipReason("Every table is up to date, or is being updated.")
    keys = asset_keys_of(project, tables)
    return dg.RunRequest(asset_selection=[*keys, *extracts_for(set(keys), graph)], tags={AUTOMATIC_TAG: "true"})
