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
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, asset_keys_of, table_step_name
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

    if cron and project.automated_tables:
        yield dg.schedule(cron, name=f"{project.name}_schedule", job=jobs.refresh, **shared)(refresh)
    if maintenance_cron:
        name = f"{project.name}_maintenance"
        yield dg.ScheduleDefinition(name=name, cron_schedule=maintenance_cron, job=jobs.maintenance, **shared)


def _refresh(project: Project, instance: dg.DagsterInstance, graph: AssetGraph | None) -> dg.RunRequest | dg.SkipReason:
    """Ask for a run of the tables that may have work, of those downstream of them, and of their extracts.

    An extract is an asset of the user's own upstream of a table. A table that is known to have nothing to do is left
    out, so that its checks are not repeated. For the tables of a continuous run, only the extracts and the user's
    own checks are run.
    """
    pipeline, busy = project.pipeline, busy_assets(project, instance)
    user_assets = UserAssetsInDagster(project, instance, graph)

    def is_wanted(node: Node) -> bool:
        if extracts_for({node.table.key}, graph) or user_assets.guard_on(node):
            return True
        lake = project.lake()
        request = RefreshRequest(project.engine(), upstream_assets=user_assets.upstream_versions(node))
        return may_have_work(pipeline, lake, node, request)

    triggered = project.triggered_tables(user_assets.guard_on)
    wanted = [name for name in triggered if is_wanted(pipeline.nodes[name])]
    reached = set(pipeline.downstream(wanted))
    tables = [name for name in triggered if name in reached and pipeline.nodes[name].table.key not in busy]
    keys = asset_keys_of(project, tables)
    unpaused = {name for group in project.continuous if not group.is_paused for name in group.tables}
    continuous_keys = asset_keys_of(project, unpaused.difference(triggered))
    extracts = extracts_for(set(keys), graph) | (extracts_for(set(continuous_keys), graph) - busy)
    own_checks = _users_checks(project, graph, set(continuous_keys))
    if not keys and not extracts and not own_checks:
        return dg.SkipReason("Every table is up to date, or is being updated.")
    assets, checks = [*keys, *extracts], None
    if graph and own_checks:  # Once any check is named, Dagster no longer adds those of the selected assets.
        checks = [*own_checks, *(check for _, check in graph.checks() if check.asset_key in assets)]
    return dg.RunRequest(asset_selection=assets, asset_check_keys=checks, tags={AUTOMATIC_TAG: "true"})


def _users_checks(project: Project, graph: AssetGraph | None, tables: set[dg.AssetKey]) -> list[dg.AssetCheckKey]:
    """The checks on these tables that are not rules of the pipeline."""
    own_steps = {table_step_name(project, name) for name in project.pipeline.nodes}
    checks = graph.checks() if graph else ()
    return [check for step, check in checks if check.asset_key in tables and step not in own_steps]
