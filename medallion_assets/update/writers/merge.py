"""The writer of keyed tables, whose rows are inserts, updates and deletes."""

from dataclasses import dataclass

from pyspark.sql import types as T

from medallion_assets.model.node import Node
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_assets.update.writers.change_table import apply_changes, keyed_columns
from medallion_assets.update.writers.writer import ValidRows, Written
from medallion_quality.changes.versions import Versions


@dataclass(frozen=True)
class MergeWriter:
    """Adds the valid rows to the table's change table, and derives the rows of the keys that they touch again."""

    node: Node
    versions: Versions

    def table_columns(self, validated: ValidatedFrame) -> T.StructType:
        return keyed_columns(validated.columns, self.versions)

    def staged_partitions(self, validated: ValidatedFrame) -> list[str]:
        """The staged files go to the change table, which is not partitioned."""
        return []

    def quarantine_keys(self, validated: ValidatedFrame) -> list[T.StructField]:
        return []

    def write(self, rows: ValidRows) -> Written:
        return apply_changes(rows, rows.validation.table, rows.removal.rows)
