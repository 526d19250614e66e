"""A quarantine as a table: its own columns, and the write that adds rows to it."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.layout.columns import PROVENANCE_FIELDS, own_field, shown
from medallion_assets.model.builtin_checks import WELL_FORMED
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Node
from medallion_assets.model.outcome import Refused
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ORIGIN, ROW_ID, table_number
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.files.loading import LAYOUT, RAW_TEXT, REASON, ROW_NUMBER

BROKEN_RULES, QUARANTINED_AT, RUN_ID, RELEASED_AT = "_broken_rules", "_quarantined_at", "_run_id", "_released_at"
DISMISSED_AT = "_dismissed_at"
SHAPE, ENTRY, LANDED_FILE = "_shape", "_entry", "_landed_file"
_VERDICT_FIELDS = [
    own_field(BROKEN_RULES, T.ArrayType(T.StringType()), "Every rule that the row broke"),
    own_field(QUARANTINED_AT, T.TimestampType(), "When it was judged"),
    own_field(RUN_ID, T.StringType(), "The Dagster run that judged it"),
    own_field(RELEASED_AT, T.TimestampType(), "When a replay or a fix moved it to its table"),
    own_field(DISMISSED_AT, T.TimestampType(), "When it was dismissed. Without this or _released_at, it is held"),
    own_field(ROW_ID, T.StringType(), "Identifies the row, also after a full refresh"),
]
# What follows a rejected row's own columns.
REJECT_FIELDS = [
    *_VERDICT_FIELDS,
    own_field(SHAPE, T.IntegerType(), "Which columns the row uses, and where a replay takes it", hidden=True),
    own_field(ENTRY, T.StringType(), "Identifies the row, and sorts in order of arrival", hidden=True),
    own_field(LANDED_FILE, T.StringType(), "The file behind a row that has no column to say so", hidden=True),
    *(own_field(name, T.LongType(), "A part of the identity of its bronze row", hidden=True) for name in ORIGIN),
]
# Bronze's quarantine holds records that have no columns.
MALFORMED_SCHEMA = T.StructType(
    [
        own_field(ROW_NUMBER, T.LongType(), "Where in the file the record starts"),
        own_field(RAW_TEXT, T.StringType(), "The record as the file had it"),
        own_field(REASON, T.StringType(), "Why it could not be read"),
        *PROVENANCE_FIELDS,
        *_VERDICT_FIELDS,
        own_field(LAYOUT, T.StringType(), "The headers of its file, as JSON", hidden=True),
    ]
)


def key_column_name(column: str) -> str:
    """The hidden column in which a quarantine has a rejected row's judged value of one of its table's columns."""
    return f"{INTERNAL}noted_{Fingerprint.of(column.lower()).digest[:8]}"


def malformed_labels(run_id: str) -> dict[str, Any]:
    """The values that all malformed records of a run share."""
    return {
        BROKEN_RULES: pa.scalar([WELL_FORMED]),
        QUARANTINED_AT: pa.scalar(dt.datetime.now(dt.UTC), pa.timestamp("us", "UTC")),
        RUN_ID: pa.scalar(run_id),
    }


def read_quarantine(engine: Engine, quarantine: TableVersion) -> DataFrame:
    """Its rows, with NULL in those of our columns that it was stored without."""
    rows = quarantine.read(engine, unlisted=_missing_fields(quarantine))
    if SHAPE in rows.columns:
        return rows
    # A malformed record has all that its id is made of, also if it was stored without one.
    table = F.lit(table_number(owner_of(quarantine.name)))
    made = F.concat_ws("-", *[part.cast("string") for part in (table, F.col(BATCH), F.col(ROW_NUMBER))])
    return rows.withColumn(ROW_ID, F.coalesce(F.col(ROW_ID), made))


def replacing_write(update: Update, engine: Engine, quarantine: TableVersion, rows: DataFrame) -> Write:
    """The write that puts these rows, which have the columns that `read_quarantine` gives, in place of all."""
    schema = T.StructType([*quarantine.schema, *_missing_fields(quarantine)])
    return Write(quarantine.name, schema, update.stage(engine, rows), replace=True)


def own_fields(quarantine: TableVersion) -> list[T.StructField]:
    """The columns that we give a quarantine of its kind today."""
    return REJECT_FIELDS if SHAPE in quarantine.schema.names else MALFORMED_SCHEMA.fields


def _missing_fields(quarantine: TableVersion) -> list[T.StructField]:
    return [field for field in own_fields(quarantine) if field.name not in quarantine.schema.names]


def count_removed(rows: CopyOnWriteDelete | None, quarantine: CopyOnWriteDelete | None) -> int:
    """The rows that are taken out of a table and its quarantine. A released row is in both, and counts once."""
    taken = quarantine.taken if quarantine else ()
    return (rows.rows_taken if rows else 0) + sum(file.nulls(RELEASED_AT) for file in taken)


def owner_of(name: str) -> str:
    """The table whose quarantine would have this name, or the name itself if none would."""
    return re.sub(r"_quarantine(_auto)*$", "", name)


def is_held() -> Column:
    return F.col(RELEASED_AT).isNull() & F.col(DISMISSED_AT).isNull()


def is_quarantine(table: TableVersion) -> bool:
    """Every quarantine has fields that are marked as hidden, which a user's copy of one lacks."""
    return BROKEN_RULES in table.schema.names and shown(table.schema) != table.schema


def quarantine_writes(
    update: Update,
    node: Node,
    schema: T.StructType,
    files: Sequence[StagedFile],
    from_scratch: bool,
    pruned: CopyOnWriteDelete | None = None,
) -> list[Write]:
    """The write that the table's quarantine needs, or none. `pruned` is what is left of it."""
    description = f"Rows that {node.name} rejected, with the reasons"
    write = Write(node.quarantine_name, schema, files, replace=from_scratch, description=description)
    if pruned and pruned.remove:
        return [pruned.added_to_companion(update, write)]
    existing = update.lake.open(node.quarantine_name)
    is_ours = existing is not None and BROKEN_RULES in existing.schema.names
    if not node.quarantine and not (is_ours and from_scratch):
        return []
    if existing and not is_ours:
        raise Refused(
            f"needs the name {node.quarantine_name} for its quarantine, and another table has it. Rename one."
        )
    if existing and not files:
        if from_scratch and not existing.files and existing.schema == schema:
            return []
        if not from_scratch and set(schema.names) <= set(existing.schema.names):
            return []
    return [write]
