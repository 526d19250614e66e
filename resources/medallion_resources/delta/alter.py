"""Changes to a table that touch no row: comments, properties and constraints."""

import contextlib
from collections.abc import Mapping

from deltalake import TableFeatures
from deltalake.exceptions import CommitFailedError

from medallion_resources.delta.protocol.delta_rs import can_write_under
from medallion_resources.delta.protocol.durability import syncing_log
from medallion_resources.delta.table_version import TableVersion

# Delta stores a CHECK constraint as a table property: this prefix, and then the constraint's name.
CONSTRAINT = "delta.constraints."
# CHECK constraints came with version 3 of Delta's writer protocol.
_WRITER_VERSION_FOR_CHECKS = {"delta.minWriterVersion": "3"}


def describe(
    table: TableVersion, description: str | None, comments: Mapping[str, str], wanted: Mapping[str, str]
) -> None:
    """Give the table this description, these column comments and the `wanted` properties. Commit only what differs."""
    # If another run commits first, that run sets the same values, or else the next run does.
    with contextlib.suppress(CommitFailedError):
        if changed := {key: value for key, value in wanted.items() if table.properties.get(key) != value}:
            with syncing_log(table.location, table.version):
                table.delta_rs.set_properties(changed, retry=True)
        if (description or "") != (table.description or ""):
            with syncing_log(table.location, table.version):
                table.delta_rs.set_description(description or "")
        for column in table.schema:
            if column.name in comments and column.metadata.get("comment") != comments[column.name]:
                with syncing_log(table.location, table.version):
                    table.delta_rs.set_column_comment(column.name, comments[column.name])


def set_properties(table: TableVersion, properties: Mapping[str, str]) -> None:
    """Raises `CommitFailedError` if the table has a later version, whose rows the caller has not checked."""
    with syncing_log(table.location, table.version):
        table.delta_rs.set_properties(properties, retry=False)


def add_constraint(table: TableVersion, name: str, condition: str) -> None:
    """Store a CHECK as it is written. delta-rs's own add_constraint would restate it so that Spark cannot read it."""
    writer_version = table.delta_rs.writer_version()
    if writer_version == 7 and "checkConstraints" not in (table.delta_rs.writer_features() or ()):
        table.delta_rs.add_feature(TableFeatures.CheckConstraints)
    upgrade = _WRITER_VERSION_FOR_CHECKS if writer_version < 3 else {}
    set_properties(table, {CONSTRAINT + name: condition, **upgrade})


def drop_constraint(table: TableVersion, name: str) -> None:
    with syncing_log(table.location, table.version):
        table.delta_rs.drop_constraint(name)


def drop_not_null(table: TableVersion, column: str) -> None:
    with syncing_log(table.location, table.version):
        table.delta_rs.drop_not_null(column, retry=True)


def can_enforce(table: TableVersion, condition: str) -> bool:
    """Whether delta-rs could write to the table under this CHECK, which only a real write shows."""
    always_true = f"({condition}) OR ({condition}) IS NULL OR NOT ({condition})"
    return can_write_under(table.schema.jsonValue(), {CONSTRAINT + "probe": always_true, **_WRITER_VERSION_FOR_CHECKS})
