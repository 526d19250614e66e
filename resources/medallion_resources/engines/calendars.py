"""Files whose old dates count days by Spark's legacy calendar, which is Julian before 1582.

Spark marks such a file and converts as it reads. Arrow and Sail ignore the mark, and are off by up to ten days.
"""

import datetime as dt
from collections.abc import Collection, Mapping
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_MARKS = (b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96")
# These wrote the legacy calendar without a mark: always before 3.0, and in INT96 timestamps before 3.1.
_UNMARKED_VERSIONS = (b"1.", b"2.", b"3.0.")
# From these on the calendars agree. For timestamps, so must the history of time zones.
FIRST_SAFE_DATE = dt.date(1582, 10, 15)
FIRST_SAFE_TIME = dt.datetime(1900, 1, 1, tzinfo=dt.UTC)


def is_legacy(metadata: Mapping[bytes, bytes]) -> bool:
    """Whether the metadata of a Parquet or Avro file says that it may be in the legacy calendar."""
    version = metadata.get(b"org.apache.spark.version", b"")
    return any(mark in metadata for mark in _MARKS) or version.startswith(_UNMARKED_VERSIONS)


def legacy_column(stream: IO[bytes], columns: Collection[str]) -> str | None:
    """Name the first of these columns in which the Parquet file has a value that only Spark reads correctly, if any."""
    file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    if not is_legacy(file.metadata.metadata or {}):
        return None
    wanted = {name.lower() for name in columns}
    for column in file.schema_arrow:
        if column.name.lower() in wanted and _holds_times(column.type):
            batches = file.iter_batches(columns=[column.name], use_threads=False)
            if any(has_old_value(batch.column(0)) for batch in batches):
                return str(column.name)
    return None


def _holds_times(kind: Any) -> bool:
    members = (kind.field(n).type for n in range(kind.num_fields))
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind) or any(map(_holds_times, members))


def has_old_value(values: Any) -> bool:
    """Whether an Arrow array has, at any depth, a date or a time on which the calendars may differ."""
    kind = values.type
    if pa.types.is_struct(kind):
        return any(map(has_old_value, values.flatten()))
    if pa.types.is_nested(kind):
        return has_old_value(values.values)
    if pa.types.is_date(kind):
        return bool(pc.any(pc.less(values, FIRST_SAFE_DATE)).as_py())
    if pa.types.is_timestamp(kind):
        return bool(pc.any(pc.less(values, pa.scalar(FIRST_SAFE_TIME, kind))).as_py())
    return False
