"""Reading a CSV file as Spark does.

Nothing is guessed: there is no search for a separator, a title or a footer. A record is one line, unless `multiLine`
is set. A record with too few or too many values is malformed, and by default it is loaded all the same, filled up with
NULL or cut short. Arrow reads the blocks that have nothing odd in them.
"""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from medallion_resources.errors import LineTooLong, UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import text
from medallion_resources.sources.formats.records import (
    MAX_RECORD_CHARACTERS,
    Malformed,
    Records,
    limit_columns,
    one_array,
    record_too_long,
)
from medallion_resources.sources.formats.spark.csv_header import column_names
from medallion_resources.sources.formats.spark.csv_quotes import WHITE_SPACE, Split, Splitter
from medallion_resources.sources.spark_rules import RECORD_TEXT, SparkRules

_ESCAPE_ADVICE = """; if "" stands for a quote, set escape to '"'"""


def read(stream: IO[bytes], source: FileSettings, rules: SparkRules, schema: Sequence[str]) -> Iterator[Records]:
    file = _File(text.whole_lines(text.blocks(stream, source)), source, rules)
    try:
        yield from file.chunks(schema)
    except LineTooLong:
        raise record_too_long(file.lines_read + 1) from None


class _File:
    """Reads a file block by block, and keeps count of its lines."""

    def __init__(self, blocks: Iterator[str], source: FileSettings, rules: SparkRules) -> None:
        self._blocks, self._source, self._rules = blocks, source, rules
        self._splitter = Splitter(source, rules)
        # The lines of the current block that have not been read yet.
        self._waiting: deque[str] = deque()
        # How the first line ends. With `multiLine`, Spark takes only that for the end of a line.
        self._line_end = ""
        self._skipped = 0
        self.lines_read = 0

    def chunks(self, schema: Sequence[str]) -> Iterator[Records]:
        first = None
        while first is None:
            if not self._has_more():
                return
            first = self._next_record()
        number, record, split = first
        limit_columns(len(split.values))
        is_header = self._source.header is True
        if split.is_in_doubt and (is_header or not schema):
            raise UnreadableFile(f"the quotes in row {number}, which gives the columns, are unclear{_ESCAPE_ADVICE}")
        names, mismatch = column_names(split.values, is_header, schema, self._rules)
        if not is_header:  # The first record is read again, with the others.
            self._waiting.appendleft(record + self._line_end)
            self.lines_read = number - 1

        first_block = "".join(self._waiting)
        self._waiting.clear()
        for block in itertools.chain([first_block], self._blocks):
            records = self._read_with_arrow(block, names) or self._chunk(names, self._records_of(block))
            yield replace(records, skipped=self._skipped, header_mismatch=mismatch)
            self._skipped = 0

    def _records_of(self, block: str) -> list[tuple[int, str, Split]]:
        """Read `block`, and as many of the following blocks as its last record needs."""
        self._waiting.extend(text.lines(block))
        records = []
        while self._waiting:
            if record := self._next_record():
                records.append(record)
        return records

    def _has_more(self) -> bool:
        if not self._waiting:
            self._waiting.extend(text.lines(next(self._blocks, "")))
        return bool(self._waiting)

    def _next_line(self) -> str:
        line = self._waiting.popleft()
        self.lines_read += 1
        ending = line[len(line.rstrip("\r\n")) :]
        self._line_end = self._line_end or ending
        return line

    def _next_record(self) -> tuple[int, str, Split] | None:
        """Return the row number, the text and the values of the next record, or None if its line is passed over."""
        source, rules = self._source, self._rules
        lines = self._next_line()
        number, record = self.lines_read, lines.rstrip("\r\n")
        is_blank = not (record if rules.multi_line and not rules.trims_start else record.strip(WHITE_SPACE))
        if is_blank or number <= (source.skip_rows or 0) or (source.comment and record.startswith(source.comment)):
            self._skipped += 1
            return None
        split = self._splitter.split(record)
        if not rules.multi_line:
            return number, record, split
        while split.is_open:
            if not self._has_more():
                raise UnreadableFile(f"a quote that opens on row {number} is never closed{_ESCAPE_ADVICE}")
            if len(lines) > MAX_RECORD_CHARACTERS:
                raise record_too_long(number, ", or a quote that opens there is never closed")
            line = self._next_line()
            lines += line
            if str(source.quote) in line:
                record = lines.rstrip("\r\n")
                split = self._splitter.split(record.replace(self._line_end, "\n"))
        # If it is not certain where this record ends, the records after it are not certain either.
        if lines[len(record) :] not in ("", self._line_end):
            raise UnreadableFile(f"row {self.lines_read} has another line end than row 1, which multiLine cannot read")
        if split.is_in_doubt:
            raise UnreadableFile(f"an odd quote or space leaves it unclear where row {number} ends{_ESCAPE_ADVICE}")
        return number, record, split

    def _chunk(self, names: Sequence[str], records: Sequence[tuple[int, str, Split]]) -> Records:
        """Sort the records into rows and malformed records."""
        rules, width = self._rules, len(names)
        rows, numbers, malformed, flaws = [], [], [], {}
        for number, record, split in records:
            fits = len(split.values) == width
            problem = _problem(split, width)
            if split.is_in_doubt or not (fits or rules.keeps_malformed):
                malformed.append(Malformed(number, record, problem))
                continue
            row = split.values if fits else (split.values + [None] * width)[:width]
            if rules.corrupt_column:
                row.append(None if fits else record)
            if rules.keeps_text:
                row.append(record)
            rows.append(row)
            numbers.append(number)
            if problem:
                flaws[number] = problem
        headers = [*names, *filter(None, [rules.corrupt_column, RECORD_TEXT if rules.keeps_text else None])]
        return replace(Records.of_values(headers, rows, numbers), malformed=malformed, flaws=flaws)

    def _read_with_arrow(self, block: str, names: Sequence[str]) -> Records | None:
        """Return the block's records, or None unless each of its lines is one plain record that fits the names."""
        data, rules = block.encode(), self._rules
        if rules.corrupt_column or not self._is_plain(data):
            return None
        positions = [str(n) for n in range(len(names))]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(delimiter=self._source.delimiter or ","),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=["", rules.null_value],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        numbers = pa.arange(self.lines_read + 1, self.lines_read + 1 + table.num_rows)
        self.lines_read += table.num_rows
        return Records(names, [one_array(column) for column in table.columns], numbers)

    def _is_plain(self, data: bytes) -> bool:
        """Whether Arrow reads these lines as Spark does: none is blank or a comment, and quotes only enclose values."""
        source, rules = self._source, self._rules
        delimiter = source.delimiter or ","
        if len(delimiter.encode()) > 1 or source.quote != '"' or rules.trims_start or rules.trims_end:
            return False
        if data.startswith("\ufeff".encode()) or (source.comment and source.comment.encode() in data):
            return False
        separator, escape = (rf"\x{{{ord(mark):x}}}" for mark in (delimiter, source.escape or '"'))
        inside = r'[^"\r\n]|""' if source.escape == '"' else rf'[^"\r\n{escape}]'
        may_be_empty = "*" if source.escape and rules.null_value == rules.empty_value == "" else "+"
        quoted_value = f'"(?:{inside}){may_be_empty}"'
        bare_value = rf'[^"\r\n{separator}][^\r\n{separator}]*'
        value = f"(?:{quoted_value}|{bare_value}|)"
        line_end = re.escape(self._line_end) if rules.multi_line else r"\r?\n"
        line = f"{value}(?:{separator}{value})*"
        whole = pa.array([data], pa.string())
        blank_line = r"(?:\A|\n)(?:[\x00- ]*\n|[\x00-\x09\x0b- ]+\z)"
        if pc.match_substring_regex(whole, blank_line).true_count:
            return False
        return bool(pc.match_substring_regex(whole, rf"\A(?:{line}{line_end})*{line}\z").true_count)


def _problem(split: Split, width: int) -> str:
    """What is wrong with a record, or "" if nothing is."""
    count = len(split.values)
    problems = []
    if count != width:
        problems.append(f"too {'few' if count < width else 'many'} fields: {count}, and there are {width} columns")
    if split.is_open:
        problems.append("a quote is not closed on its line; if values span lines, set multiLine to true")
    elif split.has_stray_quote:
        problems.append(f"text follows a closing quote{_ESCAPE_ADVICE}")
    elif split.is_in_doubt:
        problems.append("Spark's values are not certain, because of an odd quote, space or character")
    return "; ".join(problems)
