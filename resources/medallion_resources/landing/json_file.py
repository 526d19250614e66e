"""JSON Lines, an array of objects, or one object. Numbers keep the digits that the file had."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing import text
from medallion_resources.landing.records import (
    BLOCK_CHARACTERS,
    MAX_JSON_DEPTH,
    MAX_RECORD_CHARACTERS,
    Malformed,
    Records,
    limit_columns,
    record_too_long,
)
from medallion_resources.landing.source import Source

_CELLS_PER_STRETCH = 2_000_000
_TOO_DEEP = f"nested deeper than the limit of {MAX_JSON_DEPTH} levels"


class Verbatim(str):
    """Text that is JSON already."""


class Members(list[tuple[str, object]]):
    """An object, with repeated keys kept."""


_DECODER = json.JSONDecoder(
    parse_int=Verbatim, parse_float=Verbatim, parse_constant=Verbatim, object_pairs_hook=Members
)
_SPACE = re.compile(r"[ \t\r\n]*")
Parsed = tuple[int, str, object]


def read(stream: IO[bytes], name: str, source: Source) -> Iterator[Records]:
    blocks = text.blocks(stream, name, source.encoding)
    first = next(blocks, "")
    parse = _lines if _is_lines(first) else _document
    stretch = _Stretch()
    for number, raw, value in parse(itertools.chain([first], blocks)):
        stretch.add(number, raw, value)
        if stretch.full:
            yield stretch.records()
            stretch = _Stretch()
    yield stretch.records()


def dump(value: object, depth: int = 1) -> str:
    if depth > MAX_JSON_DEPTH:
        raise ValueError(_TOO_DEEP)
    match value:
        case Verbatim():
            return str(value)
        case Members():
            return "{" + ", ".join(f"{dump(key)}: {dump(item, depth + 1)}" for key, item in value) + "}"
        case list():
            return "[" + ", ".join(dump(item, depth + 1) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


class _Stretch:
    def __init__(self) -> None:
        self.headers: dict[tuple[str, int], None] = {}
        self.rows: dict[int, dict[tuple[str, int], str | None]] = {}
        self.malformed: list[Malformed] = []
        self.size = 0

    @property
    def full(self) -> bool:
        return self.size > BLOCK_CHARACTERS or len(self.rows) * len(self.headers) > _CELLS_PER_STRETCH

    def add(self, number: int, raw: str, value: object) -> None:
        self.size += len(raw)
        try:
            self.rows[number] = _cells(value, raw)
        except ValueError as error:
            self.malformed.append(Malformed(number, raw, str(error)))
        else:
            self.headers.update(dict.fromkeys(self.rows[number]))
            limit_columns(len(self.headers))

    def records(self) -> Records:
        rows = [[row.get(header) for header in self.headers] for row in self.rows.values()]
        records = Records.of_rows([key for key, _ in self.headers], rows, list(self.rows), self.malformed)
        quoted = [any(type(row[n]) is str for row in rows) for n in range(len(self.headers))]
        return replace(records, kinds=[pa.string() if is_quoted else None for is_quoted in quoted])


def _cells(value: object, raw: str) -> dict[tuple[str, int], str | None]:
    if isinstance(value, ValueError):
        raise value
    if not isinstance(value, Members):
        raise ValueError("not a JSON object")
    limit_columns(len(value))
    cells: dict[tuple[str, int], str | None] = {}
    for key, item in value:
        repeat = 0
        while (key, repeat) in cells:
            repeat += 1
        cells[key, repeat] = item if item is None or isinstance(item, str) else Verbatim(dump(item, 2))
    if "\\u" in raw and re.search("[\ud800-\udfff]", "".join(key + (cell or "") for (key, _), cell in cells.items())):
        raise ValueError("invalid JSON: half of a surrogate pair")
    return cells


def _is_lines(head: str) -> bool:
    """A document starts an array of objects, or spreads its first object over several lines."""
    lines = list(itertools.islice(filter(str.strip, io.StringIO(head, newline="")), 20))
    if not lines or isinstance(_parse(lines[0]), Members):
        return True
    if re.match(r"\s*\[\s*([{\]]|$)", head):
        return False
    if lines[0].lstrip()[0] not in "[{":
        return True
    return any(line[0] == "{" and isinstance(_parse(line), Members) for line in lines[1:]) or (
        len(lines) == 1 and len(head) < BLOCK_CHARACTERS and not lines[0].lstrip().startswith("[")
    )


def _parse(line: str) -> object:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return ValueError(f"invalid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}")
    except RecursionError:
        return ValueError(_TOO_DEEP)


def _lines(blocks: Iterator[str]) -> Iterator[Parsed]:
    number = 0
    try:
        for block in text.whole_lines(blocks):
            for line in text.lines(block):
                number += 1
                if line.strip():
                    yield number, line.rstrip("\r\n"), _parse(line.rstrip("\r\n"))
    except text.LineTooLong:
        raise record_too_long(number + 1) from None


def _document(blocks: Iterator[str]) -> Iterator[Parsed]:
    """The items of top-level arrays and any other top-level values, numbered from 1, one in memory at a time."""
    window = _Window(blocks)
    while start := window.peek():
        if start != "[":
            yield window.value()
            continue
        window.take("[")
        if window.peek() != "]":
            yield window.value()
            while window.peek() == ",":
                window.take(",")
                yield window.value()
        window.take("]")


class _Window:
    def __init__(self, blocks: Iterator[str]) -> None:
        self.blocks = blocks
        self.text = ""
        self.at = 0
        self.number = 0
        self.lines_before = 0

    def peek(self) -> str:
        while True:
            space = _SPACE.match(self.text, self.at)
            self.at = space.end() if space else self.at
            if self.at < len(self.text) or not self._extend():
                return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._invalid(f"Expecting ',' or '{mark}'", self.at)
        self.at += 1

    def value(self) -> Parsed:
        self.number += 1
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except RecursionError:
                raise UnreadableFile(f"record {self.number} is {_TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                cut_off = error.pos > len(self.text) - 10 or error.msg.startswith("Unterminated")
                if cut_off and len(self.text) - self.at > MAX_RECORD_CHARACTERS:
                    raise record_too_long(self.number) from None
                if not cut_off or not self._extend():
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
                continue
            # A number near the edge may go on in the next block.
            if end < len(self.text) - 2 or not self._extend():
                raw, self.at = self.text[self.at : end], end
                return self.number, raw, value

    def _extend(self) -> bool:
        if block := next(self.blocks, ""):
            self.lines_before += self.text.count("\n", 0, self.at)
            self.text, self.at = self.text[self.at :] + block, 0
        return bool(block)

    def _invalid(self, reason: str, position: int) -> UnreadableFile:
        line = self.lines_before + self.text.count("\n", 0, position) + 1
        return UnreadableFile(f"it is not valid JSON: {reason}, on line {line}. It may be cut off")
