"""Exporting quarantined rows to a sheet (.xlsx or .csv) that a supplier can correct, and reading it back.

A sheet has one line for each row: its id, the rules that it broke, its file, its values, and the time of the export.
"""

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
from medallion_quality.masking import MASK, Mask
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.errors import UnreadableFile, WrongEncoding
from medallion_resources.sources.column_names import FILE_PATH, is_unnamed
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import landed_at
from medallion_resources.sources.files.reading import read_file
from medallion_resources.sources.source_ids import is_source_id
from medallion_resources.storage.location import Location

# These say which row it is and why it is held. Changes to the last two are ignored.
_LABELS = (ROW_ID, BROKEN_RULES, FILE_PATH)
# A row may be fixed while its sheet is out. The time of the export tells which values the sheet started with, so
# that a cell which the supplier left alone does not undo that fix.
_EXPORTED_AT = "_exported_at"
# What a spreadsheet leaves as it is in a CSV file: a short whole number, or text that starts with a letter. Not so the
# words for true and false, or a month with a number.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PLAIN = re.compile(rf"(0|[1-9]\d{{0,10}})\Z|(?!(true|false)\Z|{_MONTH}\.?[-/ ]?\d[-/,\d ]*\Z)[^\W\d]", re.IGNORECASE)
_LONGEST_CELL = 32_767
_ID = re.compile(r"([0-9a-f]{20}|\d+-\d+)-\d+(-[0-9a-f]+)?")


def write(file: Location, rows: Sequence[HeldRow], decisions: Decisions, mask: Mask) -> None:
    """Write the rows to a new sheet, with the values that earlier fixes have given them."""
    if file.exists():
        raise DefinitionError(f"{file.name} exists already, and may have corrections. Remove it, or give another name.")
    now = dt.datetime.now(dt.UTC).isoformat()
    names = list(dict.fromkeys(name for row in rows for name in row.fixable_columns))
    lines: list[list[str | None]] = [[*_LABELS, *names, _EXPORTED_AT]]
    for row in rows:
        values = mask.row(row.current(decisions))
        lines.append([row.id, row.reasons, row.file, *(values[name] for name in names), now])
    file.write(_as_workbook(lines) if _is_workbook(file) else _as_csv(lines))


def read(file: Location, held: Sequence[HeldRow], decisions: Decisions) -> tuple[list[HeldRow], list[str]]:
    """Read a corrected sheet. Returns the `held` rows that it has, and a note for the user if it has other rows too.

    A row's `new` values are the cells that were edited in the sheet, and that differ from what the row has now. A cell
    that still has the mask of a sensitive value was not edited.
    """
    by_id = {row.id: row for row in held}
    rows = []
    not_held = 0
    seen: set[str] = set()
    decisions_at = functools.cache(lambda exported_at: _decisions_until(exported_at, decisions))
    for cells in _read_lines(file):
        row_id = (cells[ROW_ID] or "").strip()
        if not _ID.fullmatch(row_id):
            problem = f"{file.name} has a row whose {ROW_ID} is {row_id!r}. Rows cannot be added to it."
            raise DefinitionError(problem, quotes=[repr(row_id)])
        if row_id in seen:
            raise DefinitionError(f"{file.name} has the {ROW_ID} {row_id} twice. Keep one of those rows.")
        seen.add(row_id)
        if (row := by_id.get(row_id)) is None:
            not_held += 1
            continue
        exported = row.current(decisions_at(cells.pop(_EXPORTED_AT, None)))
        current = row.current(decisions)
        if unknown := next((name for name in cells if name not in _LABELS and name not in current), None):
            raise DefinitionError(
                f"{file.name} has a column {unknown!r}, which the rows lack. {nearest(unknown, current)}"
            )
        values = {name: cell for name, cell in cells.items() if name not in _LABELS and (cell or "").strip() != MASK}
        edited = {name: cell for name, cell in values.items() if _differs(cell, exported[name])}
        _require_no_mask(file, row_id, edited, exported)
        new = {name: cell for name, cell in edited.items() if _differs(cell, current[name])}
        rows.append(replace(row, new=new))
    if not_held and not rows and not any(is_source_id(each) or each.startswith("0-") for each in seen):
        raise DefinitionError(
            f"{file.name} has row ids of an earlier release, and no held row has them. The rows got new ids if the "
            "table has had a full refresh since. Export a new sheet, and copy the corrections into it."
        )
    notes = []
    if not_held:
        notes.append(
            f"Rows of {file.name} that were skipped, because they are not held in this quarantine: {not_held:,}."
        )
    return rows, notes


def _require_no_mask(file: Location, row_id: str, edited: Values, exported: Values) -> None:
    """Refuse a cell in which someone has typed beside the mask, as in `***.com`, to keep the rest of the value."""
    for name, cell in edited.items():
        if MASK in (cell or "") and MASK not in (exported[name] or ""):
            raise DefinitionError(
                f"{file.name} has {MASK} in the new {name} of the row {row_id}. That stands for a masked value. "
                f"Type the whole value, or leave just {MASK} to keep the one that the row has."
            )


def _decisions_until(exported_at: str | None, decisions: Decisions) -> Decisions:
    """The decisions that had been made when the sheet was exported, or all if the sheet does not say when that was."""
    if exported_at is None:
        return decisions
    try:
        moment = dt.datetime.fromisoformat(exported_at)
        return Decisions([each for each in decisions.history if each.decided_at <= moment])
    except (ValueError, TypeError):
        problem = f"{_EXPORTED_AT} has been changed to {exported_at!r}. Put it back as it was."
        raise DefinitionError(problem, quotes=[repr(exported_at)]) from None


def _is_workbook(file: Location) -> bool:
    ending = file.name.lower().rpartition(".")[2]
    if ending not in ("xlsx", "csv"):
        raise DefinitionError(f"{file.name} has to end in .xlsx or .csv.")
    return ending == "xlsx"


def _as_workbook(lines: Sequence[Sequence[str | None]]) -> bytes:
    """The content of an .xlsx file. Every column is formatted as text, so that what is typed into it stays text too."""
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


def _as_csv(lines: Sequence[Sequence[str | None]]) -> bytes:
    """The content of a .csv file.

    An apostrophe goes before each value that a spreadsheet could take for a formula, a date or another number.
    """

    def guarded(value: str | None) -> str:
        if not value:
            return ""
        return value if _PLAIN.match(value) else f"'{value}"

    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(map(guarded, lines[0]))
    writer.writerows([line[0], *map(guarded, line[1:])] for line in lines[1:])
    return content.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for another encoding.


def _read_lines(file: Location) -> list[Values]:
    """Each line of a sheet, as its cells by their headers. An empty cell is None."""
    is_workbook = _is_workbook(file)
    if not file.info().is_file:
        raise DefinitionError(f"There is no file {file}.")

    def unguarded(cell: str | None) -> str | None:
        if cell and not is_workbook:
            cell = cell.removeprefix("'")
        return cell or None

    lines: list[Values] = []
    try:
        for records in read_file(
            landed_at(file), FileSettings(str(file), "", "xlsx" if is_workbook else "csv", skip_rows=0)
        ):
            if records.malformed:
                raise UnreadableFile(f"its row {records.malformed[0].number} has {records.malformed[0].reason}")
            if ROW_ID not in records.headers or any(map(is_unnamed, records.headers)):
                raise UnreadableFile(f"its first row has to name each column, and {ROW_ID} among them, as exported")
            names = [unguarded(header) or "" for header in records.headers]
            columns = [map(unguarded, column.to_pylist()) for column in records.columns]
            lines += [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]
    except UnreadableFile as error:
        reason = "it is not UTF-8. Save it as CSV UTF-8, or as .xlsx" if isinstance(error, WrongEncoding) else error
        raise DefinitionError(f"{file.name} cannot be used: {reason}.") from None
    return lines


def _differs(cell: str | None, value: str | None) -> bool:
    """Whether a cell has another value. A sheet cannot tell NULL from blank text, and may normalise line breaks."""
    cell, value = cell or "", value or ""
    if not cell.strip() and not value.strip():
        return False
    return cell.splitlines() != value.splitlines()
