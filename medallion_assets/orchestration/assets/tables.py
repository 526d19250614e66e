"""A table and its quarantine as two Dagster assets, which one step materializes."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pyspark.sql.types import StructField

from medallion_assets.model.kinds import Loaded
from medallion_assets.model.marks.columns import SensitiveColumns, column_key
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.assets import checks
from medallion_assets.orchestration.assets.columns import column_schema
from medallion_assets.orchestration.assets.events import Events, events_of, failure_of, log_lines
from medallion_assets.orchestration.assets.extracts import DEFINED_AT
from medallion_assets.orchestration.assets.partitions import (
    dependency_on_input,
    partition_materializations,
    partition_metadata,
    partitions_of_run,
)
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster, user_asset_deps
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.names import SIDE_BY_SIDE_TAG, table_step_name
from medallion_assets.orchestration.runtime.notices import set_notice, why_no_work
from medallion_assets.orchestration.runtime.page_links import link_metadata
from medallion_assets.orchestration.runtime.resources import session_of
from medallion_assets.service.project import Project
from medallion_assets.service.runner import goes_last

# The arguments of a table's decorator that Dagster takes for the step. It takes all others for the asset.
_OP_ARGUMENTS = ("op_tags", "retry_policy", "pool")
_SHARED_WITH_QUARANTINE = ("group_name", "deps", "kinds", "code_version", "owners", "tags")


def table_assets(project: Project, node: Node) -> dg.AssetsDefinition:
    """The step that updates the table and its quarantine, and evaluates the table's rules as asset checks."""
    arguments = dict(node.table.asset_arguments)
    own_tags = {"dagster/priority": "-1"} if goes_last(project.pipeline, node) else {SIDE_BY_SIDE_TAG: project.name}
    arguments["op_tags"] = {**own_tags, **(arguments.get("op_tags") or {})}

    @dg.multi_asset(
        name=table_step_name(project, node.name),
        specs=asset_specs(project, node),
        check_specs=checks.check_specs(node),
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run() if node.table.partitioning else None,
        required_resource_keys={project.name},
        **{name: arguments[name] for name in _OP_ARGUMENTS if name in arguments},
    )
    def update(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _execute(context, project, node)

    return update


def asset_specs(project: Project, node: Node) -> list[dg.AssetSpec]:
    """The specs of the table and of its quarantine, if it has one. What the user gave overrides our defaults."""
    table = node.table
    given = {name: value for name, value in table.asset_arguments.items() if name not in _OP_ARGUMENTS}
    deps = [*(dependency_on_input(project.pipeline, node, name) for name in node.inputs), *user_asset_deps(node)]
    metadata: dict[str, Any] = {"dagster/table_name": node.name, DEFINED_AT: str(table.source_location)}
    metadata |= link_metadata(node.name)
    if table.contract and not table.contract.patterns and all(column.kind for column in table.contract.columns):
        fields = [StructField(each.name, each.kind, each.nullable) for each in table.contract.columns if each.kind]
        declared = SensitiveColumns(frozenset(map(column_key, table.marks.sensitive)))
        metadata["dagster/column_schema"] = column_schema(fields, table.column_comments, declared)
    defaults = {
        "description": table.comment,
        "group_name": table.layer,
        "kinds": {table.layer, "deltalake", "pyspark"},
        "code_version": node.fingerprint.digest,
    }
    if isinstance(table.kind, Loaded):
        defaults["description"] = table.comment or f"Records from {table.kind.source.path}, as text."
        defaults["kinds"] = {table.layer, "deltalake"}
    settings: dict[str, Any] = defaults | given | {"deps": deps, "metadata": metadata | dict(given.get("metadata", {}))}
    partitions_def = table.partitioning.definition if table.partitioning else None
    specs = [dg.AssetSpec(table.key, skippable=True, partitions_def=partitions_def, **settings)]
    if node.quarantine:
        specs.append(
            dg.AssetSpec(
                asset_key(node.quarantine),
                skippable=True,
                description=f"Rows that {node.name} rejected, as they arrived, with the reasons.",
                metadata={"dagster/table_name": node.quarantine, **link_metadata(node.name, to_quarantine=True)},
                **{name: settings[name] for name in _SHARED_WITH_QUARANTINE if name in settings},
            )
        )
    return [spec.with_io_manager_key(f"{project.name}_io") for spec in specs]


def _execute(context: dg.AssetExecutionContext, project: Project, node: Node) -> Iterator[Any]:
    """Update the table, and report it. If only checks are selected, they report the table as it stands."""
    session, partitions = session_of(project, context), partitions_of_run(context, node)
    if context.selected_asset_keys:
        outcome = _refresh(context, project, node, partitions)
    else:
        outcome = Outcome(node.name, "unchanged")
    notice = why_no_work(outcome)
    set_notice(context, notice)
    if notice:
        context.log.warning(notice)
    for line in log_lines(outcome, project.samples):
        context.log.info(line)
    events = events_of(session.run.lake, node, outcome, project.samples)
    if context.selected_asset_keys:
        yield from partition_materializations(context.instance, session.run.lake, node, outcome, excluded=partitions)
    if outcome.status in ("updated", "unchanged"):
        for key, metadata in partition_metadata(session.run.lake, node, partitions).items():
            context.add_asset_metadata(metadata, node.table.key, key)
    yield from _as_results(context, events, outcome)
    if outcome.status == "failed":
        raise failure_of(session.run.lake, [outcome], context.run.run_id, project.samples)


def _refresh(context: dg.AssetExecutionContext, project: Project, node: Node, partitions: list[str]) -> Outcome:
    session, assets_in_run = session_of(project, context), dagster_internals.assets_of_job(context.job_def)
    user_assets = UserAssetsInDagster(project, context.instance, dagster_internals.graph_behind_job(context.job_def))
    return session.runner(user_assets).refresh(
        node,
        is_in_run=lambda table: asset_key(table) in assets_in_run,
        full_refresh=node.name in session.full_refresh,
        partitions=partitions,
    )


def _as_results(context: dg.AssetExecutionContext, events: Events, outcome: Outcome) -> Iterator[Any]:
    """Yield the events of the selected assets and checks as the step's results.

    A table, its quarantine and its checks change together. So if the table has changed, the events of those that were
    not selected are yielded too, as plain events.

    A backfill that has written its partitions succeeds, even if another partition still blocks the table. The check
    that says so is then a plain event too, because as a result it would fail the step.
    """
    has_changed = outcome.status == "updated"
    has_backfilled = has_changed and outcome.operation == "backfill"
    for each in events.materializations:
        if each.asset_key in context.selected_asset_keys:
            version = dg.DataVersion(dagster_internals.stated_data_version(each) or "")
            yield dg.MaterializeResult(asset_key=each.asset_key, data_version=version, metadata=each.metadata)
        elif has_changed:
            yield each
    for check in events.evaluations:
        is_blocking = not check.passed and check.severity == dg.AssetCheckSeverity.ERROR
        if check.asset_check_key in context.selected_asset_check_keys and not (has_backfilled and is_blocking):
            yield dg.AssetCheckResult(
                asset_key=check.asset_key,
                check_name=check.check_name,
                passed=check.passed,
                severity=check.severity,
                description=check.description,
                metadata=check.metadata,
            )
        elif has_changed:
            yield check
