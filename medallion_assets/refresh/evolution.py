"""The schema that a table is written with, and which changes to it the stored rows can follow."""

from collections.abc import Sequence

from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.model.graph import Node
from medallion_assets.refresh import gate
from medallion_assets.refresh.outcome import Refused, rebuild_remedy
from medallion_assets.refresh.state import state_of
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.spelling import identifier, type_name
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.engine import Engine


def declared_schema(node: Node, columns: T.StructType) -> T.StructType:
    contract, comments = node.table.contract, gate.comments(node)
    if column := node.table.freshness and node.table.freshness.column:
        times = [f.name for f in columns if isinstance(f.dataType, T.DateType | T.TimestampType | T.TimestampNTZType)]
        if column not in times:
            raise DefinitionError(
                f"freshness_column={column!r} is not one of its dates or timestamps. {nearest(column, times)}"
            )
    required = {column.name for column in contract.columns if not column.nullable} if contract else set()
    return T.StructType(
        [
            T.StructField(
                f.name, f.dataType, f.name not in required, {"comment": comments[f.name]} if f.name in comments else {}
            )
            for f in columns
        ]
    )


def partition_columns(node: Node, columns: Sequence[T.StructField]) -> list[str]:
    fields = {field.name.lower(): field for field in columns}
    for name in node.table.partition_by:
        if name.lower() not in fields:
            raise DefinitionError(f"it is partitioned by the unknown column {name!r}. {nearest(name, fields)}")
        if isinstance(fields[name.lower()].dataType, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
            raise DefinitionError(f"it cannot be partitioned by {name!r}, which is not a simple value.")
    return [fields[name.lower()].name for name in node.table.partition_by]


def require_same_partitions(stored: Snapshot, partition_by: Sequence[str]) -> None:
    if list(stored.partition_by) != list(partition_by):
        raise Refused(
            f"is stored partitioned by ({', '.join(stored.partition_by)}), which cannot be changed in place. "
            f'Drop it, and run again: medallion sql "DROP TABLE {stored.name} PURGE"'
        )


def require_compatible(engine: Engine, name: str, stored: Snapshot, schema: T.StructType) -> None:
    """Stored rows can follow a new nullable column, and a change of nullability that none of them breaks."""

    def has_nulls(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNull()).limit(1).count())

    old, new = ({field.name: field for field in fields} for fields in (stored.schema, schema))
    problems = [f"it no longer has the column {column}" for column in old if column not in new]
    for column, field in new.items():
        before = old.get(column)
        if before and type_name(before.dataType) != type_name(field.dataType):
            problems.append(f"{column} changes from {type_name(before.dataType)} to {type_name(field.dataType)}")
        elif not field.nullable and before is None:
            problems.append(f"its new column {column} is not nullable")
        elif not field.nullable and column not in state_of(stored).not_null and has_nulls(column):
            problems.append(f"{column} becomes NOT NULL, and is NULL in stored rows")
    if problems:
        raise Refused(
            f"has changed in a way that its stored rows cannot follow: {'; '.join(problems)}. {rebuild_remedy(name)}"
        )
