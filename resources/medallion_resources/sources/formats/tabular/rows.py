"""A row of a CSV file or a sheet: what it looks like, and whether it fits a header."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from medallion_resources.sources.column_names import clean_name

_NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£¥]? ?-?[.,]?\d[\d.,:/\sTZ+%)-]*(?:[$€£¥]|kr\.?)?")
_FORMS = {"year": r"(19|20)\d\d", "date": r"\d+[-/]\d+|\d+([-/.])\d+\1\d+.*", "share": r"[\d.,]+ ?%"}


@dataclass(frozen=True)
class Row:
    """A row that is not blank. `number` counts from 1, as `skip_rows` does.

    `is_prose` says that a space follows each separator, as in a sentence with commas.
    """

    number: int
    cells: Sequence[str]
    is_prose: bool = False

    @cached_property
    def values(self) -> list[str]:
        """The cells that are not blank, trimmed."""
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def words(self) -> list[str]:
        return " ".join(self.values).split()

    @cached_property
    def numeric(self) -> set[int]:
        """The positions of the cells that hold a number or a date."""
        return {position for position, cell in enumerate(self.cells) if is_number(cell)}

    @property
    def is_remark(self) -> bool:
        """Whether it reads as a line about the file: a lone text, a comment, or a label such as `Account:`."""
        first = self.values[0]
        if len(self.values) == 1:
            return not self.numeric
        return first.endswith(":") or (first.startswith("#") and " " in first)

    def could_be_header_of(self, below: "Row | None") -> bool:
        """Whether this row could be the header of the row `below`, going by the numbers that it has.

        The first cell must not be a number. The others may count up (1, 2, 3), or be years, dates or percentages if the
        cells below them are not.
        """
        if 0 in self.numeric:
            return False
        numbers = [self.cells[position].strip() for position in sorted(self.numeric)]
        if len(numbers) > 2 and numbers[0].isdecimal():
            start = int(numbers[0])
            if numbers == [str(n) for n in range(start, start + len(numbers))]:
                return True
        return all(self.form(n) is not None and (below is None or below.form(n) != self.form(n)) for n in self.numeric)

    def form(self, position: int) -> str | None:
        """Return "year", "date" or "share" (a percentage) if the cell looks like one, and otherwise None."""
        cell = self.cells[position].strip() if position < len(self.cells) else ""
        return next((form for form, pattern in _FORMS.items() if re.fullmatch(pattern, cell)), None)

    def matches(self, columns: Collection[str]) -> bool:
        """Whether most of its values are the names of these columns."""
        if not columns:
            return False
        known = sum(clean_name(value) in columns for value in self.values)
        return 2 * known > len(self.values) and known >= min(2, len(columns))


def is_number(cell: str) -> bool:
    """Whether the cell holds a number, or a date or time in digits."""
    return len(cell) < 50 and _NUMBER_OR_DATE.fullmatch(cell.strip()) is not None


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that has a value."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def width_problem(cells: Sequence[str], width: int, least: int) -> str | None:
    """Return why a row has too few or too many cells for its header, or None if it fits.

    The row needs at least `least` cells, and any beyond the header's `width` must be blank.
    """
    if len(cells) < least:
        return f"too few fields: {len(cells)}, and the header has {least}"
    if len(cells) > width and not is_blank(cells[width:]):
        return f"too many fields: {filled_width(cells)}, and the header has {width}"
    return None
