"""Reading a table's quarantine, and planning the writes to it.

A quarantine is a Delta table with the rows that drop rules have rejected. A row there is *held* until a replay or a fix
*releases* it into its table, or a person *dismisses* it. In each case it stays in the quarantine, with a timestamp.
`layout/quarantine_columns.py` has the columns.
"""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.decisions import is_fixes_table
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    DISMISSED_AT,
    ENTRY,
    QUARANTINED_AT,
    RELEASED_AT,
    RUN_ID,
    SCHEMA_NUMBER,
)
from medallion_assets.catalog.migrations.quarantine_format_1 import missing_fields, with_malformed_ids
from medallion_assets.model.builtin_checks import WELL_FORMED
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import StillHeld
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import Engine


def malformed_labels(run_id: str) -> dict[str, Any]:
    """The values that bronze's quarantine has for every record that a run could not parse, by column."""
    return {
        BROKEN_RULES: pa.scalar([WELL_FORMED]),
        QUARANTINED_AT: pa.scalar(dt.datetime.now(dt.UTC), pa.timestamp("us", "UTC")),
        RUN_ID: pa.scalar(run_id),
    }


def read_quarantine(engine: Engine, quarantine: TableVersion) -> DataFrame:
    """All rows of a quarantine, with all the columns that we give one today."""
    rows = quarantine.read(engine, unlisted=missing_fields(quarantine))
    is_bronze = SCHEMA_NUMBER not in rows.columns
    return with_malformed_ids(rows, quarantine) if is_bronze else rows


def replacing_write(update: Update, engine: Engine, quarantine: TableVersion, rows: DataFrame) -> Write:
    """The write that replaces all rows of a quarantine. `rows` have the columns that `read_quarantine` gives."""
    schema = T.StructType([*quarantine.schema, *missing_fields(quarantine)])
    return Write(quarantine.name, schema, update.stage(engine, rows), replace=True)


def count_removed(rows: CopyOnWriteDelete | None, quarantine: CopyOnWriteDelete | None) -> int:
    """The rows that are taken out of a table and its quarantine. A released row is in both, and counts once."""
    deleted_rows = quarantine.deleted_rows if quarantine else ()
    return (rows.deleted_row_count if rows else 0) + sum(file.nulls(RELEASED_AT) for file in deleted_rows)


def is_held() -> Column:
    """The condition that a quarantine's row is neither released nor dismissed."""
    return F.col(RELEASED_AT).isNull() & F.col(DISMISSED_AT).isNull()


def replay_key() -> Column:
    """A text by which a replay finds a quarantine's row again. It starts with the row's `_entry`.

    `_entry` alone would not do: an update numbers its unmatched rows and its rejected rows each from zero.
    """
    return F.concat_ws("-", F.col(ENTRY), F.col(ROW_ID))


def is_quarantine(table: TableVersion) -> bool:
    """Whether a table is one of our quarantines. Those have hidden columns, which a user's copy of one lacks."""
    return BROKEN_RULES in table.schema.names and shown(table.schema) != table.schema


def is_quarantine_or_fixes(table: TableVersion) -> bool:
    """Whether a table is one of our quarantines or tables of fixes, and not a user's own table of such a name."""
    return table.update is None and (is_quarantine(table) or is_fixes_table(table))


def quarantine_writes(
    update: Update,
    node: Node,
    schema: T.StructType,
    files: Sequence[StagedFile],
    from_scratch: bool,
    removal: CopyOnWriteDelete | None = None,
) -> list[Write]:
    """The write that adds these files to the table's quarantine, as a list. It is empty if nothing would change.

    With `from_scratch`, the files replace the stored rows. `removal` deletes stored rows in the same write.
    """
    description = f"Rows that {node.name} rejected, with the reasons"
    write = Write(node.quarantine_name, schema, files, replace=from_scratch, description=description)
    if removal and removal.remove:
        return [removal.added_to_companion(update, write)]
    existing = update.lake.open(node.quarantine_name)
    is_ours = existing is not None and BROKEN_RULES in existing.schema.names
    # A table that no longer has a drop rule leaves its old quarantine alone, until it starts from scratch.
    if not node.quarantine and not (is_ours and from_scratch):
        return []
    if existing and not is_ours:
        raise Refused(
            f"needs the name {node.quarantine_name} for its quarantine, and another table has it. Rename one."
        )
    if existing and not files:  # With no rows to add, a write is needed only to empty it, or to change its columns.
        if from_scratch and not existing.files and existing.schema == schema:
            return []
        if not from_scratch and set(schema.names) <= set(existing.schema.names):
            return []
    return [write]


def held_rules(lake: Lake, node: Node, row_ids: Sequence[str]) -> dict[str, list[str]]:
    """The rules that each of these rows has broken, by its id, if the row is held. No engine is needed."""
    stored = lake.open(node.quarantine_name)
    if stored is None or not row_ids:
        return {}
    is_wanted = pc.field(ROW_ID).isin(row_ids) & pc.field(RELEASED_AT).is_null() & pc.field(DISMISSED_AT).is_null()
    rows = stored.dataset().to_table([ROW_ID, BROKEN_RULES], is_wanted)
    return dict(zip(rows[ROW_ID].to_pylist(), rows[BROKEN_RULES].to_pylist(), strict=True))


def still_held(lake: Lake, node: Node, row_ids: Sequence[str]) -> StillHeld:
    """What has become of these rows, after an update that has validated them again."""
    rules_by_row = held_rules(lake, node, row_ids)
    by_rule = Counter(rule for rules in rules_by_row.values() for rule in rules)
    return StillHeld(len(rules_by_row), len(row_ids), by_rule)
