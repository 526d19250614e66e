"""Reading a CSV or TSV file.

Arrow reads the blocks in which every line is one well-formed record. It cannot say on which line a record starts, and
accepts stray quotes in silence, so Python's strict `csv` module reads any other block.
"""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from medallion_resources.errors import LineTooLong, UnreadableFile
from medallion_resources.sources.file_settings import AUTO, FileSettings
from medallion_resources.sources.formats import text
from medallion_resources.sources.formats.records import (
    MAX_RECORD_CHARACTERS,
    Malformed,
    Records,
    one_array,
    record_too_long,
)
from medallion_resources.sources.formats.tabular.dialect import Dialect, csv_reader, find_dialect
from medallion_resources.sources.formats.tabular.header import SAMPLE_ROWS
from medallion_resources.sources.formats.tabular.non_records import without_non_records
from medallion_resources.sources.formats.tabular.rows import Row, filled_width, is_blank, is_number, width_problem

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))

# Both readers take a separator of one character, so this stands in for a longer one.
_STAND_IN = "\x1f"


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    blocks = text.whole_lines(text.blocks(stream, source))
    separator = source.delimiter or ""
    if len(separator) <= 1:
        yield from _read(blocks, source, columns)
        return
    shortened = (_with_stand_in(block, separator) for block in blocks)
    for records in _read(shortened, replace(source, delimiter=_STAND_IN), columns):
        yield replace(
            records,
            headers=[header.replace(_STAND_IN, separator) for header in records.headers],
            columns=[pc.replace_substring(column, _STAND_IN, separator) for column in records.columns],
            malformed=[replace(each, text=each.text.replace(_STAND_IN, separator)) for each in records.malformed],
        )


def _with_stand_in(block: str, separator: str) -> str:
    if _STAND_IN in block.replace(separator, ""):
        raise UnreadableFile("it holds the control character 0x1f, which cannot be read beside a long delimiter=")
    return block.replace(separator, _STAND_IN)


def _read(blocks: Iterator[str], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    """Find the header in the first block, and read the rows under it. The delimiter is one character by now."""
    try:
        first = next(blocks, "")
    except LineTooLong:
        raise record_too_long(1) from None
    if re.match(r'\s*(\{\s*"[^"\n]*"\s*:|\[\s*\{\s*")', first[:1000]):
        raise UnreadableFile("it looks like JSON. Set format='json', or narrow the path with a pattern like *.csv")
    head = list(itertools.islice(io.StringIO(first, newline=""), (source.skip_rows or 0) + 10 * SAMPLE_ROWS))
    dialect = find_dialect(head, source, columns)
    if dialect is None:
        if first[sum(map(len, head)) :].strip() or next(blocks, None):
            raise UnreadableFile(f"it has no header in its first {len(head):,} rows. Set skip_rows=")
        return
    body = _Body(first[sum(map(len, head[: dialect.lines_above_data])) :], blocks, dialect, source)
    chunks = without_non_records(body.chunks(), source, dialect.delimiter)
    records = next(chunks)
    yield replace(records, skipped=records.skipped + dialect.lines_skipped, notes=[*dialect.notes, *records.notes])
    yield from chunks


class _Body:
    """Reads the lines under the header, block by block, and keeps count of the line number."""

    def __init__(self, first: str, more: Iterator[str], dialect: Dialect, source: FileSettings) -> None:
        self._first, self._more, self._dialect, self._source = first, more, dialect, source
        self._number = dialect.lines_above_data + 1

    def chunks(self) -> Iterator[Records]:
        try:
            for block in itertools.chain([self._first], self._more):
                yield self._blank(block) or self._read_with_arrow(block) or self._read_with_csv(block)
        except LineTooLong:
            raise record_too_long(self._number) from None

    def _blank(self, block: str) -> Records | None:
        if not block.isspace():
            return None
        lines = text.count_lines(block)
        self._number += lines
        return Records.of_rows(self._dialect.headers, skipped=lines)

    def _read_with_arrow(self, block: str) -> Records | None:
        """Return the block's records, or None if Arrow cannot be trusted with it or finds a row of another width."""
        dialect, data = self._dialect, block.encode()
        if not self._arrow_can_read(block, data):
            return None
        positions = [str(n) for n in range(len(dialect.headers))]
        quote = '"' if self._source.quote_character == '"' else False
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(delimiter=dialect.delimiter, quote_char=quote, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [one_array(column) for column in table.columns]
        numbers = pa.arange(self._number, self._number + table.num_rows)
        self._number += table.num_rows
        if (filled := _filled_rows(columns)) is not None:
            columns, numbers = [column.filter(filled) for column in columns], numbers.filter(filled)
        return Records(dialect.headers, columns, numbers, skipped=table.num_rows - len(numbers))

    def _arrow_can_read(self, block: str, data: bytes) -> bool:
        """Whether Arrow and `csv` would read the block alike, one record to a line."""
        source, delimiter = self._source, self._dialect.delimiter
        if self._dialect.spaced or not delimiter.isascii() or block.startswith("\ufeff"):
            return False
        if source.escape and source.escape != source.quote_character and source.escape in block:
            return False
        comment = source.comment
        if comment and (block.startswith(comment) or f"\n{comment}" in block or f"\r{comment}" in block):
            return False
        if source.quote_character is None or source.quote_character not in block:
            return True
        return source.quote_character == '"' and _quotes_close_on_their_line(data, delimiter)

    def _read_with_csv(self, block: str) -> Records:
        """Read `block` with the `csv` module, and as much of the following blocks as its last record needs."""
        dialect, source = self._dialect, self._source
        width = len(dialect.headers)
        least = 0 if source.short_rows == "pad" else filled_width(dialect.headers)
        waiting = deque(text.lines(block))
        # The lines of the record that is being read.
        taken: list[str] = []
        # The line on which a quote was last found to be wrong. A quote that is still open at the end of an earlier line
        # would run into the same fault, so those lines are not read through again.
        fault_line = 0

        def feed() -> Iterator[str]:
            size = 0
            while not (taken and self._number < fault_line):
                if not waiting:
                    waiting.extend(text.lines(next(self._more, "")))
                    if not waiting:
                        return
                size = (size if taken else 0) + len(waiting[0])
                if size > MAX_RECORD_CHARACTERS:
                    raise record_too_long(self._number, ", or a quote that opens there is never closed")
                taken.append(waiting.popleft())
                yield taken[-1]

        rows, numbers, malformed, skipped = [], [], [], 0
        reader = csv_reader(feed(), dialect.delimiter, source, dialect.spaced, strict=True)
        while waiting:
            if source.comment and waiting[0].startswith(source.comment):
                waiting.popleft()
                self._number += 1
                skipped += 1
                continue
            try:
                cells = next(reader)
            except csv.Error:
                # Only the line that opened the quote is to blame, so the lines after it are read again.
                reason = f"a quote that opens on row {self._number} is never closed, or text follows the closing quote"
                malformed.append(self._malformed(taken[:1], reason))
                fault_line = max(fault_line, self._number + len(taken) - 1)
                waiting.extendleft(reversed(taken[1:]))
                del taken[1:]
                reader = csv_reader(feed(), dialect.delimiter, source, dialect.spaced, strict=True)
            else:
                if len(taken) > 1 and source.quote == AUTO:
                    self._require_one_record(taken)
                if is_blank(cells):
                    skipped += len(taken)
                elif problem := width_problem(cells, width, least):
                    record = self._malformed(taken, problem)
                    malformed.append(_as_short_row(record, cells) if len(cells) < least else record)
                else:
                    rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
                    numbers.append(self._number)
            self._number += len(taken)
            taken.clear()
        return Records.of_rows(dialect.headers, rows, numbers, malformed, skipped)

    def _malformed(self, lines: Sequence[str], reason: str) -> Malformed:
        record = "".join(lines).rstrip("\r\n")
        if len(lines) > 1:
            reason += f"; a quote joins rows {self._number} to {self._number + len(lines) - 1}"
        if not self._source.escape and '\\"' in record:
            reason += '; if \\" stands for a quote, set escape="\\\\"'
        return Malformed(self._number, record, reason)

    def _require_one_record(self, lines: Sequence[str]) -> None:
        """Refuse lines that look like whole records, which two stray quotes such as marks for inches have joined."""
        delimiter, width = self._dialect.delimiter, len(self._dialect.headers)
        first, last = lines[0].split(delimiter), lines[-1].split(delimiter)
        is_prose = not self._dialect.spaced and all(cell.startswith(" ") for cell in last[1:])
        if len(first) == len(last) == width > 1 and is_number(first[0]) == is_number(last[0]) and not is_prose:
            raise UnreadableFile(
                f"a quote joins rows {self._number} to {self._number + len(lines) - 1}, which look like whole records. "
                "Set quote=None if its quotes are plain text, or quote='\"' if they enclose values"
            )


def _as_short_row(record: Malformed, cells: Sequence[str]) -> Malformed:
    """Add the remedy to the reason of a record with too few fields, and mark it as a short row.

    A remark, such as a line that names the data's source, is not marked.
    """
    reason = f'{record.reason}; if rows leave out empty last fields, set short_rows="pad"'
    return replace(record, reason=reason, is_short=not Row(record.number, cells).is_remark)


def _quotes_close_on_their_line(data: bytes, delimiter: str) -> bool:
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
