"""Reading a CSV file as Spark does.

Nothing is guessed: there is no search for a separator, a title or a footer. A record is one line, unless `multiLine`
is set. A record with too few or too many values is malformed, and by default it is loaded all the same, filled up with
NULL or cut short. Arrow reads the plain lines (`csv_plain`), and the others are split one by one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import LineTooLong, UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import text
from medallion_resources.sources.formats.records import (
    MAX_RECORD_CHARACTERS,
    Malformed,
    Records,
    limit_columns,
    record_too_long,
)
from medallion_resources.sources.formats.spark import csv_plain
from medallion_resources.sources.formats.spark.csv_header import column_names
from medallion_resources.sources.formats.spark.csv_quotes import WHITE_SPACE, Split, Splitter
from medallion_resources.sources.spark_rules import RECORD_TEXT, SparkRules

_ESCAPE_ADVICE = """; if "" stands for a quote, set escape to '"'"""

# A record's row number, its text and its values.
_Record = tuple[int, str, Split]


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
        # The lines of the current block, and the number of the lines before that block.
        self._lines = pa.array([], pa.string())
        self._lines_before = 0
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
        number, _, split = first
        limit_columns(len(split.values))
        is_header = self._source.header is True
        if split.is_in_doubt and (is_header or not schema):
            raise UnreadableFile(f"the quotes in row {number}, which gives the columns, are unclear{_ESCAPE_ADVICE}")
        names, mismatch = column_names(split.values, is_header, schema, self._rules)
        records = [] if is_header else [first]
        while True:
            odd_records, lines, numbers = self._rest_of_block()
            chunk = self._chunk(names, [*records, *odd_records], lines, numbers)
            yield replace(chunk, skipped=self._skipped, header_mismatch=mismatch)
            records, self._skipped = [], 0
            if not self._has_more():
                return

    def _rest_of_block(self) -> tuple[list[_Record], Any, Any]:
        """Take the block's unread lines. Return the records that are not plain, the plain lines, and their numbers.

        With `multiLine`, the last record may go on in the following blocks.
        """
        before = self.lines_read
        lines = self._lines[before - self._lines_before :]
        is_plain = csv_plain.are_plain(lines, self._source, self._rules, self._line_end)
        records = []
        for position in np.flatnonzero(~is_plain).tolist():
            if before + position < self.lines_read:  # It was part of the record before.
                continue
            self.lines_read = before + position
            if record := self._next_record():
                records.append(record)
            is_plain[position : self.lines_read - before] = False
        self.lines_read = max(self.lines_read, before + len(lines))
        return records, lines if is_plain.all() else lines.filter(is_plain), before + 1 + np.flatnonzero(is_plain)

    def _has_more(self) -> bool:
        """Whether a line is left to read. At the end of a block, this goes on to the next."""
        if self.lines_read == self._lines_before + len(self._lines):
            self._lines_before = self.lines_read
            self._lines = text.line_array(next(self._blocks, "").encode()).view(pa.string())
        return len(self._lines) > 0

    def _next_line(self) -> str:
        line: str = self._lines[self.lines_read - self._lines_before].as_py()
        self.lines_read += 1
        ending = line[len(line.rstrip("\r\n")) :]
        self._line_end = self._line_end or ending
        return line

    def _next_record(self) -> _Record | None:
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

    def _chunk(self, names: Sequence[str], records: list[_Record], plain_lines: Any, numbers: Any) -> Records:
        """Return these records and those of the plain lines, whose row numbers are `numbers`, as one chunk in order."""
        rules = self._rules
        columns, fits = csv_plain.read(plain_lines, len(names), self._source, rules)
        for number, line in zip(numbers[~fits].tolist(), plain_lines.filter(~fits).to_pylist(), strict=True):
            record = line.rstrip("\r\n")
            records.append((number, record, self._splitter.split(record)))
        odd = self._chunk_of_records(names, sorted(records, key=lambda record: record[0]))

        numbers = pa.array(numbers[fits], pa.int64())
        if rules.corrupt_column:
            columns.append(pa.nulls(len(numbers), pa.string()))
        if rules.keeps_text:
            columns.append(pc.ascii_rtrim(plain_lines.filter(fits), "\r\n"))
        if not len(odd.numbers):
            return replace(odd, columns=columns, numbers=numbers)
        numbers = pa.concat_arrays([numbers, odd.numbers])
        order = pc.sort_indices(numbers)
        columns = [pa.concat_arrays(parts).take(order) for parts in zip(columns, odd.columns, strict=True)]
        return replace(odd, columns=columns, numbers=numbers.take(order))

    def _chunk_of_records(self, names: Sequence[str], records: Sequence[_Record]) -> Records:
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
