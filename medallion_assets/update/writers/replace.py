"""The writer of recomputed tables."""

from dataclasses import dataclass, replace

from pyspark.sql import types as T

from medallion_assets.catalog.layout.state_fields import Groups
from medallion_assets.model.node import Node
from medallion_assets.update.groups.choice import input_columns
from medallion_assets.update.groups.touched import values_in
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.writer import ValidRows, Written


@dataclass(frozen=True)
class ReplaceWriter:
    """Replaces stored rows with the valid rows.

    A full recompute replaces every row. An update of changed groups, or a backfill, replaces only the rows of its own
    groups or partitions, such as one day of a table of daily totals.
    """

    node: Node

    def table_columns(self, validated: ValidatedFrame) -> T.StructType:
        return validated.columns

    def staged_partitions(self, validated: ValidatedFrame) -> list[str]:
        return evolution.partition_columns(self.node, validated.columns.fields)

    def quarantine_keys(self, validated: ValidatedFrame) -> list[T.StructField]:
        """A backfill replaces the rejected rows of its own partitions, so quarantine has to know each row's."""
        if not self.node.table.partitioning:
            return []
        return [validated.columns[name] for name in self.staged_partitions(validated)]

    def write(self, rows: ValidRows) -> Written:
        groups = Groups(rows.groupings, input_columns(rows.plan), has_lossless_keys=True)
        groups = replace(groups, rejected=values_in(rows.inputs.engine, rows.validation.table.rejected, groups.keys))
        # When all rows are recomputed, nothing is removed file by file: `rows.append` then replaces the table.
        return replace(rows.stored_as_staged(), groups=groups)
