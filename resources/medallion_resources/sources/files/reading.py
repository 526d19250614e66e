"""Reading a landed file of any format as columns of text."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources import archives
from medallion_resources.sources.column_names import clean_name, is_unnamed, unique_headers
from medallion_resources.sources.file_settings import WORKBOOKS, FileSettings
from medallion_resources.sources.files.listing import LandedFile
from medallion_resources.sources.formats import avro_file, json_file, lines_file, orc_file, parquet_file
from medallion_resources.sources.formats.records import Records
from medallion_resources.sources.formats.tabular import csv_file, sheet_file

_READERS = {
    "csv": csv_file.read,
    "json": json_file.read,
    "parquet": parquet_file.read,
    "avro": avro_file.read,
    "orc": orc_file.read,
    "text": lines_file.read,
}
_READERS |= dict.fromkeys(WORKBOOKS, sheet_file.read)


def read_file(file: LandedFile, source: FileSettings, columns: Collection[str] = ()) -> Iterator[Records]:
    """Yield the file's records in chunks, with a column added for each `name=value` folder in its path.

    `columns` are the table's, which help to find the header. The headers that are yielded are `unique_headers`. A
    column with neither a header nor a value is left out.
    """
    try:
        with _open(file, source) as stream:
            for records in _READERS[source.format](stream, source, columns):
                headers = unique_headers(records.headers)
                kinds = dict(zip(headers, records.kinds, strict=False))
                named = {
                    header: _without(column, source.null_values)
                    for header, column in zip(headers, records.columns, strict=True)
                    if not (is_unnamed(header) and pc.all(pc.utf8_is_space(column), min_count=0).as_py())
                }
                for name, value in file.folder_columns:
                    if named and clean_name(name) not in map(clean_name, named):
                        named[name] = pa.repeat(pa.scalar(value, pa.string()), len(records.numbers))
                yield replace(
                    records,
                    headers=list(named),
                    columns=list(named.values()),
                    kinds=list(map(kinds.get, named)),
                    layout=records.headers,
                )
    except archives.READ_ERRORS as error:
        raise UnreadableFile(unreadable(source, error)) from error


def unreadable(source: FileSettings, error: Exception) -> str:
    """The reason for holding back a file whose reader has raised this error."""
    return f"it cannot be read as {source.format}: {str(error).rstrip('.')}"


def has_records(file: LandedFile, source: FileSettings) -> bool:
    """Whether the file has a record. False also if it cannot be read, so that loading it gets to say why."""
    try:
        return any(records.count for records in read_file(file, source))
    except UnreadableFile:
        return False


def _open(file: LandedFile, source: FileSettings) -> IO[bytes]:
    if source.is_text:
        return archives.unpacked(file.key, file.open()) if archives.is_packed(file.key) else file.open()
    if file.member is None:
        return file.open()
    # These formats are read out of order, and a member of an archive can only be read from its start.
    with file.open() as member:
        return archives.copied_out(member)


def _without(column: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """Return the column with NULL in place of each of these words, which are the source's `null_values`."""
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(words)), None, column) if words else column
