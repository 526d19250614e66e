"""Writing the lines of a sheet as a workbook or as CSV, such that a spreadsheet program keeps every value as text."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from medallion_assets.service.sheets.columns import COMMENT, DECISION, DECISIONS, WORKSHEET, with_inner_apostrophes
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.protocol.row_ids import ROW_ID

# What a spreadsheet leaves as it is in a CSV file: a short whole number, or text that starts with a letter. Not so the
# words for true and false, or a month with a number.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PLAIN = re.compile(rf"(0|[1-9]\d{{0,10}})\Z|(?!(true|false)\Z|{_MONTH}\.?[-/ ]?\d[-/,\d ]*\Z)[^\W\d]", re.IGNORECASE)

# Excel's limits. One of its rows is the header.
MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_LONGEST_CELL = 32_767

# In characters. A header also needs room for the button of its filter.
_WIDEST_COLUMN, _COMMENT_WIDTH, _FILTER_BUTTON = 50, 30, 4
_STYLES: dict[str, dict[str, Any]] = {
    "header": {"bold": True, "bg_color": "#EEF0F3", "bottom": 1},
    "editable": {},
    "bad": {"bold": True, "bg_color": "#FFE1DE", "font_color": "#9C1C12"},
    "read_only": {"font_color": "#5F6670"},
}


@dataclass(frozen=True)
class Line:
    """One held row as a sheet has it: its `cells` by their headers, and the headers of those that stand out."""

    cells: Mapping[str, str | None]
    bad: Collection[str]
    editable: Collection[str]

    def style_of(self, header: str) -> str:
        if header in self.bad:
            return "bad"
        return "editable" if header in self.editable else "read_only"


def as_workbook(headers: Sequence[str], lines: Sequence[Line]) -> bytes:
    """The content of an .xlsx file. Every column is formatted as text, so that what is typed into it stays text too."""
    import xlsxwriter

    if len(headers) > _MOST_COLUMNS:
        raise DefinitionError(f"A workbook has room for {_MOST_COLUMNS:,} columns, and this needs {len(headers):,}.")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet(WORKSHEET)
        styles = {name: book.add_format({"num_format": "@", **style}) for name, style in _STYLES.items()}
        for column, header in enumerate(headers):
            sheet.set_column(column, column, _width(header, lines), styles["editable"])
            sheet.write_string(0, column, header, styles["header"])
            for row, line in enumerate(lines, 1):
                if value := line.cells.get(header):
                    _write_text(sheet, row, column, value, styles[line.style_of(header)])
                elif header in line.bad:
                    sheet.write_blank(row, column, None, styles["bad"])
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(lines), len(headers) - 1)
        decision = headers.index(DECISION)
        choices = {
            "validate": "list",
            "source": list(DECISIONS),
            "error_message": "Choose fix or dismiss, or leave the cell empty.",
        }
        sheet.data_validation(1, decision, max(len(lines), 1), decision, choices)
    return content.getvalue()


def as_csv(headers: Sequence[str], lines: Sequence[Line]) -> bytes:
    """The content of a .csv file.

    An apostrophe goes before each value that a spreadsheet could take for a formula, a date or another number. One
    also goes before each row's id, and tells the reader that the sheet has such apostrophes.
    """
    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(map(kept_as_text, headers))
    for line in lines:
        writer.writerow(
            f"'{line.cells[ROW_ID]}" if each == ROW_ID else kept_as_text(line.cells.get(each)) for each in headers
        )
    return content.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for another encoding.


def kept_as_text(value: str | None) -> str:
    """A text for a CSV file, with an apostrophe before it if a spreadsheet could take it for anything but text."""
    if not value:
        return ""
    value = with_inner_apostrophes(value)
    return value if _PLAIN.match(value) else f"'{value}"


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """XlsxWriter takes a text of the form `<r>…</r>` for XML of its own. Written in pieces, such a text is escaped."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def _width(header: str, lines: Sequence[Line]) -> int:
    """The width of a workbook's column. Raises `DefinitionError` if one of its values does not fit into a cell."""
    longest = max((len(line.cells.get(header) or "") for line in lines), default=0)
    if longest > _LONGEST_CELL:
        raise DefinitionError(
            f"{header} has a value of {longest:,} characters, and a workbook's cell takes {_LONGEST_CELL:,}. "
            "Take the rows as a .csv file."
        )
    if header == COMMENT:
        return _COMMENT_WIDTH
    return min(max(longest + 2, len(header) + _FILTER_BUTTON), _WIDEST_COLUMN)
