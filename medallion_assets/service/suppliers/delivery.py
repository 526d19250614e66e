"""How to deliver a file to a bronze table: its source's settings as instructions in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.service.suppliers.landing import name_pattern
from medallion_quality.spelling import counted
from medallion_resources.sources.file_settings import WORKBOOKS, FileSettings

_FORMATS = {
    "csv": "CSV: plain text, with a line for each row",
    "json": "JSON: an object for each row, either one on each line or all in one array",
    "text": "Plain text, with a line for each row",
    "parquet": "Parquet",
    "avro": "Avro",
    "orc": "ORC",
    "xlsx": "An Excel workbook (.xlsx)",
    "xls": "An Excel workbook of the older kind (.xls)",
    "ods": "An OpenDocument spreadsheet (.ods)",
}
_SEPARATORS = {",": "A comma", ";": "A semicolon", "\t": "A tab", " ": "A space"}
_CORRECTIONS = {
    "hold": "Give each delivery a new name. A file that is changed after it was loaded is not loaded again",
    "append": "You may add rows at the end of a file that was loaded. Do not change its earlier rows",
    "ignore": "Give each delivery a new name. Changes to a file that was loaded are ignored",
    "reload": "You may replace a file that was loaded. Its rows are then replaced too",
}


@dataclass(frozen=True)
class Instruction:
    """What to do about one `topic`. `literal` is text to copy exactly, which follows the `words`."""

    topic: str
    words: str
    literal: str = ""


def instructions_for(bronze: Node) -> Iterator[Instruction]:
    """The landing folder is not named. Its address is the pipeline's own, and may hold a secret."""
    source, kind = bronze.file_source, bronze.table.kind
    assert source and isinstance(kind, Loaded)
    has_lines_only = source.format == "json" and source.spark and not source.spark.multi_line
    yield Instruction("Format", "JSON: an object on each line" if has_lines_only else _FORMATS[source.format])
    if pattern := name_pattern(source) or (source.spark and source.spark.name_filter):
        yield Instruction("File name", "With any text in place of a star:", pattern)
    if source.is_text:
        yield Instruction("Encoding", source.encoding.upper())
    if source.records:
        yield Instruction("Rows", "In the array at", source.records)
    if source.sheet is not None:
        yield Instruction("Sheet", "", str(source.sheet))
    if source.format == "csv":
        yield from _of_csv(source)
    if source.format in ("csv", *WORKBOOKS):
        yield from _of_header(source)
    if source.null_values:
        yield Instruction("No value", "Leave it empty, or write", " or ".join(source.null_values))
    if isinstance(source.min_rows, int):
        yield Instruction("Size", f"At least {counted(source.min_rows, 'row')}")
    elif source.min_rows:
        yield Instruction("Size", f"At least {source.min_rows:.0%} of the usual number of rows")
    if kind.snapshots:
        yield Instruction("Content", "All rows, every time. A row that is left out counts as deleted")
    yield Instruction("Later files", _CORRECTIONS[source.on_change])


def _of_csv(source: FileSettings) -> Iterator[Instruction]:
    if source.delimiter is None:
        yield Instruction("Between values", "A comma, a semicolon, a tab or |, the same all through the file")
    elif source.delimiter in _SEPARATORS:
        yield Instruction("Between values", _SEPARATORS[source.delimiter])
    else:
        yield Instruction("Between values", "", source.delimiter)
    if quote := source.quote_character:
        breaks = "" if source.spark and not source.spark.multi_line else " or a line break"
        words = f"Put quotes around a value that has the separator{breaks} in it. A quote inside it is written"
        yield Instruction("Quotes", words, (source.escape or quote) + quote)


def _of_header(source: FileSettings) -> Iterator[Instruction]:
    if source.skip_rows:
        yield Instruction("At the top", f"{counted(source.skip_rows, 'row')}, which will be skipped")
    is_by_position = source.spark and source.spark.schema and source.spark.other_header in ("position", "hold")
    if isinstance(source.header, tuple):
        yield Instruction("Header", "None. The columns come in this order:", ", ".join(source.header))
    elif not source.header:
        yield Instruction("Header", "None. The columns come in the same order in every file")
    elif is_by_position:
        yield Instruction("Header", "The first row names the columns, in the order of this page")
    else:
        yield Instruction("Header", "The first row names the columns, in any order")
    if source.comment:
        yield Instruction("Comments", "A line is skipped if it starts with", source.comment)
    if source.skip_footer:
        yield Instruction("At the end", f"{counted(source.skip_footer, 'row')}, which will be skipped")
