"""What a sheet that has come back asks for: a fix for each row that was edited, and the dismissals.

A mistake in the sheet refuses all of it, with an error that names the cell. A row that has been decided or released
since the sheet was made is left as it is, with a note. So a sheet never overrules a decision that its author has not
seen, and nothing happens when the same sheet comes twice.
"""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from medallion_assets.catalog.decisions import Decision, Decisions, Values
from medallion_assets.corrections.picked import Picked, RowChoice
from medallion_assets.model.node import Node
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.browsing.results import Row
from medallion_assets.service.sheets.columns import (
    COMMENT,
    DECISION,
    DECISIONS,
    EXPORTED_AT,
    LAST_DECIDED_AT,
    OWN_COLUMNS,
    TABLE,
    header_of,
)
from medallion_assets.service.sheets.export import held_rows
from medallion_assets.service.sheets.reading import Sheet, SheetFile, read_sheet
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.masking import MASK
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.sources.source_ids import is_source_id

NO_CHOICES = "the sheet fixes or dismisses no row that is still to be decided"

# The shape of a row's id, in this release and in earlier ones.
_ROW_ID_SHAPE = re.compile(r"([0-9a-f]{20}|\d+-\d+)-\d+(-[0-9a-f]+)?")
_MOST_LISTED_ROWS = 10
_DONE = {"fix": "fixed", "dismiss": "dismissed", "undo_fix": "changed back", "undo_dismiss": "put back"}


@dataclass(frozen=True)
class ReturnedSheet:
    """The `choices` that a sheet makes, by row id, and `notes` on the parts of the sheet that have no effect."""

    choices: Mapping[str, RowChoice]
    notes: Sequence[str]

    @property
    def picked(self) -> Picked:
        return Picked(list(self.choices), choices=self.choices)


def read_returned(lake: Lake, node: Node, file: SheetFile, browser: Browser) -> ReturnedSheet:
    """Compare a sheet with the table's held rows. Raises `DefinitionError` if the sheet cannot be used.

    The rows are taken as the `browser` shows them. So whatever is typed over a masked value is an edit, and the answer
    does not tell whether it was a right guess.
    """
    sheet = read_sheet(file)
    numbers = _line_numbers(sheet, node)
    rows = held_rows(browser, node, list(numbers))
    last_decisions = {each.row_id: each for each in Decisions.about_rows(lake, node, list(numbers)).history}
    if numbers and not rows and not last_decisions:
        _require_present_ids(sheet, numbers)
    notes = _notes_on_added_columns(sheet, rows.values()) if rows else []

    choices = {}
    left_out: dict[str, list[int]] = defaultdict(list)  # The numbers of lines, by what there is to say about them.
    for row_id, number in numbers.items():
        decision = last_decisions.get(row_id)
        if decision and _is_later_than_sheet(decision, sheet, number):
            left_out[_decided_meanwhile(decision)].append(number)
        elif row_id not in rows:
            left_out["Skipped, because they are not held in this quarantine"].append(number)
        elif choice := _choice(sheet, number, rows[row_id]):
            choices[row_id] = choice
        elif _text(sheet, number, COMMENT):
            left_out["Comments that are not kept, because their rows are neither fixed nor dismissed"].append(number)
    notes += [f"{words}: {_listed(lines)} of {sheet.name}." for words, lines in left_out.items()]
    return ReturnedSheet(choices, notes)


def _line_numbers(sheet: Sheet, node: Node) -> dict[str, int]:
    """The number of each line by its row id. Refuses a line that is not about exactly one row of this table."""
    numbers: dict[str, int] = {}
    for number in sheet.lines:
        row_id, table = _text(sheet, number, ROW_ID), _text(sheet, number, TABLE)
        if not _ROW_ID_SHAPE.fullmatch(row_id):
            raise sheet.error(number, ROW_ID, "this is not the id of a row. Rows cannot be added to a sheet.")
        if table and table != node.name:
            problem = f"this row is from the table {table}, not from {node.name}. Give the sheet to that table."
            raise sheet.error(number, TABLE, problem)
        if row_id in numbers:
            problem = f"the sheet has this row twice, also as row {numbers[row_id]}. Keep one of the two."
            raise sheet.error(number, ROW_ID, problem)
        numbers[row_id] = number
    return numbers


def _require_present_ids(sheet: Sheet, row_ids: Collection[str]) -> None:
    """Refuse a sheet whose ids are all of an earlier release. Call it only if none of them has found its row."""
    if not any(is_source_id(each) or each.startswith("0-") for each in row_ids):
        raise DefinitionError(
            f"{sheet.name} has row ids of an earlier release, and no held row has them. The rows got new ids if the "
            "table has had a full refresh since. Export a new sheet, and copy the corrections into it."
        )


def _notes_on_added_columns(sheet: Sheet, rows: Collection[Row]) -> list[str]:
    """A column that somebody has added is ignored. It is refused if it may be a missing column, renamed."""
    cells = {header_of(cell.column): cell for row in rows for cell in row.cells}
    added = [header for header in sheet.headers if header not in cells and header not in OWN_COLUMNS]
    added = [header for header in added if any(line[header] for line in sheet.lines.values())]
    expected = [header for header, cell in cells.items() if cell.can_be_fixed]
    if TABLE in sheet.headers:  # A sheet of an earlier release never had these two.
        expected += [DECISION, COMMENT]
    missing = [header for header in expected if header not in sheet.headers]
    if added and missing:
        raise DefinitionError(
            f"{sheet.name} has a column {added[0]!r}, which the rows lack. {nearest(added[0], missing)} "
            "Give the column its header back, or delete it."
        )
    if not added:
        return []
    return [f"Columns of {sheet.name} that are ignored, because the rows lack them: {', '.join(added)}."]


def _is_later_than_sheet(decision: Decision, sheet: Sheet, number: int) -> bool:
    """Whether the decision was made after the sheet. A line without a time was exported before any decision."""
    header = EXPORTED_AT if EXPORTED_AT in sheet.headers else LAST_DECIDED_AT
    if not (known_until := _text(sheet, number, header)):
        return True
    try:
        return decision.decided_at > dt.datetime.fromisoformat(known_until)
    except (ValueError, TypeError):
        raise sheet.error(number, header, "this time has been changed. Put it back as it was.") from None


def _decided_meanwhile(decision: Decision) -> str:
    done = _DONE.get(decision.action, "decided")
    when = f"{decision.decided_at:%Y-%m-%d %H:%M} UTC"
    return f"Skipped, because {decision.decided_by} has {done} them at {when}, after the sheet was made"


def _choice(sheet: Sheet, number: int, row: Row) -> RowChoice | None:
    """What one line asks for, or None if it leaves its row as it is."""
    decision, comment = _text(sheet, number, DECISION).lower(), _text(sheet, number, COMMENT) or None
    if decision and decision not in DECISIONS:
        raise sheet.error(number, DECISION, "write fix or dismiss here, or leave the cell empty.")
    edited = _edited_values(sheet, number, row)
    if decision == "dismiss" and edited:
        edited_cell = sheet.cell(number, header_of(next(iter(edited))))
        problem = f"the row is to be dismissed, but {edited_cell} is edited. Take back one of the two."
        raise sheet.error(number, DECISION, problem)
    if decision == "fix" and not edited:
        problem = "the row is to be fixed, but none of its values is edited. Edit a value, or empty this cell."
        raise sheet.error(number, DECISION, problem)
    if not (decision or edited):
        return None
    return RowChoice(edited, decision == "dismiss", comment, place=f"{sheet.name}, row {number}")


def _edited_values(sheet: Sheet, number: int, row: Row) -> Values:
    """The cells of a line that differ from the row's values. A cell that has just the mask was not edited."""
    line, edited = sheet.lines[number], {}
    for cell in row.cells:
        header = header_of(cell.column)
        if header not in line or _text(sheet, number, header) == MASK or not _differs(line[header], cell.value):
            continue
        if not cell.can_be_fixed:
            raise sheet.error(number, header, "this value cannot be fixed. Put it back as it was.")
        if MASK in (line[header] or "") and (cell.is_masked or MASK not in (cell.value or "")):
            problem = f"{MASK} stands for a masked value. Type the whole value, or leave just {MASK} to keep the row's."
            raise sheet.error(number, header, problem)
        edited[cell.column] = line[header]
    return edited


def _differs(cell: str | None, value: str | None) -> bool:
    """Whether a cell has another value. A sheet cannot tell NULL from blank text, and may normalise line breaks."""
    cell, value = cell or "", value or ""
    if not cell.strip() and not value.strip():
        return False
    return cell.splitlines() != value.splitlines()


def _text(sheet: Sheet, number: int, header: str) -> str:
    """A cell without the spaces around it. It is empty if the sheet lacks the column."""
    return (sheet.lines[number].get(header) or "").strip()


def _listed(numbers: Sequence[int]) -> str:
    """The numbers of lines, such as "rows 2, 5, 9"."""
    listed = ", ".join(map(str, numbers[:_MOST_LISTED_ROWS]))
    more = f" and {len(numbers) - _MOST_LISTED_ROWS:,} more" if len(numbers) > _MOST_LISTED_ROWS else ""
    return f"{'row' if len(numbers) == 1 else 'rows'} {listed}{more}"
