"""Reading a Parquet file. Each value becomes text that converts back to its type without loss."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_resources.delta.protocol.files import STREAMING
from medallion_resources.engines.calendars import legacy_column
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import Records, limit_columns
from medallion_resources.sources.formats.typed.arrow_values import as_text, batch_rows


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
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
    for batch in file.iter_batches(batch_size=batch_rows(headers), use_threads=False):
        texts = [as_text(column.cast(kind)) for column, kind in zip(batch.columns, kinds, strict=True)]
        yield Records(headers, texts, pa.arange(number, number + batch.num_rows))
        number += batch.num_rows


def _with_instants(kind: Any, leaves: Iterator[str]) -> Any:
    """Return the Arrow type with each INT96 timestamp in it as UTC, which its writers mean. Arrow gives it no zone.

    `leaves` are the physical types of the file's columns, in the order in which a walk of the nested types meets them.
    This takes as many of them as `kind` has.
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
