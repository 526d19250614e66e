"""How a CSV file is written: its separator, and where its header is."""

import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing.header import SAMPLE_ROWS, extent, find_header, is_blank, misfit, names
from medallion_resources.landing.source import Source

_SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t| ]*[\r\n]*', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    spaced: bool
    headers: list[str]
    lines_above_data: int


@dataclass(frozen=True)
class _Reading:
    dialect: Dialect
    fit: float
    doubt: str | None


def find_dialect(head: Sequence[str], source: Source) -> Dialect | None:
    """From a file's first lines. None if they hold no rows."""
    declared = _SEP_LINE.fullmatch(head[0]) if head else None
    start = 1 if declared else 0
    given = source.delimiter or (declared[1] if declared else None)
    sample = "".join(head[start : start + (source.skip_rows or 0) + SAMPLE_ROWS])
    separators = [given] if given else [s for s in _SEPARATORS if s in sample]
    readings = [_read(head, start, separator, source) for separator in separators or ","]
    if None in readings:
        return None
    found = [reading for reading in readings if reading]
    split = sorted((r for r in found if len(r.dialect.headers) > 1), key=lambda r: (r.doubt is not None, -r.fit))
    if not split:
        unsplit = found[0] if given or separators[:1] == [","] else _read(head, start, ",", source)
        split = [unsplit or found[0]]
    best, *others = split
    if best.doubt:
        raise UnreadableFile(best.doubt + ("" if given else ". If it has one column, set delimiter= as well"))
    for rival in others:
        if not rival.doubt and rival.fit == best.fit and _rivals(best.dialect, rival.dialect):
            first, second = best.dialect.delimiter, rival.dialect.delimiter
            raise UnreadableFile(f"both {first!r} and {second!r} fit as its separator. Set delimiter= to the right one")
    return max((r.dialect for r in split if not r.doubt and r.fit == best.fit), key=lambda d: len(d.headers))


def _rivals(one: Dialect, other: Dialect) -> bool:
    """A separator that gives twice the columns of the other is the real one; the other is part of a value."""
    narrow, wide = sorted((len(one.headers), len(other.headers)))
    return wide < 2 * narrow


def _read(head: Sequence[str], start: int, delimiter: str, source: Source) -> _Reading | None:
    reader = csv.reader(itertools.islice(head, start, None), delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows: list[tuple[int, Sequence[str]]] = []
    spans = []
    begin = start
    for count, cells in enumerate(reader, 1):
        if count > (source.skip_rows or 0) and not is_blank(cells):
            rows.append((count, cells))
            spans.append((begin, start + reader.line_num))
        begin = start + reader.line_num
        if len(rows) == SAMPLE_ROWS:
            break
    if not rows:
        return None
    header = find_header(rows, source)
    headers = names(rows[header.position][1], source)
    begin, end = spans[header.position]
    text = "".join(head[begin:end])
    named = extent(headers)
    fitting = [cells for _, cells in rows[header.position :] if not misfit(cells, len(headers), named)]
    spaced = delimiter != " " and (
        text.count(delimiter + " ") >= named - 1 > 0
        or _space_before_quote("".join(head[begin : spans[-1][1]]), delimiter)
    )
    doubt = header.doubt
    if end - begin > 1 and not _closes_its_quotes(head[begin:end], delimiter):
        doubt = f"a quote that opens in the header, on row {begin + 1}, is never closed"
    dialect = Dialect(delimiter, spaced, headers, end if source.header is True else begin)
    return _Reading(dialect, len(fitting) / len(rows), doubt)


def _space_before_quote(text: str, delimiter: str) -> bool:
    outside_quotes = text.split('"')[:-1:2]
    return any(part.endswith(" ") and part.rstrip(" ").endswith(delimiter) for part in outside_quotes)


def _closes_its_quotes(lines: Sequence[str], delimiter: str) -> bool:
    try:
        return len(list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))) == 1
    except csv.Error:
        return False
