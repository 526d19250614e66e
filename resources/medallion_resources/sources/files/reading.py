"""Reading a landed file of any format as columns of text."""

import contextlib
import itertools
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
from medallion_resources.sources.formats import json_file, lines_file
from medallion_resources.sources.formats.records import BLOCK_CHARACTERS, Records, empty_as_null
from medallion_resources.sources.formats.spark import csv_file as spark_csv
from medallion_resources.sources.formats.spark import json_file as spark_json
from medallion_resources.sources.formats.spark import text_file as spark_text
from medallion_resources.sources.formats.tabular import csv_file, sheet_file
from medallion_resources.sources.formats.text import UNDECODABLE
from medallion_resources.sources.formats.typed import avro_file, orc_file, parquet_file
from medallion_resources.sources.spark_rules import SparkRules

_READERS = {
    "csv": csv_file.read,
    "json": json_file.read,
    "parquet": parquet_file.read,
    "avro": avro_file.read,
    "orc": orc_file.read,
    "text": lines_file.read,
}
_READERS |= dict.fromkeys(WORKBOOKS, sheet_file.read)
# The formats that are split into records in another way under Spark's rules.
_SPARK_READERS = {"csv": spark_csv.read, "json": spark_json.read, "text": spark_text.read}


def read_file(file: LandedFile, source: FileSettings, columns: Collection[str] = ()) -> Iterator[Records]:
    """Yield the file's records in chunks, with a column added for each `name=value` folder in its path.

    `columns` are the table's, which help to find the header. The headers that are yielded are `unique_headers`. A
    column with neither a header nor a value is left out.
    """
    try:
        with _open(file, source) as stream:
            if source.spark and source.format in _SPARK_READERS:
                chunks = _read_as_spark(stream, file, source, source.spark)
            else:
                chunks = _READERS[source.format](stream, source, columns)
            for records in chunks:
                headers = unique_headers(records.headers)
                kinds = dict(zip(headers, records.kinds, strict=False))
                named = {
                    header: _with_nulls(column, source)
                    for header, column in zip(headers, records.columns, strict=True)
                    if not (is_unnamed(header) and pc.all(pc.utf8_is_space(column), min_count=0).as_py())
                }
                for name, value in file.folder_columns if named or len(records.numbers) else ():
                    # If the file has such a column itself, Spark takes the folder's value, and we take the file's.
                    own = next((header for header in named if clean_name(header) == clean_name(name)), None)
                    if source.spark or (named and own is None):
                        named[own or name] = pa.repeat(pa.scalar(value, pa.string()), len(records.numbers))
                        kinds.pop(own or name, None)
                yield replace(
                    records,
                    headers=list(named),
                    columns=list(named.values()),
                    kinds=list(map(kinds.get, named)),
                    layout=records.headers,
                )
    except archives.READ_ERRORS as error:
        raise UnreadableFile(unreadable(source, error)) from error


def read_start(file: LandedFile, source: FileSettings, columns: Collection[str]) -> list[Records]:
    """Return the chunks of about the first block of a file.

    That is one chunk, but for JSON, whose blocks are divided at each odd record and whose keys may first show anywhere.
    """
    chunks = read_file(file, source, columns)
    start = list(itertools.islice(chunks, 1))
    size = sum(records.size for records in start)
    with contextlib.suppress(UnreadableFile):  # Loading the file reports a fault that comes later.
        while source.format == "json" and size < BLOCK_CHARACTERS // 2 and (records := next(chunks, None)):
            start.append(records)
            size += records.size
    return start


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


def _read_as_spark(stream: IO[bytes], file: LandedFile, source: FileSettings, rules: SparkRules) -> Iterator[Records]:
    """Read a text file by Spark's rules, and add a flaw for each record with bytes that could not be decoded."""
    not_in_file = {clean_name(name) for name, _ in file.folder_columns}
    schema = [name for name in rules.schema if clean_name(name) not in not_in_file and name != rules.corrupt_column]
    undecodable = f"it has bytes that are not {source.encoding} text; set encoding to the one it was saved in"
    for records in _SPARK_READERS[source.format](stream, source, rules, schema):
        flaws = dict(records.flaws)
        for column in records.columns:
            # Arrow finds a regular expression several times faster than a substring.
            numbers = records.numbers.filter(pc.match_substring_regex(column, UNDECODABLE))
            flaws |= dict.fromkeys(numbers.to_pylist(), undecodable)
        yield replace(records, flaws=flaws)


def _with_nulls(column: pa.Array, source: FileSettings) -> pa.Array:
    """Return the column with NULL for each of the `null_values`. By our own rules, an empty text is NULL too."""
    if source.null_values:
        column = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(source.null_values)), None, column)
    return column if source.spark else empty_as_null(column)
