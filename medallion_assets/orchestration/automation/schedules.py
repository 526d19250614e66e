"""The schedules: one that brings everything up to date, and one for maintenance."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.catalog import last_failure
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.orchestration.assets.extracts import extracts_for
from medallion_assets.orchestration.assets.guards import Guards
from medallion_assets.orchestration.assets.tables import upstream_asset_versions
from medallion_assets.orchestration.automation.busy import busy_assets
from medallion_assets.orchestration.jobs.pipeline_jobs import Jobs, keys_of
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.resources import AUTOMATIC_TAG, Project
from medallion_assets.service.backlog import backlog_of
from medallion_resources.errors import STORAGE_ERRORS


def schedules(
    project: Project, jobs: Jobs, cron: str | None, maintenance_cron: str | None
) -> Iterator[dg.ScheduleDefinition]:
    shared: dict[str, Any] = {
        "execution_timezone": project.pipeline.timezone,
        "default_status": dg.DefaultScheduleStatus.RUNNING,
    }

    def refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return _refresh(project, context.instance, dagster_internals.graph_of_code_location(context))

    if cron and jobs.refresh:
        yield dg.schedule(cron, name=f"{project.name}_schedule", job=jobs.refresh, **shared)(refresh)
    if maintenance_cron:
        name = f"{project.name}_maintenance"
        yield dg.ScheduleDefinition(name=name, cron_schedule=maintenance_cron, job=jobs.maintenance, **shared)


def _refresh(project: Project, instance: dg.DagsterInstance, graph: AssetGraph | None) -> dg.RunRequest | dg.SkipReason:
    """Tables that are known to have nothing to do are left out, so that their checks are not repeated."""
    pipeline, busy = project.pipeline, busy_assets(project, instance)
    guards = Guards(project, instance, graph)
    with_work = [
        name
        for name, node in pipeline.nodes.items()
        if extracts_for({node.table.key}, graph) or guards.on(node) or _has_work(project, instance, node)
    ]
    tables = [name for name in pipeline.downstream(with_work) if pipeline.nodes[name].table.key not in busy]
    if not tables:
        return dg.SkipReason("Every table is up to date, or is being updated.")
    keys = keys_of(project, tables)
    return dg.RunRequest(asset_selection=[*keys, *extracts_for(set(keys), graph)], tags={AUTOMATIC_TAG: "true"})


def _has_work(project: Project, instance: dg.DagsterInstance, node: Node) -> bool:
    lake = project.lake()
    request = RefreshRequest(project.engine(), upstream_assets=upstream_asset_versions(instance, node))
    backlog = backlog_of(lake, node, request)
    try:
        is_set_back = last_failure.failure(lake, node.name) or last_failure.held_files(lake, node.name)
        return bool(backlog or backlog.volatile or is_set_back or lake.open(node.name) is None)
    except STORAGE_ERRORS:
        return True
