"""The schema that a table is written with, and which changes to it the stored rows can follow."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.layout.state_fields import StoredKind
from medallion_assets.catalog.state import own_state, state_of
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.spelling import identifier, type_name
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Write
from medallion_resources.engines.engine import Engine

# `read_files` gives this column, always NULL, only while some statement of the pipeline names it. A table that has got
# it keeps it, so that it does not change with the statements of other tables.
_RESCUED_DATA = "_rescued_data"


def declared_schema(node: Node, columns: T.StructType) -> T.StructType:
    comments, required = node.table.column_comments, set(node.table.not_null)
    if column := node.table.freshness and node.table.freshness.column:
        times = [f.name for f in columns if isinstance(f.dataType, T.DateType | T.TimestampType | T.TimestampNTZType)]
        if column not in times:
            raise DefinitionError(
                f"freshness_column={column!r} is not one of its dates or timestamps. {nearest(column, times)}"
            )
    return T.StructType(
        [
            T.StructField(
                f.name, f.dataType, f.name not in required, {"comment": comments[f.name]} if f.name in comments else {}
            )
            for f in columns
        ]
    )


def notes_on_floats(node: Node, float_columns: Sequence[str]) -> list[str]:
    """A note for each bare `float` of the table's contract that is among the columns which it stores as FLOAT."""
    bare_floats = node.table.contract.bare_floats if node.table.contract else []
    return [
        f"{name} is stored as FLOAT, which rounds to about 7 digits. A full refresh of {node.name} makes it DOUBLE."
        for name in bare_floats
        if name in float_columns
    ]


def with_rescued_data(write: Write, stored: TableVersion | None) -> Write:
    """The write, with the stored table's `_rescued_data` in its place if the query no longer gives that column."""
    if stored is None or _RESCUED_DATA not in stored.schema.names or _RESCUED_DATA in write.schema.names:
        return write
    fields = list(write.schema)
    fields.insert(stored.schema.names.index(_RESCUED_DATA), stored.schema[_RESCUED_DATA])
    return replace(write, schema=T.StructType(fields))


def partition_columns(node: Node, columns: Sequence[T.StructField]) -> list[str]:
    fields = {field.name.lower(): field for field in columns}
    for name in node.table.partition_by:
        if name.lower() not in fields:
            raise DefinitionError(f"it is partitioned by the unknown column {name!r}. {nearest(name, fields)}")
        if isinstance(fields[name.lower()].dataType, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
            raise DefinitionError(f"it cannot be partitioned by {name!r}, which is not a simple value.")
    if node.table.partitioning:
        node.table.partitioning.require_fit(T.StructType(list(columns)))
    return [fields[name.lower()].name for name in node.table.partition_by]


def require_same_kind(node: Node, stored: TableVersion | None, full_refresh: bool) -> None:
    """Rows that a definition of this kind did not make are replaced only on request."""
    if stored is None:
        return
    old, new = own_state(node, stored).kind, StoredKind.of(node.table.kind)
    becomes_recomputed = new.name == "recomputed" and old not in (None, new)
    if (full_refresh or becomes_recomputed) and not node.table.allow_full_refresh:
        raise Refused(
            "forbids a full refresh (allow_full_refresh=False, or pipelines.reset.allowed). Nothing was changed."
        )
    if full_refresh or old == new:
        return
    if old is None and stored.rows:
        raise Refused(
            f"is in the lake already, with rows that no pipeline wrote. Rename it here. Or: {rebuild_remedy(node.name)}"
        )
    if old and ("recomputed" not in (old.name, new.name) or "bronze" in (old.name, new.name)):
        raise Refused(f"was {old} and is now {new}, which its stored rows cannot follow. {rebuild_remedy(node.name)}")


def require_writable_as(
    engine: Engine,
    stored: TableVersion | None,
    kept: TableVersion | None,
    schema: T.StructType,
    partition_by: Sequence[str],
) -> bool:
    """Returns whether the write has to replace the table. `kept` is the stored table again, if its rows stay."""
    if stored is None:
        return False
    if list(stored.partition_by) != list(partition_by):
        raise Refused(
            f"is stored partitioned by ({', '.join(stored.partition_by)}), which cannot be changed in place. "
            f'Drop it, and run again: medallion sql "DROP TABLE {stored.name} PURGE"'
        )
    if kept and kept.rows:
        require_compatible(engine, kept.name, kept, schema)
        return False
    return kept is None or kept.schema != schema


def undeclared(stored: TableVersion, schema: T.StructType) -> list[str]:
    """The stored table's columns that a write of this schema does not give."""
    return [column for column in stored.schema.names if column not in (*schema.names, _RESCUED_DATA)]


def _was_written(stored: TableVersion, column: str) -> bool:
    """Whether the latest file that an update of ours wrote has the column."""
    latest = max((file for file in stored.files if file.update), key=lambda file: file.update or 0, default=None)
    return latest is not None and column in StagedFile.at(stored.locate(latest)).footer.schema.to_arrow_schema().names


def require_compatible(engine: Engine, name: str, stored: TableVersion, schema: T.StructType) -> None:
    """Stored rows can follow a new nullable column, and a change of nullability that none of them breaks.

    A column that another tool has added stays, and is no obstacle while it is NULL.
    """

    def has_values(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNotNull()).limit(1).count())

    def has_nulls(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNull()).limit(1).count())

    old, new = ({field.name: field for field in fields} for fields in (stored.schema, schema))
    lost = [column for column in undeclared(stored, schema) if _was_written(stored, column) or has_values(column)]
    problems = [f"it no longer has the column {column}" for column in lost]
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
