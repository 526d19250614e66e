"""Any landed file as columns of text."""

import zlib
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing import csv_file, json_file, parquet_file, xlsx_file
from medallion_resources.landing.names import identities, is_unnamed
from medallion_resources.landing.records import Records
from medallion_resources.landing.source import Source
from medallion_resources.storage import Place

_READERS = {"csv": csv_file.read, "json": json_file.read, "parquet": parquet_file.read, "xlsx": xlsx_file.read}


def read_file(place: Place, source: Source) -> Iterator[Records]:
    """Headers come as `identities`. A column with neither a header nor a value is left out."""
    try:
        with place.open() as stream:
            for records in _READERS[source.format](stream, place.name, source):
                headers = identities(records.headers)
                kinds = dict(zip(headers, records.kinds, strict=False))
                columns = {
                    header: _without(column, source.null_values)
                    for header, column in zip(headers, records.columns, strict=True)
                    if not (is_unnamed(header) and pc.all(pc.utf8_is_space(column), min_count=0).as_py())
                }
                yield replace(
                    records, headers=list(columns), columns=list(columns.values()), kinds=list(map(kinds.get, columns))
                )
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise UnreadableFile(f"it cannot be read as {source.format}: {str(error).rstrip('.')}") from error


def _without(column: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(words)), None, column) if words else column
