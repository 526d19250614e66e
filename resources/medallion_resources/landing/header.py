"""Finding the header among the first rows of a CSV file or a sheet, and fitting rows to it."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from medallion_resources.landing.records import limit_columns
from medallion_resources.landing.source import Source

SAMPLE_ROWS = 50
_NUMBER_OR_DATE = re.compile(r"[-+(]?[\d.,:/\sTZ+-]*\d[\d.,:/\sTZ+%)-]*")


@dataclass(frozen=True)
class Header:
    """`position` counts the rows that are not blank. `doubt` says why it cannot be trusted."""

    position: int
    doubt: str | None = None


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that has a value."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def find_header(rows: Sequence[tuple[int, Sequence[str]]], source: Source) -> Header:
    """Choose among numbered rows that are not blank. The first is the header, unless it is plainly a title."""
    if source.skip_rows is not None or source.header is not True or len(rows) < 2:
        return Header(0)
    first = rows[0][1]
    length = Counter(len(cells) for _, cells in rows[1:]).most_common(1)[0][0]
    extents = Counter(extent(cells) for _, cells in rows[1:] if len(cells) == length)
    width = max(extents, key=lambda n: (extents[n] > 1 or len(rows) < 6, n))
    position = next(n for n, (_, cells) in enumerate(rows) if n and extent(cells) >= width)
    number, cells = rows[position]
    after_gap = number > rows[position - 1][0] + 1
    headed = _looks_like_names(cells) and any(_has_number(below) for _, below in rows[position + 1 :])
    doubt = (
        f"it is not plain whether the header is row {rows[0][0]} or row {number}. "
        f"Set skip_rows={number - 1} if the rows above row {number} are a title, or skip_rows={rows[0][0] - 1} if not"
    )
    if extent(first) >= width:
        # Rows of blanks between records are common, so only a lone gap below the first row suggests a title.
        gaps = sum(b[0] > a[0] + 1 for a, b in itertools.pairwise(rows))
        differs = [c.strip() for c in cells] != [c.strip() for c in first]
        titled = after_gap and gaps == 1 and headed and differs and _all_numbers_below(rows[position + 1 :], cells)
        return Header(position, doubt) if titled else Header(0)
    if position == 1 and len(first) > 1 and any(len(below) == len(first) != length for _, below in rows[2:]):
        return Header(0)
    if _looks_like_names(cells):
        worded = len(first) == length and extent(first) == 1 and " " in first[0].strip()
        plain = after_gap or (headed and (extent(first) == 1 or len(first) != length)) or worded
        if plain or (extent(first) == 1 and width > 2 and len(rows) > position + 1):
            return Header(position)
        return Header(position, doubt) if extent(first) == 1 or len(first) != length else Header(0)
    fits = any(extent(below) <= extent(first) <= len(below) for _, below in rows[position:])
    lone_cell = extent(first) == 1 and (width > 2 or len(first) == 1)
    return Header(position, doubt) if (lone_cell or after_gap) and not fits else Header(0)


def names(first_row: Sequence[str], source: Source) -> list[str]:
    limit_columns(len(first_row))
    if source.header is True:
        return list(first_row)
    return list(source.header or (f"c{n}" for n in range(len(first_row))))


def misfit(cells: Sequence[str], width: int, least: int) -> str | None:
    """Why a row does not fit a header of `width` cells, of which the last with a name is number `least`."""
    if len(cells) < least:
        return f"too few fields: {len(cells)}, and the header has {least}"
    if len(cells) > width and not is_blank(cells[width:]):
        return f"too many fields: {extent(cells)}, and the header has {width}"
    return None


def _has_number(cells: Sequence[str]) -> bool:
    return any(_is_number(cell) for cell in cells)


def _is_number(cell: str) -> bool:
    return len(cell) < 50 and _NUMBER_OR_DATE.fullmatch(cell.strip()) is not None


def _all_numbers_below(below: Sequence[tuple[int, Sequence[str]]], cells: Sequence[str]) -> bool:
    """Whether some column holds a word in `cells` and nothing but numbers under it."""
    return any(cell.strip() and all(_has_number(row[n : n + 1]) for _, row in below) for n, cell in enumerate(cells))


def _looks_like_names(cells: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(filled) == len(set(filled)) and not _has_number(filled)
