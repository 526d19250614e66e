"""The columns that a quarantine has beside those of the rejected rows."""

import re

from pyspark.sql import types as T

from medallion_assets.catalog.layout.columns import PROVENANCE_FIELDS, own_field
from medallion_assets.model.fingerprint import Fingerprint
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.row_ids import ORIGIN, ROW_ID
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.files.loading import LAYOUT, RAW_TEXT, REASON, ROW_NUMBER

BROKEN_RULES, QUARANTINED_AT, RUN_ID, RELEASED_AT = "_broken_rules", "_quarantined_at", "_run_id", "_released_at"
DISMISSED_AT = "_dismissed_at"
SHAPE, ENTRY, LANDED_FILE = "_shape", "_entry", "_landed_file"
_STATUS_FIELDS = [
    own_field(BROKEN_RULES, T.ArrayType(T.StringType()), "Every rule that the row broke"),
    own_field(QUARANTINED_AT, T.TimestampType(), "When it was judged"),
    own_field(RUN_ID, T.StringType(), "The Dagster run that judged it"),
    own_field(RELEASED_AT, T.TimestampType(), "When a replay or a fix moved it to its table"),
    own_field(DISMISSED_AT, T.TimestampType(), "When it was dismissed. Without this or _released_at, it is held"),
    own_field(ROW_ID, T.StringType(), "Identifies the row, also after a full refresh"),
]
# What follows a rejected row's own columns.
REJECT_FIELDS = [
    *_STATUS_FIELDS,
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
        *_STATUS_FIELDS,
        own_field(LAYOUT, T.StringType(), "The headers of its file, as JSON", hidden=True),
    ]
)


def key_column_name(column: str) -> str:
    """The hidden column in which a quarantine has a rejected row's judged value of one of its table's columns."""
    return f"{INTERNAL}noted_{Fingerprint.of(column.lower()).digest[:8]}"


def own_fields(quarantine: TableVersion) -> list[T.StructField]:
    """The columns that we give a quarantine of its kind today."""
    return REJECT_FIELDS if SHAPE in quarantine.schema.names else MALFORMED_SCHEMA.fields


def owner_of(name: str) -> str:
    """The table whose quarantine would have this name, or the name itself if none would."""
    return re.sub(r"_quarantine(_auto)*$", "", name)
