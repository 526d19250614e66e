"""Held rows as a workbook or a CSV file that a supplier can correct, and the corrections in one that has come back."""

import csv
import datetime as dt
import functools
import io
import re
from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.decisions import Decisions, Values
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_assets.corrections.open_quarantine import HeldRow
from medallion_quality.errors import DefinitionError, nearest
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import FILE_PATH, is_unnamed
from medallion_resources.sources.file_settings import Source
from medallion_resources.sources.files.listing import landed_at
from medallion_resources.sources.files.reading import read_file
from medallion_resources.storage.location import Location

# These say which row it is and why it is held. Changes to the last two are ignored.
_LABELS = (ROW_ID, BROKEN_RULES, FILE_PATH)
# It tells a cell that was changed from one that a later fix has left behind.
_EXPORTED_AT = "_exported_at"
# What a spreadsheet leaves as it is in a CSV file: a short whole number, or text that starts with a letter. Not so the
# words for true and false, or a month with a number.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PLAIN = re.compile(rf"(0|[1-9]\d{{0,10}})\Z|(?!(true|false)\Z|{_MONTH}\.?[-/ ]?\d[-/,\d ]*\Z)[^\W\d]", re.IGNORECASE)
_LONGEST_CELL = 32_767
_ID = re.compile(r"\d+-\d+-\d+(-[0-9a-f]+)?")


def write(file: Location, rows: Sequence[HeldRow], decisions: Decisions) -> None:
    if file.exists():
        raise DefinitionError(f"{file.name} exists already, and may have corrections. Remove it, or give another name.")
    now = dt.datetime.now(dt.UTC).isoformat()
    names = list(dict.fromkeys(name for row in rows for name in row.fixable))
    lines: list[list[str | None]] = [[*_LABELS, *names, _EXPORTED_AT]]
    for row in rows:
        values = row.current(decisions)
        lines.append([row.id, row.reasons, row.file, *(values[name] for name in names), now])
    file.write(_workbook(lines) if _is_workbook(file) else _csv(lines))


def read(file: Location, held: Sequence[HeldRow], decisions: Decisions) -> tuple[list[HeldRow], list[str]]:
    """The held rows that the sheet has, each with the `new` values that differ, and notes on its other rows."""
    by_id, rows, not_held = {row.id: row for row in held}, [], 0
    seen: set[str] = set()
    as_of = functools.cache(lambda exported_at: _decisions_until(exported_at, decisions))
    for cells in _lines(file):
        row_id = (cells[ROW_ID] or "").strip()
        if not _ID.fullmatch(row_id):
            raise DefinitionError(f"{file.name} has a row whose {ROW_ID} is {row_id!r}. Rows cannot be added to it.")
        if row_id in seen:
            raise DefinitionError(f"{file.name} has the {ROW_ID} {row_id} twice. Keep one of those rows.")
        seen.add(row_id)
        if (row := by_id.get(row_id)) is None:
            not_held += 1
            continue
        exported, current = row.current(as_of(cells.pop(_EXPORTED_AT, None))), row.current(decisions)
        if odd := next((name for name in cells if name not in _LABELS and name not in current), None):
            raise DefinitionError(f"{file.name} has a column {odd!r}, which the rows lack. {nearest(odd, current)}")
        changed = {name: cell for name, cell in cells.items() if name not in _LABELS and _differs(cell, exported[name])}
        new = {name: cell for name, cell in changed.items() if _differs(cell, current[name])}
        rows.append(replace(row, new=new))
    return rows, [f"Rows of {file.name} that are not held here, and are passed over: {not_held:,}."] if not_held else []


def _decisions_until(exported_at: str | None, decisions: Decisions) -> Decisions:
    if exported_at is None:
        return decisions
    try:
        moment = dt.datetime.fromisoformat(exported_at)
        return Decisions([each for each in decisions.history if each.decided_at <= moment])
    except (ValueError, TypeError):
        raise DefinitionError(f"{_EXPORTED_AT} has been changed to {exported_at!r}. Put it back as it was.") from None


def _is_workbook(file: Location) -> bool:
    ending = file.name.lower().rpartition(".")[2]
    if ending not in ("xlsx", "csv"):
        raise DefinitionError(f"{file.name} has to end in .xlsx or .csv.")
    return ending == "xlsx"


def _workbook(lines: Sequence[Sequence[str | None]]) -> bytes:
    """Every column is formatted as text, so that what is typed into it stays text too."""
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet, text = book.add_worksheet("held"), book.add_format({"num_format": "@"})
        heading = book.add_format({"num_format": "@", "bold": True})
        for column, values in enumerate(zip(*lines, strict=True)):
            longest = max(len(value or "") for value in values)
            if longest > _LONGEST_CELL:
                raise DefinitionError(f"{values[0]} has a value that is too long for a cell. Export to a .csv file.")
            sheet.set_column(column, column, min(longest, 60) + 2, text)
            for number, value in enumerate(values):
                if value:
                    sheet.write_string(number, column, value, text if number else heading)
        sheet.freeze_panes(1, 0)
    return content.getvalue()


def _csv(lines: Sequence[Sequence[str | None]]) -> bytes:
    """An apostrophe goes before each value that a spreadsheet could take for a formula, a date or another number."""

    def guarded(value: str | None) -> str:
        return f"'{value}" if value and not _PLAIN.match(value) else value or ""

    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(map(guarded, lines[0]))
    writer.writerows([line[0], *map(guarded, line[1:])] for line in lines[1:])
    return content.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for another encoding.


def _lines(file: Location) -> list[Values]:
    is_workbook = _is_workbook(file)
    if not file.info().is_file:
        raise DefinitionError(f"There is no file {file}.")

    def unguarded(cell: str | None) -> str | None:
        return (cell if is_workbook or cell is None else cell.removeprefix("'")) or None

    lines: list[Values] = []
    try:
        for records in read_file(landed_at(file), Source(str(file), "", "xlsx" if is_workbook else "csv", skip_rows=0)):
            if records.malformed:
                raise UnreadableFile(f"its row {records.malformed[0].number} has {records.malformed[0].reason}")
            if ROW_ID not in records.headers or any(map(is_unnamed, records.headers)):
                raise UnreadableFile(f"its first row has to name each column, and {ROW_ID} among them, as exported")
            names = [unguarded(header) or "" for header in records.headers]
            columns = [map(unguarded, column.to_pylist()) for column in records.columns]
            lines += [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]
    except UnreadableFile as error:
        reason = "it is not UTF-8. Save it as CSV UTF-8, or as .xlsx" if "encoding=" in str(error) else error
        raise DefinitionError(f"{file.name} cannot be used: {reason}.") from None
    return lines


def _differs(cell: str | None, value: str | None) -> bool:
    """A sheet cannot tell NULL from blank text, and may respell a line break."""
    return (cell or "").splitlines() != (value or "").splitlines() and bool(
        (cell or "").strip() or (value or "").strip()
    )
