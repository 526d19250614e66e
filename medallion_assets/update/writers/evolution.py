"""Schema evolution: the schema that a table is written with, and whether its stored rows can follow a change.

Stored rows can follow a new nullable column. A changed type or a lost column needs a full refresh, and so do most
changes of the table's kind. Other partition columns need a new table.
"""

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
    """These columns with the comments and the NOT NULL that the table's contract declares.

    Raises `DefinitionError` if the table has a `freshness_column` that is not a date or a timestamp among them.
    """
    freshness = node.table.freshness
    if freshness and freshness.column:
        _require_freshness_column(freshness.column, columns)
    comments, not_null = node.table.column_comments, set(node.table.not_null)
    fields = []
    for field in columns:
        metadata = {"comment": comments[field.name]} if field.name in comments else {}
        fields.append(T.StructField(field.name, field.dataType, field.name not in not_null, metadata))
    return T.StructType(fields)


def _require_freshness_column(column: str, columns: T.StructType) -> None:
    time_types = (T.DateType, T.TimestampType, T.TimestampNTZType)
    times = [field.name for field in columns if isinstance(field.dataType, time_types)]
    if column not in times:
        raise DefinitionError(
            f"freshness_column={column!r} is not one of its dates or timestamps. {nearest(column, times)}"
        )


def notes_on_floats(node: Node, float_columns: Sequence[str]) -> list[str]:
    """Tell the user of each column that the contract declares as Python's `float`, and that is stored as FLOAT.

    Such a column is DOUBLE in a new table. A stored table keeps the 32 bits that it has, until a full refresh.
    """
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
    """The table's `partition_by`, spelled as in these columns. Raises `DefinitionError` if one is missing or unfit."""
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
    """Raise `Refused` if the stored table is of another kind than its definition, or forbids a full refresh.

    The kinds are bronze, incremental, keyed and recomputed. A table can become recomputed, or cease to be, without
    being asked, unless its other kind is bronze. Any other change needs a full refresh, and so does a table with rows
    that no pipeline wrote.
    """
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
    if old is None:
        return
    kinds = (old.name, new.name)
    if "recomputed" not in kinds or "bronze" in kinds:
        raise Refused(
            f"was {old} and is now {new}, and its stored rows cannot be converted. {rebuild_remedy(node.name)}"
        )


def require_writable_as(
    engine: Engine,
    stored: TableVersion | None,
    kept: TableVersion | None,
    schema: T.StructType,
    partition_by: Sequence[str],
) -> bool:
    """Raise `Refused` unless the table can take this schema and partitioning. Return whether a write must replace it.

    `stored` is the table as it is in the lake. `kept` is the same table if its rows stay, and None if it starts from
    scratch.
    """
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
    """Raise `Refused`, with every problem, unless the stored rows can stay in a table of this schema.

    They can follow a new nullable column, and a new NOT NULL that none of them breaks. A column that another tool has
    added stays, and is no obstacle while it is NULL in every row.
    """

    def has_values(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNotNull()).limit(1).count())

    def has_nulls(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNull()).limit(1).count())

    old = {field.name: field for field in stored.schema}
    new = {field.name: field for field in schema}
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
            f"has changed in a way that does not fit its stored rows: {'; '.join(problems)}. {rebuild_remedy(name)}"
        )
