"""Reading the corrected text of one record, as its file would have been read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import assign, for_message
from medallion_resources.sources.file_settings import WORKBOOKS, FileSettings
from medallion_resources.sources.files.listing import landed_at
from medallion_resources.sources.files.reading import read_file
from medallion_resources.sources.spark_rules import RECORD_TEXT
from medallion_resources.storage.location import Location

_DELIMITERS = (",", ";", "\t", "|")


def read_record(
    text: str,
    layout: Sequence[str],
    folder_columns: tuple[tuple[str, str | None], ...],
    source: FileSettings,
    known: Mapping[str, str],
    scratch: Location,
) -> dict[str, str | None]:
    """Return the record's value for each column. Raise `UnreadableFile`, with the reason, if it is still malformed.

    `layout` are the headers of the record's file, and `known` has the table's column for each header. The text is
    written to `scratch`, and read from there as a file of one record.
    """
    scratch.write(f"{text}\n".encode())
    file = replace(landed_at(scratch), folder_columns=folder_columns)
    reasons, readings = [], []
    for each in _ways_to_read(text, source, layout):
        try:
            chunks = list(read_file(file, each, known.values()))
        except UnreadableFile as error:
            reasons.append(str(error))
            continue
        reasons += [record.reason for records in chunks for record in records.malformed]
        if sum(records.count for records in chunks) == 1:
            readings += [records for records in chunks if len(records.numbers)]
    if not readings:
        raise UnreadableFile(reasons[0] if reasons else "it is not one record")
    columns, new = assign(known, readings[0].headers)
    if new:
        raise UnreadableFile(f"the table has no column for {for_message(next(iter(new)))!r}")
    return {name: values[0].as_py() for name, values in zip(columns.values(), readings[0].columns, strict=True)}


def _ways_to_read(text: str, source: FileSettings, layout: Sequence[str]) -> list[FileSettings]:
    """Return the settings to try on the text, the most likely first.

    The file's delimiter is not stored, so the usual ones are tried, beginning with the most frequent in the text.
    """
    if source.spark and source.format in ("csv", "json"):
        names = tuple(name for name in layout if name not in (source.spark.corrupt_column, RECORD_TEXT))
        rules = replace(source.spark, schema=names, keeps_malformed=False, corrupt_column=None, keeps_text=False)
        return [replace(source, encoding="utf-8", header=False, skip_rows=None, spark=rules)]
    plain = FileSettings(source.path, source.base, "json", null_values=source.null_values)
    if source.format == "json":
        return [replace(plain, header=source.header if isinstance(source.header, tuple) else True)]
    plain = replace(plain, format="csv", header=tuple(layout), skip_rows=0, skip_footer=0)
    if source.format in WORKBOOKS:  # Its cells are joined by tabs.
        return [replace(plain, delimiter=each) for each in ("\t", ",")]
    delimiters = [source.delimiter] if source.delimiter else sorted(_DELIMITERS, key=text.count, reverse=True)
    plain = replace(plain, quote=source.quote, escape=source.escape, short_rows=source.short_rows)
    return [replace(plain, delimiter=each) for each in delimiters]
