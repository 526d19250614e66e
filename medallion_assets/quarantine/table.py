"""A quarantine as a table: its own columns, and the write that adds rows to it."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from medallion_assets.model.builtin_checks import WELL_FORMED
from medallion_assets.model.graph import Node
from medallion_assets.refresh.columns import PROVENANCE_FIELDS, own_field, shown
from medallion_assets.refresh.outcome import Refused
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Write
from medallion_resources.landing.loading import RAW_TEXT, REASON, ROW_NUMBER

BROKEN_RULES, QUARANTINED_AT, RUN_ID, RELEASED_AT = "_broken_rules", "_quarantined_at", "_run_id", "_released_at"
SHAPE, ENTRY, LANDED_FILE = "_shape", "_entry", "_landed_file"
_VERDICT_FIELDS = [
    own_field(BROKEN_RULES, T.ArrayType(T.StringType()), "Every rule that the row broke"),
    own_field(QUARANTINED_AT, T.TimestampType(), "When it was judged"),
    own_field(RUN_ID, T.StringType(), "The Dagster run that judged it"),
    own_field(RELEASED_AT, T.TimestampType(), "When a replay moved it to its table; NULL while it is held"),
]
# What follows a rejected row's own columns.
REJECT_FIELDS = [
    *_VERDICT_FIELDS,
    own_field(SHAPE, T.IntegerType(), "Which columns the row uses, and where a replay takes it", hidden=True),
    own_field(ENTRY, T.StringType(), "Identifies the row, and sorts in order of arrival", hidden=True),
    own_field(LANDED_FILE, T.StringType(), "The file behind a row that has no column to say so", hidden=True),
]
# Bronze's quarantine holds records that have no columns.
MALFORMED_SCHEMA = T.StructType(
    [
        own_field(ROW_NUMBER, T.LongType(), "Where in the file the record starts"),
        own_field(RAW_TEXT, T.StringType(), "The record as the file had it"),
        own_field(REASON, T.StringType(), "Why it could not be read"),
        *PROVENANCE_FIELDS,
        *_VERDICT_FIELDS,
    ]
)


def malformed_verdict(run_id: str) -> dict[str, Any]:
    """The values that all malformed records of a run share."""
    return {
        BROKEN_RULES: pa.scalar([WELL_FORMED]),
        QUARANTINED_AT: pa.scalar(dt.datetime.now(dt.UTC), pa.timestamp("us", "UTC")),
        RUN_ID: pa.scalar(run_id),
    }


def is_quarantine(table: Snapshot) -> bool:
    """Every quarantine has fields that are marked as hidden, which a user's copy of one lacks."""
    return BROKEN_RULES in table.schema.names and shown(table.schema) != table.schema


def quarantine_writes(
    lake: Lake, node: Node, schema: T.StructType, files: Sequence[StagedFile], from_scratch: bool
) -> list[Write]:
    """The write that the table's quarantine needs, or none."""
    existing = lake.open(node.quarantine_name)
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
    description = f"Rows that {node.name} rejected, with the reasons"
    return [Write(node.quarantine_name, schema, files, replace=from_scratch, description=description)]
