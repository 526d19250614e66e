"""A table and its quarantine as one Dagster step: first their specs, then what running it yields."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pyspark.sql.types import StructField

from medallion_assets.model.deps import asset_deps, table_named_by
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.assets import checks
from medallion_assets.orchestration.assets.events import column_schema, events_of, failure_of, notes_of
from medallion_assets.orchestration.assets.extracts import DEFINED_AT
from medallion_assets.orchestration.assets.guards import Guards
from medallion_assets.orchestration.assets.partitions import (
    dependency_on_input,
    partition_materializations,
    partitions_of_run,
)
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.resources import Project, Session

_OP_ARGUMENTS = ("op_tags", "retry_policy", "pool")
_SHARED_WITH_QUARANTINE = ("group_name", "deps", "kinds", "code_version", "owners", "tags")


def table_assets(project: Project, node: Node) -> dg.AssetsDefinition:
    arguments = node.table.asset_arguments

    @dg.multi_asset(
        name=project.op_name(node.name),
        specs=asset_specs(project, node),
        check_specs=checks.check_specs(node),
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run() if node.table.partitioning else None,
        required_resource_keys={project.name},
        **{name: arguments[name] for name in _OP_ARGUMENTS if name in arguments},
    )
    def update(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _execute(context, getattr(context.resources, project.name), node)

    return update


def asset_specs(project: Project, node: Node) -> list[dg.AssetSpec]:
    table = node.table
    given = {name: value for name, value in table.asset_arguments.items() if name not in _OP_ARGUMENTS}
    deps = [*(dependency_on_input(project.pipeline, node, name) for name in node.inputs), *_upstream_assets(node)]
    metadata: dict[str, Any] = {"dagster/table_name": node.name, DEFINED_AT: str(table.origin)}
    if table.contract and not table.contract.patterns and all(column.kind for column in table.contract.columns):
        fields = [StructField(c.name, c.kind, c.nullable) for c in table.contract.columns if c.kind]
        metadata["dagster/column_schema"] = column_schema(fields, table.column_comments)
    defaults = {
        "description": table.comment,
        "group_name": table.layer,
        "kinds": {table.layer, "deltalake", "pyspark"},
        "code_version": node.fingerprint.digest,
    }
    if isinstance(table.kind, Loaded):
        defaults["description"] = table.comment or f"Files from {table.kind.source.path}, as text."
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
                metadata={"dagster/table_name": node.quarantine},
                **{name: settings[name] for name in _SHARED_WITH_QUARANTINE if name in settings},
            )
        )
    return [spec.with_io_manager_key(f"{project.name}_io") for spec in specs]


def upstream_asset_versions(instance: dg.DagsterInstance, node: Node) -> str:
    """A text that changes when one of the user's own upstream assets is materialized with new or unknown data."""
    if node.table.kind.is_incremental:
        return ""
    versions = []
    for dep in _upstream_assets(node):
        event = instance.get_latest_materialization_event(dep.asset_key)
        materialization = event.asset_materialization if event else None
        stated = dagster_internals.stated_data_version(materialization) if materialization else None
        versions.append(str(event and event.timestamp) if stated is None else stated)
    return " ".join(versions)


def _upstream_assets(node: Node) -> list[dg.AssetDep]:
    """The user's own assets among the table's `deps`."""
    return [dep for dep in asset_deps(node.table) if not table_named_by(dep, node.inputs)]


def _execute(context: dg.AssetExecutionContext, session: Session, node: Node) -> Iterator[Any]:
    """With only checks selected, nothing is updated, and they show the table as it stands."""
    outcome = Outcome(node.name, "unchanged")
    partitions = partitions_of_run(context, node)
    if context.selected_asset_keys:
        guards = Guards(session.project, context.instance, dagster_internals.graph_behind_job(context.job_def))
        upstream_assets = upstream_asset_versions(context.instance, node)
        in_run = dagster_internals.assets_of_job(context.job_def)
        outcome = session.refresh(node, upstream_assets, guards.obstacle(node), in_run, partitions)
    samples = session.project.samples
    for note in notes_of(outcome, samples):
        context.log.info(note)
    events = events_of(session.run.lake, node, outcome, samples)
    yield from partition_materializations(context.instance, node, outcome, excluded=partitions)
    # A table and its quarantine change together, so one that was not selected is reported too.
    has_changed = outcome.status == "updated"
    for each in events.materializations:
        if each.asset_key in context.selected_asset_keys:
            version = dg.DataVersion(dagster_internals.stated_data_version(each) or "")
            yield dg.MaterializeResult(asset_key=each.asset_key, data_version=version, metadata=each.metadata)
        elif has_changed:
            yield each
    for check in events.evaluations:
        if check.asset_check_key in context.selected_asset_check_keys:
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
    if outcome.status == "failed":
        raise failure_of(session.run.lake, [outcome], context.run.run_id, samples)
