"""The writer of incremental tables without keys."""

from dataclasses import dataclass

from pyspark.sql import types as T

from medallion_assets.model.node import Node
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_assets.update.writers import evolution
from medallion_assets.update.writers.writer import ValidRows, Written


@dataclass(frozen=True)
class AppendWriter:
    """Adds the valid rows to the stored ones. The staged files become the table's own, and no row is copied."""

    node: Node

    def table_columns(self, validated: ValidatedFrame) -> T.StructType:
        return validated.columns

    def staged_partitions(self, validated: ValidatedFrame) -> list[str]:
        return evolution.partition_columns(self.node, validated.columns.fields)

    def quarantine_keys(self, validated: ValidatedFrame) -> list[T.StructField]:
        return []

    def write(self, rows: ValidRows) -> Written:
        return rows.stored_as_staged()
