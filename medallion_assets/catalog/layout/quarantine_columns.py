"""The columns that a quarantine has beside those of the rejected rows.

The quarantine of a silver or gold table has `REJECT_FIELDS`. That of a bronze table has `MALFORMED_SCHEMA`.
"""

import re

from pyspark.sql import types as T

from medallion_assets.catalog.layout.columns import PROVENANCE_FIELDS, own_field
from medallion_assets.model.fingerprint import Fingerprint
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.row_ids import ROW_ID, SOURCE_ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import LAYOUT, RAW_TEXT, REASON, ROW_NUMBER

BROKEN_RULES, QUARANTINED_AT, RUN_ID, RELEASED_AT = "_broken_rules", "_quarantined_at", "_run_id", "_released_at"
DISMISSED_AT = "_dismissed_at"
# The number of the row's quarantine schema. The table's state lists those, each with the columns that its rows use.
SCHEMA_NUMBER = "_shape"
ENTRY, LANDED_FILE = "_entry", "_landed_file"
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
    own_field(SCHEMA_NUMBER, T.IntegerType(), "Which columns the row uses, and where a replay takes it", hidden=True),
    own_field(ENTRY, T.StringType(), "Identifies the row, and sorts in order of arrival", hidden=True),
    own_field(LANDED_FILE, T.StringType(), "The file behind a row that has no column to say so", hidden=True),
    *(own_field(name, T.LongType(), "A part of the identity of its bronze row", hidden=True) for name in SOURCE_ROW),
]
# Bronze's quarantine holds the records that could not be split into columns.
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
    """The name of the hidden column in which a quarantine keeps a rejected row's value of one of the table's columns.

    Only key and partition columns are kept in this way, with the values that they had when the row was validated.
    """
    return f"{INTERNAL}noted_{Fingerprint.of(column.lower()).digest[:8]}"


def own_fields(quarantine: TableVersion) -> list[T.StructField]:
    """The columns that we give a quarantine of its kind today."""
    return REJECT_FIELDS if SCHEMA_NUMBER in quarantine.schema.names else MALFORMED_SCHEMA.fields


def table_of_quarantine(name: str) -> str:
    """The table that a quarantine belongs to: `silver.orders` for `silver.orders_quarantine`.

    A name that does not end like a quarantine's is returned as it is.
    """
    return re.sub(r"_quarantine(_auto)*$", "", name)
