"""Parquet, as text that converts back without loss."""

import base64
import datetime as dt
from collections.abc import Collection, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from medallion_resources.calendars import legacy_column
from medallion_resources.delta.files import STREAMING
from medallion_resources.errors import UnreadableFile
from medallion_resources.landing.json_values import Members, Verbatim, dump
from medallion_resources.landing.records import Records, limit_columns
from medallion_resources.landing.source import Source


def read(stream: IO[bytes], source: Source, columns: Collection[str]) -> Iterator[Records]:
    # Older writers' timestamps overflow nanoseconds outside the years 1677 to 2262.
    file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **STREAMING)
    headers = file.schema_arrow.names
    limit_columns(len(headers))
    if old := legacy_column(stream, headers):
        raise UnreadableFile(
            f"its column {old} has dates before 1582 or times before 1900 in Spark's legacy calendar, which would be "
            "read days off. Write it again with Spark 3.1 or later, with the Parquet rebase modes set to CORRECTED."
        )
    leaves = (file.schema.column(n).physical_type for n in range(len(file.schema)))
    kinds = [_with_instants(kind, leaves) for kind in file.schema_arrow.types]
    yield replace(Records.of_rows(headers), kinds=kinds)
    number = 1
    for batch in file.iter_batches(batch_size=max(1000, 1_000_000 // max(1, len(headers))), use_threads=False):
        texts = [_text(column.cast(kind)) for column, kind in zip(batch.columns, kinds, strict=True)]
        texts = [pc.if_else(pc.equal(column, ""), None, column) for column in texts]
        yield Records(headers, texts, pa.arange(number, number + batch.num_rows))
        number += batch.num_rows


def _with_instants(kind: Any, leaves: Iterator[str]) -> Any:
    """The type, with each INT96 in it as an instant: its writers mean UTC, while Arrow gives it no zone.

    `leaves` are the physical types of the file's columns, in the order that a walk of the types meets them.
    """
    if pa.types.is_struct(kind):
        return pa.struct([member.with_type(_with_instants(member.type, leaves)) for member in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_instants(kind.key_type, leaves), _with_instants(kind.item_type, leaves))
    if pa.types.is_nested(kind):
        items = _with_instants(kind.value_type, leaves)
        return kind if items == kind.value_type else pa.list_(items)
    if isinstance(kind, pa.BaseExtensionType):
        _with_instants(kind.storage_type, leaves)
        return kind
    return pa.timestamp("us", "UTC") if next(leaves) == "INT96" else kind


def _text(column: Any) -> Any:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _text(column.dictionary_decode())
    if pa.types.is_timestamp(kind):
        whole = pc.replace_substring(column.cast(pa.timestamp(kind.unit)).cast(pa.string()), " ", "T")
        return pc.replace_substring_regex(whole, r"(\.0+)?$", "Z" if kind.tz else "", max_replacements=1)
    plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date, pa.types.is_time)
    if any(test(kind) for test in plain) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    values = [as_json(value, kind) for value in column.to_pylist()]
    return pa.array([v if v is None or isinstance(v, str) else dump(v) for v in values], pa.string())


def as_json(value: Any, kind: Any) -> object:
    """A value of an Arrow type, ready for `dump`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if pa.types.is_struct(kind):
        return Members((member.name, as_json(value[member.name], member.type)) for member in kind)
    if pa.types.is_map(kind):
        return Members((str(as_json(key, kind.key_type)), as_json(item, kind.item_type)) for key, item in value)
    match value:
        case list():
            return [as_json(item, kind.value_type) for item in value]
        case Decimal():
            return Verbatim(f"{value:f}")
        case bytes():
            return base64.b64encode(value).decode()
        case dt.date() | dt.time():
            return value.isoformat()
    return str(value)
