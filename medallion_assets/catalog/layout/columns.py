"""The columns that we add to users' tables, such as a bronze row's file, and how some are hidden from queries."""

from pyspark.sql import types as T

from medallion_resources.delta.protocol.row_ids import BATCH, ROW
from medallion_resources.sources import column_names

_HIDDEN = "medallion.hidden"


def own_field(name: str, kind: T.DataType, comment: str, hidden: bool = False) -> T.StructField:
    """A column of ours. A hidden one is stored, and left out of what transforms and `SELECT *` see."""
    return T.StructField(name, kind, True, {"comment": comment} | ({_HIDDEN: "true"} if hidden else {}))


def shown(schema: T.StructType) -> T.StructType:
    """The schema without its hidden columns."""
    return T.StructType([field for field in schema if _HIDDEN not in field.metadata])


PROVENANCE_FIELDS = [
    own_field(column_names.FILE_PATH, T.StringType(), "The file that the row came from"),
    own_field(column_names.FILE_MODIFIED_AT, T.TimestampType(), "When that file was last changed"),
    own_field(column_names.INGESTED_AT, T.TimestampType(), "When it was loaded"),
    own_field(BATCH, T.LongType(), "The file's place in the order of arrival", hidden=True),
]


def bronze_schema(columns: list[str]) -> T.StructType:
    """The schema of a bronze table: the files' columns as text, and then where each row came from."""
    row = own_field(ROW, T.LongType(), "Where in the file the row starts", hidden=True)
    return T.StructType([*(T.StructField(name, T.StringType()) for name in columns), *PROVENANCE_FIELDS, row])
