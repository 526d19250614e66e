"""Working out how a CSV file is written: its separator, and where its header is.

Unless the separator is given, the first lines are split by each usual one, and the best fit is taken. If two fit about
equally well, the file is held back rather than read by a guess.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from medallion_resources.errors import UnclearHeader
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.tabular.header import SAMPLE_ROWS, Header, find_header
from medallion_resources.sources.formats.tabular.rows import Row, filled_width, is_blank, width_problem

_SEPARATORS = ",;\t|"
# Excel's way to declare the separator, as a first line such as `sep=;`.
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t| ]*[\r\n]*', re.IGNORECASE)
# Signs and runs of spaces that a column's name would hardly have, and that may be the file's real separator.
_OTHER_SEPARATOR = re.compile(r"\S {2,}\S|[~^=<>¦§\x00-\x1f]|:\S|^#+ ")
# How well a separator explains a file's first rows, from the best to the worst: the header has the table's columns or
# as many cells as `header=` has names; the first two rows are equally wide; two rows under a title are; the header is
# unclear; the rows differ in width; the header is not split at all.
_KNOWN, _EVEN, _UNDER_TITLE, _UNCLEAR, _UNEVEN, _UNSPLIT = range(6)


@dataclass(frozen=True)
class Dialect:
    """A file's separator and header. If it is `spaced`, the spaces after a separator are no part of a value."""

    delimiter: str
    spaced: bool
    headers: list[str]
    lines_above_data: int
    lines_skipped: int
    notes: list[str]


@dataclass(frozen=True)
class _Reading:
    """The header that one separator gives. `spans` has the indices of each row's lines, by the row's number."""

    delimiter: str
    header: Header
    spans: dict[int, range]


def find_dialect(head: Sequence[str], source: FileSettings, columns: Collection[str]) -> Dialect | None:
    """Return the dialect of a file, from its first lines (`head`) and the columns that its table has.

    Return None if those lines have no rows. Raise `UnclearHeader` if the separator or the header is not certain.
    """
    declared = _SEP_LINE.fullmatch(head[0]) if head else None
    start = 1 if declared else 0
    given = source.delimiter or (declared[1] if declared else None)
    sample = "".join(head[start : start + (source.skip_rows or 0) + SAMPLE_ROWS])
    readings = []
    for separator in given or [each for each in _SEPARATORS if each == "," or each in sample]:
        spans: dict[int, range] = {}
        header = find_header(_rows(head, start, separator, source, spans), source, columns)
        if header is None:
            return None
        if separator in (given, ",") or len(header.row.cells) > 1:
            readings.append(_Reading(separator, header, spans))
    best = _best(readings, source, columns)
    delimiter, header = best.delimiter, best.header
    span = best.spans[header.row.number]
    lines = head[span.start : span.stop]
    if header.why_unclear:
        one_column = not given and len(header.rows[0].cells) == 1
        raise UnclearHeader(
            header.why_unclear + (". If it has one column, set delimiter= as well" if one_column else "")
        )
    if len(lines) > 1 and not _closes_its_quotes(lines, delimiter, source):
        raise UnclearHeader(f"a quote that opens in the header, on row {span.start + 1}, is never closed")
    if not given and source.header is True and not header.row.matches(columns):
        _require_known_separator(lines[0].rstrip(), header.row, delimiter)
    headers = header.names(source)
    spaced = delimiter != " " and (
        "".join(lines).count(delimiter + " ") >= filled_width(headers) - 1 > 0
        or _space_before_quote("".join(head[span.start : span.start + SAMPLE_ROWS]), delimiter, source)
    )
    lines_above_data = span.stop if source.header is True else span.start
    return Dialect(delimiter, spaced, headers, lines_above_data, span.start, header.notes)


def csv_reader(
    lines: Iterable[str], delimiter: str, source: FileSettings, spaced: bool, strict: bool = False
) -> Iterator[list[str]]:
    quote = source.quote_character
    settings: dict[str, Any] = {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
    if source.escape and source.escape != quote:
        settings["escapechar"] = source.escape
        lines = (_with_plain_escapes_kept(line, source.escape, (quote or "") + delimiter) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict, **settings)


def _with_plain_escapes_kept(line: str, escape: str, escapable: str) -> str:
    """Double each escape that escapes nothing. `csv` would drop it, and make C:dir of C:\\dir."""

    def kept(pair: re.Match[str]) -> str:
        return pair[0] if pair[1] and pair[1] in f"{escape}{escapable}\r\n" else escape + pair[0]

    return re.sub(f"{re.escape(escape)}(.?)", kept, line, flags=re.DOTALL) if escape in line else line


def _rows(head: Sequence[str], at: int, delimiter: str, source: FileSettings, spans: dict[int, range]) -> Iterator[Row]:
    """Yield the rows from line `at` on, without blank ones and comments. Record each row's lines in `spans`."""
    number = 0
    while at < len(head):
        number += 1
        if source.comment and head[at].startswith(source.comment):
            at += 1
            continue
        rest = iter(range(at, len(head)))
        cells = next(csv_reader((head[n] for n in rest), delimiter, source, spaced=delimiter != " "))
        spans[number] = range(at, next(rest, len(head)))
        if not is_blank(cells):
            yield Row(number, cells, is_prose=head[at].count(delimiter + " ") >= filled_width(cells) - 1 > 0)
        at = spans[number].stop


def _best(readings: Sequence[_Reading], source: FileSettings, columns: Collection[str]) -> _Reading:
    """Return the reading that fits best. Raise `UnclearHeader` if another separator fits about as well."""
    ranks = [_rank(reading.header, source, columns) for reading in readings]
    rank_to_meet = min(ranks)
    if rank_to_meet == _EVEN and readings[ranks.index(rank_to_meet)].header.rows[0].is_prose:
        rank_to_meet = _UNDER_TITLE  # Its first line may be a title that happens to have a comma.
    tied = [reading for reading, rank in zip(readings, ranks, strict=True) if rank <= rank_to_meet]
    best, *others = sorted(tied, key=lambda reading: -len(reading.header.row.cells))
    if best.header.why_unclear:
        return best
    for other in others:
        wide, narrow = best.header.row, other.header.row
        # A separator that gives twice the columns of another is the real one; the other is part of a value.
        if wide.number != narrow.number or len(wide.cells) < 2 * len(narrow.cells):
            raise UnclearHeader(
                f"both {best.delimiter!r} and {other.delimiter!r} fit as its separator. Set delimiter= to the right one"
            )
    return best


def _rank(header: Header, source: FileSettings, columns: Collection[str]) -> int:
    """How well a separator fits, by the header that it gives. Lower is better."""
    rows, row = header.rows, header.row
    if row.matches(columns) or (isinstance(source.header, tuple) and len(source.header) == len(row.cells)):
        return _KNOWN
    if _splits_alike(rows[:2]):
        return _EVEN
    if len(row.cells) == 1:
        return _UNSPLIT
    if header.why_unclear:
        return _UNCLEAR
    return _UNDER_TITLE if _splits_alike(rows[header.position : header.position + 2]) else _UNEVEN


def _splits_alike(rows: Sequence[Row]) -> bool:
    """Whether the first row has several cells, and the others would fit under it as records."""
    first = rows[0].cells
    return len(first) > 1 and not any(width_problem(row.cells, len(first), filled_width(first)) for row in rows)


def _require_known_separator(line: str, header: Row, delimiter: str) -> None:
    """Refuse a header line that seems to be divided by a sign that was not tried, such as `~` or `||`."""
    if len(header.cells) == 1:
        unknown = _OTHER_SEPARATOR.search(header.values[0]) is not None
    else:  # The separator that was found may be the middle of a longer one, such as ~|~ or ||.
        mark = re.escape(delimiter)
        flanked = re.findall(rf"([^\w\s\"{mark}]){mark}\1", line)
        doubled = re.findall(rf"(?<=[^{mark}]){mark}{mark}(?=[^{mark}])", line) if delimiter == "|" else []
        unknown = line.count(delimiter) in (len(flanked), 2 * len(doubled))
    if unknown:
        raise UnclearHeader(
            "its separator does not seem to be a comma, semicolon, tab or pipe. Set delimiter= to it. To load whole "
            "lines, such as those of a fixed width, set delimiter= to a sign that they lack, and header= to one name"
        )


def _space_before_quote(text: str, delimiter: str, source: FileSettings) -> bool:
    """Whether some quoted value has spaces between it and the separator before it, as in `a, "b"`."""
    outside_quotes = text.split(source.quote_character)[:-1:2] if source.quote_character else []
    return any(part.endswith(" ") and part.rstrip(" ").endswith(delimiter) for part in outside_quotes)


def _closes_its_quotes(lines: Sequence[str], delimiter: str, source: FileSettings) -> bool:
    try:
        return len(list(csv_reader(lines, delimiter, source, spaced=True, strict=True))) == 1
    except csv.Error:
        return False
