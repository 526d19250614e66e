"""Schema evolution: the schema that a table is written with, and whether its stored rows can follow a change.

Stored rows can follow a new nullable column. They also follow a declared rename and a wider type, which
`update/altering/` carries out before the update. Any other type or a lost column needs a full refresh, and so do most
changes of the table's kind. Other partition columns need a new table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.layout.state_fields import StoredKind
from medallion_assets.catalog.state import own_state, state_of
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.model.tables import RENAMED_COLUMN_PROPERTY, RESCUED_DATA
from medallion_quality.contracts.renames import renamed_in_sql
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.spelling import identifier, type_name
from medallion_resources.delta.layout.folders import drop_command
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Write
from medallion_resources.engines.engine import Engine


@dataclass(frozen=True)
class ColumnChanges:
    """Changes to stored columns. `renamed` has new names by the old ones, and `retyped` has types by the new names."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    retyped: Mapping[str, T.DataType] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.renamed or self.retyped)

    def name_of(self, stored_name: str) -> str:
        return self.renamed.get(stored_name, stored_name)

    def applied_to(self, schema: T.StructType) -> T.StructType:
        """The stored columns as they are going to be, each in its place and with its comment and its NOT NULL."""
        columns = []
        for column in schema:
            name = self.name_of(column.name)
            columns.append(
                T.StructField(name, self.retyped.get(name, column.dataType), column.nullable, column.metadata)
            )
        return T.StructType(columns)

    def applied_to_kind(self, kind: StoredKind) -> StoredKind:
        """The stored kind, with the new names in its keys, its sequence and its tracked columns."""
        new_names = {old.lower(): new for old, new in self.renamed.items()}

        def renamed(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(new_names.get(name.lower(), name) for name in names)

        if not new_names:
            return kind
        sequence_by = tuple(renamed_in_sql(part, self.renamed) for part in kind.sequence_by)
        tracked, untracked = renamed(kind.tracked), renamed(kind.untracked)
        return replace(kind, keys=renamed(kind.keys), sequence_by=sequence_by, tracked=tracked, untracked=untracked)


NO_CHANGES = ColumnChanges()


@dataclass(frozen=True)
class Layout:
    """The `schema` that a table is written with, and its partition columns."""

    schema: T.StructType
    partition_by: Sequence[str]


def declared_layout(node: Node, columns: T.StructType) -> Layout:
    """These columns with the comments, the NOT NULL and the partitions that the table declares.

    Raises `DefinitionError` if its `freshness_column` or a partition column is missing or unfit.
    """
    freshness = node.table.freshness
    if freshness and freshness.column:
        _require_freshness_column(freshness.column, columns)
    comments, not_null = node.table.column_comments, set(node.table.not_null)
    fields = []
    for column in columns:
        metadata = {"comment": comments[column.name]} if column.name in comments else {}
        fields.append(T.StructField(column.name, column.dataType, column.name not in not_null, metadata))
    return Layout(T.StructType(fields), partition_columns(node, fields))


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
    """The write, with the stored table's `_rescued_data` in its place if the query no longer gives that column.

    A read of files that rescues nothing has the column only while some statement of the pipeline names it. A table that
    has got the column keeps it, so that the table does not change with the statements of other tables.
    """
    if stored is None or RESCUED_DATA not in stored.schema.names or RESCUED_DATA in write.schema.names:
        return write
    fields = list(write.schema)
    fields.insert(stored.schema.names.index(RESCUED_DATA), stored.schema[RESCUED_DATA])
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


def require_same_kind(
    node: Node, stored: TableVersion | None, full_refresh: bool, changes: ColumnChanges = NO_CHANGES
) -> None:
    """Raise `Refused` if the stored table is of another kind than its definition, or forbids a full refresh.

    The kinds are bronze, incremental, keyed and recomputed. A table can become recomputed, or cease to be, without
    being asked, unless its other kind is bronze. Any other change needs a full refresh, and so does a table with rows
    that no pipeline wrote. The stored table is taken as it will be after the `changes`.
    """
    if stored is None:
        return
    old, new = own_state(node, stored).kind, StoredKind.of(node.table.kind)
    old = old and changes.applied_to_kind(old)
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
        problem = f"was {old} and is now {new}, and its stored rows cannot be converted."
        may_be_renamed = old.name == new.name and old.scd_type == new.scd_type
        raise Refused(f"{problem} {_rename_remedy('new', 'old') if may_be_renamed else ''}{rebuild_remedy(node.name)}")


def _rename_remedy(new: str, old: str) -> str:
    """The sentences that tell a user how to declare a rename. Another remedy has to follow them."""
    return (
        f'\n  If a column was renamed, say so, and its rows stay: ma.column(renamed_from="{old}") in the contract, '
        f"or the table property '{RENAMED_COLUMN_PROPERTY}{new}' = '{old}'.\n  Otherwise: "
    )


def require_writable_as(
    engine: Engine,
    stored: TableVersion | None,
    kept: TableVersion | None,
    layout: Layout,
    changes: ColumnChanges = NO_CHANGES,
) -> bool:
    """Raise `Refused` unless the table can take this layout. Return whether a write must replace it.

    `stored` is the table as it is in the lake. `kept` is the same table if its rows stay, and None if it starts from
    scratch. Both are taken as they will be after the `changes`.
    """
    if stored is None:
        return False
    if list(map(changes.name_of, stored.partition_by)) != list(layout.partition_by):
        lost = [name for name in stored.partition_by if name not in layout.schema.names]
        gained = [name for name in layout.partition_by if name not in stored.schema.names]
        raise Refused(
            f"is stored partitioned by ({', '.join(stored.partition_by)}), which cannot be changed in place. "
            f"{_rename_remedy(gained[0], lost[0]) if lost and gained else ''}"
            f"Drop it, and run again: {drop_command(stored.folders.lake, stored.folders.full_name)}"
        )
    if kept and kept.rows:
        require_compatible(engine, kept.name, kept, layout.schema, changes)
        return False
    return kept is None or kept.schema != layout.schema


def undeclared(stored: TableVersion, schema: T.StructType) -> list[str]:
    """The stored table's columns that a write of this schema does not give."""
    return [column for column in stored.schema.names if column not in (*schema.names, RESCUED_DATA)]


def _was_written(stored: TableVersion, column: str) -> bool:
    """Whether the latest file that an update of ours wrote has the column."""
    latest = max((file for file in stored.files if file.update), key=lambda file: file.update or 0, default=None)
    return latest is not None and column in StagedFile.at(stored.locate(latest)).footer.schema.to_arrow_schema().names


def require_compatible(
    engine: Engine, name: str, stored: TableVersion, schema: T.StructType, changes: ColumnChanges = NO_CHANGES
) -> None:
    """Raise `Refused`, with every problem, unless the stored rows can stay in a table of this schema.

    They can follow a new nullable column, and a new NOT NULL that none of them breaks. A column that another tool has
    added stays, and is no obstacle while it is NULL in every row. The stored table is taken as it will be after the
    `changes`.
    """

    def has_values(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNotNull()).limit(1).count())

    def has_nulls(column: str) -> bool:
        return bool(stored.read(engine).filter(F.col(identifier(column)).isNull()).limit(1).count())

    old = {column.name: column for column in changes.applied_to(stored.schema)}
    stored_names = {changes.name_of(column): column for column in stored.schema.names}
    missing = [column for column in undeclared(stored, schema) if column not in changes.renamed]
    lost = [column for column in missing if _was_written(stored, column) or has_values(column)]
    problems = [f"it no longer has the column {column}" for column in lost]
    was_not_null = set(map(changes.name_of, state_of(stored).not_null))
    for new in schema:
        before = old.get(new.name)
        if before and type_name(before.dataType) != type_name(new.dataType):
            problems.append(f"{new.name} changes from {type_name(before.dataType)} to {type_name(new.dataType)}")
        elif not new.nullable and before is None:
            problems.append(f"its new column {new.name} is not nullable")
        elif not new.nullable and new.name not in was_not_null and has_nulls(stored_names[new.name]):
            problems.append(f"{new.name} becomes NOT NULL, and is NULL in stored rows")
    if problems:
        gained = [column for column in schema.names if column not in old]
        raise Refused(
            f"has changed in a way that does not fit its stored rows: {'; '.join(problems)}. "
            f"{_rename_remedy(gained[0], lost[0]) if lost and gained else ''}{rebuild_remedy(name)}"
        )
