"""Dagster partitions: which ones a run is for, which ones an update has touched, and jobs that span them all."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import dagster as dg

from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.assets.extracts import DEFINED_AT
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_resources.delta.lake import Lake


def partitions_of_run(context: dg.AssetExecutionContext, node: Node) -> list[str]:
    """The table's partitions that the run is for. There are none if the run is for the table as a whole."""
    is_partitioned = any(spec.partitions_def for spec in context.assets_def.specs)
    if (
        is_partitioned
        and node.table.key in context.selected_asset_keys
        and (context.has_partition_key or context.has_partition_key_range)
    ):
        return list(context.partition_keys)
    return []


def dependency_on_input(pipeline: Pipeline, node: Node, input_name: str) -> dg.AssetDep:
    """A table's dependency on one of its inputs.

    If Dagster cannot map the table's partitions to the input's, each partition depends on all of the input.
    """
    tables = [node.table]
    if input_name in pipeline.nodes:
        tables.append(pipeline.nodes[input_name].table)
    definitions = [table.partitioning.definition for table in tables if table.partitioning]
    are_time_windows = all(isinstance(each, dg.TimeWindowPartitionsDefinition) for each in definitions)
    can_be_mapped = (
        len(definitions) < 2
        or definitions[0] == definitions[1]
        or (are_time_windows and definitions[0].timezone == definitions[1].timezone)
    )
    return dg.AssetDep(asset_key(input_name), partition_mapping=None if can_be_mapped else dg.AllPartitionMapping())


def partition_materializations(
    instance: dg.DagsterInstance, lake: Lake, node: Node, outcome: Outcome, excluded: Collection[str] = ()
) -> list[dg.AssetMaterialization]:
    """An event for each partition that the update touched. New keys are first added to a dynamic definition.

    A refresh brings every partition up to date, so those whose backfill had failed get an event too.
    Report these events before the table's own materialization, because Dagster shows the metadata of the last event.
    """
    partitioning = node.table.partitioning
    if partitioning is None:
        return []
    for name, definition in partitioning.dimensions.items():
        if isinstance(definition, dg.DynamicPartitionsDefinition) and definition.name:
            keys = {partitioning.keys_by_dimension(key)[name] for key in outcome.partitions}
            instance.add_dynamic_partitions(definition.name, sorted(keys))
    marked = set(outcome.partitions)
    if outcome.operation in ("refresh", "full_refresh") and outcome.status in ("updated", "unchanged"):
        marked |= dagster_internals.failed_partitions(instance, node.table.key)
    metadata = partition_metadata(lake, node, sorted(marked.difference(excluded)))
    return [dg.AssetMaterialization(node.table.key, partition=key, metadata=metadata[key]) for key in metadata]


def partition_metadata(lake: Lake, node: Node, keys: Collection[str]) -> dict[str, dict[str, int]]:
    """For each of these partitions, the metadata with its own row count, which comes from the table's log."""
    partitioning = node.table.partitioning
    stored = lake.open(node.name) if keys else None
    if not (partitioning and stored):
        return {key: {} for key in keys}
    rows_by_values: Counter[tuple[tuple[str, str | None], ...]] = Counter()
    for file in stored.files:
        rows_by_values[tuple(file.partition.items())] += file.rows
    rows_by_key: Counter[str | None] = Counter()
    for values, rows in rows_by_values.items():
        rows_by_key[partitioning.key_of(dict(values), stored.schema)] += rows
    return {key: {"dagster/partition_row_count": rows_by_key[key]} for key in keys}


def across_partitions(asset_job: Any) -> Any:
    """Return a copy of the job whose runs are for whole tables.

    Dagster would otherwise ask each run for a partition, and refuse a job of tables that are partitioned differently.
    """
    return dagster_internals.with_changed_steps(asset_job, unpartitioned)


def unpartitioned(assets: Any) -> Any:
    """Return one of our partitioned tables without its partitions, and any other asset as it is."""
    if not isinstance(assets, dg.AssetsDefinition):
        return assets
    is_our_partitioned_table = any(spec.partitions_def and DEFINED_AT in spec.metadata for spec in assets.specs)
    return dagster_internals.without_partitions(assets) if is_our_partitioned_table else assets
