"""Changes to a table that touch no row: comments, properties and constraints."""

import contextlib
import json
import tempfile
from collections.abc import Iterator, Mapping

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.table import TableAlterer

from medallion_resources.delta.protocol.durability import syncing_log
from medallion_resources.delta.table_version import TableVersion

CONSTRAINT = "delta.constraints."
# Rows were checked on one snapshot, so the commit must not land on a later one.
_ON_THIS_SNAPSHOT = CommitProperties(max_commit_retries=0)


def describe(
    table: TableVersion, description: str | None, comments: Mapping[str, str], wanted: Mapping[str, str]
) -> None:
    """Bring the table's comment, column comments and properties up to date, committing only what differs."""
    # Whoever wins the race sets the same values, or the next run does.
    with contextlib.suppress(CommitFailedError):
        if changed := {key: value for key, value in wanted.items() if table.properties.get(key) != value}:
            with _altering(table) as alter:
                alter.set_table_properties(changed, raise_if_not_exists=False)
        if (description or "") != (table.description or ""):
            with _altering(table) as alter:
                alter.set_table_description(description or "")
        for column in table.schema:
            if column.name in comments and column.metadata.get("comment") != comments[column.name]:
                with _altering(table) as alter:
                    alter.set_column_metadata(column.name, {"comment": comments[column.name]})


def set_properties(table: TableVersion, properties: Mapping[str, str]) -> None:
    with _altering(table) as alter:
        alter.set_table_properties(dict(properties), raise_if_not_exists=False, commit_properties=_ON_THIS_SNAPSHOT)


def add_constraint(table: TableVersion, name: str, condition: str) -> None:
    """Store a CHECK as it is written. delta-rs's own add_constraint would restate it so that Spark cannot read it."""
    protocol = table._delta.protocol()
    if protocol.min_writer_version == 7 and "checkConstraints" not in (protocol.writer_features or ()):
        table._delta.alter.add_feature(TableFeatures.CheckConstraints, commit_properties=_ON_THIS_SNAPSHOT)
    upgrade = {"delta.minWriterVersion": "3"} if protocol.min_writer_version < 3 else {}
    set_properties(table, {CONSTRAINT + name: condition, **upgrade})


def drop_constraint(table: TableVersion, name: str) -> None:
    with _altering(table) as alter:
        alter.drop_constraint(name)


def drop_not_null(table: TableVersion, column: str) -> None:
    with _altering(table) as alter:
        alter.drop_column_not_null(column)


@contextlib.contextmanager
def _altering(table: TableVersion) -> Iterator[TableAlterer]:
    """delta-rs's way to alter the table. What the block commits is synced."""
    with syncing_log(table.location, table.version):
        yield table._delta.alter


def can_enforce(table: TableVersion, condition: str) -> bool:
    """Whether delta-rs could write to the table under this CHECK, which only a real write shows."""
    fields = pa.schema(Schema.from_json(json.dumps(table.schema.jsonValue())).to_arrow())
    schema = pa.schema([field.with_nullable(True) for field in fields])
    row = pa.table([pa.nulls(1, field.type) for field in schema], schema=schema)
    always_true = f"({condition}) OR ({condition}) IS NULL OR NOT ({condition})"
    with tempfile.TemporaryDirectory() as folder:
        try:
            write_deltalake(folder, row)
            stored = {CONSTRAINT + "probe": always_true, "delta.minWriterVersion": "3"}
            DeltaTable(folder).alter.set_table_properties(stored, raise_if_not_exists=False)
            write_deltalake(folder, row, mode="append")
        except (DeltaError, ValueError):
            return False
    return True
