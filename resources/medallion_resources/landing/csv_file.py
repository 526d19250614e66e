"""CSV and TSV.

Arrow reads the blocks in which every line is one well-formed record. It cannot say where a record starts, and takes
stray quotes in silence, so Python's strict `csv` reads any other block.
"""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing import text
from medallion_resources.landing.dialect import Dialect, find_dialect
from medallion_resources.landing.header import SAMPLE_ROWS, extent, is_blank, misfit
from medallion_resources.landing.records import MAX_RECORD_CHARACTERS, Malformed, Records, record_too_long
from medallion_resources.landing.source import Source

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))


def read(stream: IO[bytes], name: str, source: Source) -> Iterator[Records]:
    blocks = text.whole_lines(text.blocks(stream, name, source.encoding))
    number = 1
    try:
        first = next(blocks, "")
        if re.match(r'\s*(\{\s*"[^"\n]*"\s*:|\[\s*\{\s*")', first[:1000]):
            raise UnreadableFile("it looks like JSON. Set format='json', or narrow the path with a pattern like *.csv")
        head = list(itertools.islice(io.StringIO(first, newline=""), (source.skip_rows or 0) + 40 * SAMPLE_ROWS))
        dialect = find_dialect(head, source)
        if dialect is None:
            if first[sum(map(len, head)) :].strip() or next(blocks, None):
                raise UnreadableFile(f"it has no header in its first {len(head):,} rows. Set skip_rows=")
            return
        number += dialect.lines_above_data
        body = first[sum(map(len, head[: dialect.lines_above_data])) :]
        for block in itertools.chain([body], blocks):
            records, number = _by_arrow(block, number, dialect) or _by_csv(block, blocks, number, dialect)
            yield records
    except text.LineTooLong:
        raise record_too_long(number) from None


def _by_arrow(block: str, number: int, dialect: Dialect) -> tuple[Records, int] | None:
    data = block.encode()
    if dialect.spaced or not dialect.delimiter.isascii() or block.startswith("\ufeff"):
        return None
    if '"' in block and not _quotes_are_regular(data, dialect.delimiter):
        return None
    positions = [str(n) for n in range(len(dialect.headers))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=dialect.delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    end = number + table.num_rows
    columns, numbers = [column.combine_chunks() for column in table.columns], pa.arange(number, end)
    if (filled := _filled_rows(columns)) is not None:
        columns, numbers = [column.filter(filled) for column in columns], numbers.filter(filled)
    return Records(dialect.headers, columns, numbers), end


def _quotes_are_regular(data: bytes, delimiter: str) -> bool:
    """Whether every quoted field closes on its own line, right before a separator or the line's end."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    field = rf'(?:"(?:[^"\r\n]|"")*"|[^"{ends}][^{ends}]*|)'
    return bool(pc.match_substring_regex(pa.array([data]), rf"\A(?:{field}[{ends}])*{field}\z")[0].as_py())


def _filled_rows(columns: list[Any]) -> Any:
    """A mask of the rows that hold more than separators and white space, or None if all do."""
    blank = pa.scalar(True)
    for column in columns:
        blank = pc.and_(blank, pc.fill_null(pc.utf8_is_space(column), True))
        if not pc.any(blank).as_py():
            return None
    return pc.invert(blank)


def _by_csv(block: str, more: Iterator[str], number: int, dialect: Dialect) -> tuple[Records, int]:
    """Read `block`, and as much of `more` as its last record needs."""
    waiting = deque(text.lines(block))
    taken: list[str] = []

    def feed() -> Iterator[str]:
        size = 0
        while True:
            if not waiting:
                waiting.extend(text.lines(next(more, "")))
                if not waiting:
                    return
            size = (size if taken else 0) + len(waiting[0])
            if size > MAX_RECORD_CHARACTERS:
                raise record_too_long(number, ", or a quote that opens there is never closed")
            taken.append(waiting.popleft())
            yield taken[-1]

    def start() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=dialect.delimiter, skipinitialspace=dialect.spaced, strict=True)

    width, least = len(dialect.headers), extent(dialect.headers)
    rows, numbers, malformed = [], [], []
    reader = start()
    while waiting:
        try:
            cells = next(reader)
        except csv.Error:
            # Only the line that opened the quote is to blame, so the lines after it are read again.
            reason = f"a quote that opens on row {number} is never closed, or text follows the closing quote"
            malformed.append(Malformed(number, taken[0].rstrip("\r\n"), reason))
            waiting.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = start()
        else:
            if is_blank(cells):
                pass
            elif problem := misfit(cells, width, least):
                span = f"; a quote joins rows {number} to {number + len(taken) - 1}" if len(taken) > 1 else ""
                malformed.append(Malformed(number, "".join(taken).rstrip("\r\n"), problem + span))
            else:
                rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
                numbers.append(number)
        number += len(taken)
        taken.clear()
    return Records.of_rows(dialect.headers, rows, numbers, malformed), number
