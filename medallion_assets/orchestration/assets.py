"""A table and its quarantine as one Dagster step: first their specs, then what running it yields."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg
from pyspark.sql.types import StructField, StructType

from medallion_assets.model.graph import Node
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.tables import Table, asset_key
from medallion_assets.operations import freshness
from medallion_assets.orchestration import checks
from medallion_assets.orchestration.extracts import DEFINED_AT
from medallion_assets.orchestration.project import Project, Session
from medallion_assets.refresh import progress
from medallion_assets.refresh.columns import shown
from medallion_assets.refresh.outcome import Outcome
from medallion_assets.refresh.state import state_of
from medallion_quality.rules import Result
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot

EARLIER = "earlier"
_OP_ARGUMENTS = ("op_tags", "retry_policy", "pool")
_SHARED_WITH_QUARANTINE = ("group_name", "deps", "kinds", "code_version", "owners", "tags")


def table_assets(project: Project, node: Node) -> dg.AssetsDefinition:
    arguments = node.table.asset_arguments

    @dg.multi_asset(
        name=project.op_name(node.name),
        specs=asset_specs(project, node),
        check_specs=checks.check_specs(node),
        can_subset=True,
        required_resource_keys={project.name},
        **{name: arguments[name] for name in _OP_ARGUMENTS if name in arguments},
    )
    def update(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _execute(context, getattr(context.resources, project.name), node)

    return update


def asset_specs(project: Project, node: Node) -> list[dg.AssetSpec]:
    table = node.table
    given = {name: value for name, value in table.asset_arguments.items() if name not in _OP_ARGUMENTS}
    deps = [*map(asset_key, node.inputs), *_upstream_assets(node)]
    metadata: dict[str, Any] = {"dagster/table_name": node.name, DEFINED_AT: str(table.origin)}
    if table.contract and all(column.kind for column in table.contract.columns):
        fields = [StructField(c.name, c.kind, c.nullable) for c in table.contract.columns if c.kind]
        metadata["dagster/column_schema"] = _column_schema(fields, table.column_comments)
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
    specs = [dg.AssetSpec(table.key, skippable=True, **settings)]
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
        tags = (event.asset_materialization.tags or {}) if event and event.asset_materialization else {}
        stated = tags.get("dagster/data_version_is_user_provided") == "true"
        versions.append(tags["dagster/data_version"] if stated else str(event and event.timestamp))
    return " ".join(versions)


def _upstream_assets(node: Node) -> list[dg.AssetDep]:
    """The user's own assets among the table's `deps`."""
    deps = [dep for dep in node.table.asset_arguments.get("deps", ()) if not isinstance(dep, Table)]
    own = set(map(asset_key, node.inputs))
    return [dep for dep in dg.AssetSpec("any", deps=deps).deps if dep.asset_key not in own]


def _execute(context: dg.AssetExecutionContext, session: Session, node: Node) -> Iterator[Any]:
    lake = session.run.lake
    upstream_assets = upstream_asset_versions(context.instance, node)
    signature = progress.signature(lake, node, upstream_assets)
    if context.selected_asset_keys:
        outcome = session.update(node, upstream_assets, context.job_def.asset_layer.selected_asset_keys)
    else:  # Running only a table's checks repeats their last results.
        outcome = Outcome(node.name, "unchanged")
    if outcome.status == "failed":
        yield from _check_results(context, node, {each.name: (each, outcome.operation) for each in outcome.results})
        may_pass_later = not (outcome.wrong_definition or any(result.stops for result in outcome.results))
        metadata = {"table": node.name, "signature": signature}
        raise dg.Failure(outcome.message, metadata=metadata, allow_retries=may_pass_later)
    for note in filter(None, [outcome.message, *outcome.notes]):
        context.log.info(f"{node.name}: {note}")
    snapshot = None if outcome.status == "skipped" else lake.open(node.name)
    if snapshot:
        yield from _materializations(context, lake, node, snapshot, outcome)
    results = {each.name: (each, EARLIER) for each in state_of(snapshot).results}
    if outcome.operation != "replay":
        results |= {each.name: (each, outcome.operation) for each in outcome.results}
    if fresh := freshness.check_age(node, snapshot):
        results[fresh.name] = (fresh, outcome.operation)
    yield from _check_results(context, node, results)


def _materializations(
    context: dg.AssetExecutionContext, lake: Lake, node: Node, snapshot: Snapshot, outcome: Outcome
) -> Iterator[dg.MaterializeResult[Any]]:
    """One for the table and its quarantine, even if unchanged: with none, Dagster would skip what is downstream."""
    counts = outcome.summary(node.table.kind)
    if outcome.message:
        counts["note"] = outcome.message
    tables = [(snapshot, str(state_of(snapshot).data_version), counts)]
    if node.quarantine and (held := lake.open(node.quarantine)):
        tables.append((held, f"{held.id}-{held.version}", {"rows_written": outcome.rows_quarantined}))
    for table, version, metadata in tables:
        if asset_key(table.name) in context.selected_asset_keys:
            fields = shown(table.schema)
            described: dict[str, Any] = {
                "dagster/row_count": table.rows,
                "dagster/column_schema": _column_schema(fields, {f.name: f.metadata.get("comment") for f in fields}),
                "dagster/uri": table.location.address,
                "delta_version": table.version,
            }
            yield dg.MaterializeResult(
                asset_key=asset_key(table.name), data_version=dg.DataVersion(version), metadata=described | metadata
            )


def _check_results(
    context: dg.AssetExecutionContext, node: Node, results: Mapping[str, tuple[Result, str]]
) -> Iterator[dg.AssetCheckResult]:
    for name, safe in checks.check_names(node).items():
        if name in results and dg.AssetCheckKey(node.table.key, safe) in context.selected_asset_check_keys:
            result, operation = results[name]
            yield dg.AssetCheckResult(
                asset_key=node.table.key,
                check_name=safe,
                passed=not result.failed,
                severity=checks.severity(result),
                metadata=checks.metadata(result, operation),
            )


def _column_schema(fields: Iterable[StructField] | StructType, comments: Mapping[str, str | None]) -> dg.TableSchema:
    columns = []
    for field in fields:
        constraints = dg.TableColumnConstraints(nullable=field.nullable)
        columns.append(dg.TableColumn(field.name, field.dataType.simpleString(), comments.get(field.name), constraints))
    return dg.TableSchema(columns)
