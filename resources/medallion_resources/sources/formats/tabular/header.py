"""Finding the header among the first rows of a CSV file or a sheet.

The header is the first row that is not blank. A later row is taken only if it has the table's column names, or stands
under a plain title. Any other sign that the first row is not the header makes the header *unclear*: the file is then
held back, with advice on what to set.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from medallion_resources.errors import UnclearHeader
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import limit_columns
from medallion_resources.sources.formats.tabular.rows import Row, filled_width

SAMPLE_ROWS = 200
_MOST_TITLES = 5
_MOST_PREAMBLE_ROWS = 30
_NO_HEADER = "its first row looks like a record. If it has no header, set header= to the columns' names"


@dataclass(frozen=True)
class Header:
    """The header: the row at `position` among a file's first `rows`. If it is not certain, `why_unclear` says why."""

    rows: Sequence[Row]
    position: int = 0
    why_unclear: str | None = None

    @property
    def row(self) -> Row:
        return self.rows[self.position]

    @property
    def notes(self) -> list[str]:
        titles = " / ".join(" ".join(row.values) for row in self.rows[: self.position])
        return [f"skipped the title {titles[:200]!r}"] if titles else []

    def names(self, source: FileSettings) -> list[str]:
        """Return the file's headers: this row's cells, the names in `header=`, or else `c0`, `c1` and so on."""
        limit_columns(len(self.row.cells))
        if source.header is True:
            return list(self.row.cells)
        return list(source.header or (f"c{n}" for n in range(len(self.row.cells))))


def find_header(rows: Iterator[Row], source: FileSettings, columns: Collection[str]) -> Header | None:
    """Return the header, or None if there are no rows. `columns` are those that the table has.

    The rows from the header on that this takes from the iterator are in `Header.rows`, so that the caller can still
    load them.
    """
    first_of_all = next(rows, None)
    rows = itertools.chain([first_of_all] if first_of_all else [], rows)
    rows = (row for row in rows if row.number > (source.skip_rows or 0))
    sample = list(itertools.islice(rows, 2))
    if not sample:
        if first_of_all and source.header is True:
            raise UnclearHeader(
                f"skip_rows={source.skip_rows} skips every row of the file. "
                "Set it to the number of rows above the header"
            )
        return None
    if source.header is not True or sample[0].matches(columns):
        return Header(sample)
    if source.skip_rows is None:
        sample += itertools.islice(rows, SAMPLE_ROWS)
        if later := _by_columns(sample, columns) or _under_title(sample) or _unclear_by_later_row(sample):
            return later
    first = sample[0]
    if len(first.numeric) == len(first.values):
        return Header(sample, 0, f"{_NO_HEADER}. If those numbers are the names, set skip_rows={first.number} as well")
    if source.skip_rows is None and not first.could_be_header_of(sample[1] if sample[1:] else None):
        return Header(sample, 0, f"{_NO_HEADER}. Otherwise set skip_rows= to the number of rows above the header")
    return Header(sample)


def _by_columns(rows: Sequence[Row], columns: Collection[str]) -> Header | None:
    """Return the row that has the table's column names, if any. It is unclear if a row above could be a record."""
    for position, row in enumerate(rows):
        if row.matches(columns):
            set_apart = position < _MOST_PREAMBLE_ROWS and row.number > rows[position - 1].number + 1
            if any(_could_be_record(above, row, set_apart) for above in rows[:position]):
                return _unclear_header(rows, position)
            return Header(rows, position)
    return None


def _could_be_record(row: Row, header: Row, set_apart: bool) -> bool:
    """Whether a row above the header may be a record. One of another width may, unless a blank row sets it apart."""
    fits = filled_width(row.cells) <= filled_width(header.cells) <= len(row.cells)
    if len(header.values) == 1:
        return fits
    is_sentence = row.is_prose and not header.is_prose and not row.numeric and len(row.words) > len(row.values)
    return not (row.is_remark or is_sentence or (set_apart and not fits))


def _under_title(rows: Sequence[Row]) -> Header | None:
    """Return the first row of several cells, if only titles stand above it. Return None if there is no such title.

    Rows of one cell may also be the records of a file with one column, so the result is unclear unless they plainly
    are titles.
    """
    for position, (row, below) in enumerate(itertools.zip_longest(rows, rows[1:])):
        is_sentence = row.is_prose and below is not None and len(below.cells) == 1
        if len(row.values) > 1 and not (position and row.is_remark) and not is_sentence:
            break
        if position and row.numeric and len(row.values) == 1:
            return None
    else:
        return None
    titles = rows[:position]
    if not titles or filled_width(titles[0].cells) >= filled_width(row.cells):
        return None
    first = titles[0]
    stands_apart = row.number > titles[-1].number + 1 or len(first.cells) > 2
    is_no_name = (len(first.words) > 2 or any(map(str.isdigit, first.words))) and not row.is_prose
    heads_numbers = below is not None and bool(below.numeric - row.numeric)
    few = len(titles) <= _MOST_TITLES and all(len(title.values) == 1 for title in titles)
    if few and row.could_be_header_of(below) and (stands_apart or is_no_name or heads_numbers):
        return (
            Header(rows, position)
            if _unclear_by_later_row(rows[position:]) is None
            else _unclear_header(rows, position)
        )
    return _unclear_header(rows, position)


def _unclear_by_later_row(rows: Sequence[Row]) -> Header | None:
    """Return an unclear header if a later row suggests that the first is not the header, and otherwise None.

    The first row may be part of a preamble, the upper of two header rows, or too short for the records.
    """
    first = rows[0]
    if len(rows) > 1 and all(filled_width(row.cells) > len(first.cells) for row in rows[1:3]):
        why_unclear = (
            f"its records have more fields than row {first.number} has names. Set header= to all the columns' names, "
            f"with skip_rows={first.number}; or set skip_rows= to the number of rows above the header"
        )
        return Header(rows, 0, why_unclear)
    numeric = set(first.numeric)
    only_remarks = len(first.cells) > 1 and first.is_remark and bool(first.cells[0].strip())
    for position, (row, below) in enumerate(itertools.zip_longest(rows[1:], rows[2:]), 1):
        numeric |= row.numeric
        is_lone_name = len(first.cells) == len(row.cells) == 1
        if not row.numeric and (is_lone_name or not row.is_remark):
            # The columns in which this row has a word, and the row below has the column's first number.
            headed = [n for n in (below.numeric - numeric if below else ()) if _is_word(row, n)]
            after_gap = row.number > rows[position - 1].number + 1
            widens = below is not None and min(len(row.values), len(below.cells)) > filled_width(first.cells)
            only_first_is_prose = first.is_prose and not row.is_prose
            after_prose = position == 1 and only_first_is_prose and any(map(str.isdigit, first.words))
            unlike_first = len(row.cells) != len(first.cells) or only_first_is_prose
            # Two header rows show by their empty cells: an upper row of group names has some between the names, and a
            # lower row of units has one in the first column.
            has_gaps = not all(cell.strip() for cell in (row.cells[0], *first.cells[1 : filled_width(first.cells)]))
            second_header = position == 1 and ((headed and unlike_first) or (len(headed) > 1 and has_gaps))
            if only_remarks or widens or after_prose or second_header or (headed and after_gap):
                return _unclear_header(rows, position)
        only_remarks &= row.is_remark
    return None


def _is_word(row: Row, position: int) -> bool:
    """Whether the cell could name a column, or its unit, and is not just a way to say that a value is missing."""
    cell = row.cells[position].strip().lower() if position < len(row.cells) else ""
    return any(map(str.isalpha, cell)) and cell.strip("#<>\\") not in ("n", "na", "n/a", "nan", "nat", "null", "none")


def _unclear_header(rows: Sequence[Row], position: int) -> Header:
    """Return an unclear header, with advice on choosing between the first row and the row at `position`."""
    first, later = rows[0].number, rows[position].number
    why_unclear = (
        f"it is unclear whether the header is row {first} or row {later}. Set skip_rows={later - 1} if it is row "
        f"{later}, or skip_rows={first - 1} if it is row {first}. If both are, set header= to the columns' names, "
        f"with skip_rows={later}"
    )
    return Header(rows, position, why_unclear)
