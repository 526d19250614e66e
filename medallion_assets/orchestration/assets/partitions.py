"""Dagster's partitions: those that a run is for, those that an update has touched, and jobs that span them all."""

from collections.abc import Collection
from typing import Any

import dagster as dg

from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.assets.extracts import DEFINED_AT


def partitions_of_run(context: dg.AssetExecutionContext, node: Node) -> list[str]:
    """The table's partitions that the run is for. There are none if it is for the table as a whole."""
    is_partitioned = any(spec.partitions_def for spec in context.assets_def.specs)
    if (
        is_partitioned
        and node.table.key in context.selected_asset_keys
        and (context.has_partition_key or context.has_partition_key_range)
    ):
        return list(context.partition_keys)
    return []


def dependency(pipeline: Pipeline, node: Node, name: str) -> dg.AssetDep:
    """A table's on one of its inputs. Partitions that Dagster cannot relate depend on all of the input's."""
    tables = [node.table, *([pipeline.nodes[name].table] if name in pipeline.nodes else [])]
    definitions = [table.partitioning.definition for table in tables if table.partitioning]
    are_times = all(isinstance(each, dg.TimeWindowPartitionsDefinition) for each in definitions)
    is_related = len(definitions) < 2 or definitions[0] == definitions[1]
    is_related |= are_times and len({each.timezone for each in definitions}) == 1
    return dg.AssetDep(asset_key(name), partition_mapping=None if is_related else dg.AllPartitionMapping())


def marks(
    instance: dg.DagsterInstance, node: Node, outcome: Outcome, but: Collection[str] = ()
) -> list[dg.AssetMaterialization]:
    """An event for each partition that was touched. A dynamic definition first gains those that it lacks.

    They go before the table's own event, since Dagster shows the metadata of the last.
    """
    partitioning = node.table.partitioning
    if partitioning is None:
        return []
    for name, definition in partitioning.dimensions.items():
        if isinstance(definition, dg.DynamicPartitionsDefinition) and definition.name:
            keys = {partitioning.keys_by_dimension(key)[name] for key in outcome.partitions}
            instance.add_dynamic_partitions(definition.name, sorted(keys))
    return [dg.AssetMaterialization(node.table.key, partition=key) for key in outcome.partitions if key not in but]


def across_partitions(job: Any) -> Any:
    """An asset job whose runs are for whole tables.

    Dagster would ask each run for a partition, and refuse a job of tables that are partitioned in different ways.
    """

    class AcrossPartitions(type(job)):  # type: ignore[misc]
        def resolve(self, asset_graph: Any, *args: Any, **kwargs: Any) -> Any:
            return super().resolve(
                asset_graph.from_assets(map(unpartitioned, asset_graph.assets_defs)), *args, **kwargs
            )

    return AcrossPartitions(job.name, job.selection, description=job.description, executor_def=job.executor_def)


def unpartitioned(assets: Any) -> Any:
    """One of our tables without its partitions. Any other asset is left as it is."""
    if not isinstance(assets, dg.AssetsDefinition) or not any(
        spec.partitions_def and DEFINED_AT in spec.metadata for spec in assets.specs
    ):
        return assets
    changed: dict[str, Any] = {
        "specs": [spec.replace_attributes(partitions_def=None) for spec in assets.specs],
        "backfill_policy": None,
    }
    return dg.AssetsDefinition.dagster_internal_init(**assets.get_attributes_dict() | changed)
