"""Reading a JSON file: JSON Lines, an array of objects, one object, or an array within an object.

Each top-level key of a record becomes a column. A nested value is kept as JSON text.
"""

import io
import itertools
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO

import pyarrow.compute as pc

from medallion_resources.errors import LineTooLong
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import json_pieces, text
from medallion_resources.sources.formats.json_chunks import Chunk
from medallion_resources.sources.formats.json_document import ENVELOPE_ADVICE, Document, ReadItems
from medallion_resources.sources.formats.json_values import DECODER, TOO_DEEP, Members
from medallion_resources.sources.formats.records import (
    BLOCK_CHARACTERS,
    Records,
    record_too_long,
)

_SPACE = re.compile(r"\s*")


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    blocks = text.blocks(stream, source)
    first = next(blocks, "")
    blocks = itertools.chain([first], blocks)
    lines = _Lines(blocks)
    has_lines = source.records is None and _is_lines(first)
    values = iter(lines) if has_lines else _of_document(blocks, source.records)
    chunk, count, value = Chunk(), 0, None
    for found in values:
        if isinstance(found, Records):
            yield from [*chunk.records(), found]
            chunk, count = Chunk(), count + found.count
            continue
        number, raw, value = found
        count += 1
        try:
            chunk.add(number, raw, _members(value, source))
        except ValueError as error:
            chunk.reject(number, raw, str(error))
        if chunk.full:
            yield from chunk.records()
            chunk = Chunk()
    yield from chunk.records()
    path = _path_of_array(value) if count == 1 and source.records is None else None
    notes = [f"it was loaded as one row. For a row for each item of its array, set records={path!r}"] if path else []
    yield Records.of_rows([], skipped=lines.skipped, notes=notes)


def _of_document(blocks: Iterator[str], path: str | None) -> Iterator[tuple[int, str, object] | Records]:
    """Yield each record's row number, text and value. Items that the fast path could read are yielded together."""
    count = 0
    for found in Document(blocks).records(path):
        if isinstance(found, ReadItems):
            yield replace(found.records, numbers=pc.add(found.records.numbers, count))
            count += found.records.count
        else:
            count += 1
            yield count, *found


def _members(value: object, source: FileSettings) -> Members:
    """Return a record's keys and values, or raise `ValueError` with the reason why it is malformed.

    A record that is an array gets its keys from the setting `header`.
    """
    if isinstance(value, Members):
        return value
    if isinstance(value, ValueError):
        raise value
    if not isinstance(value, list):
        raise ValueError("not a JSON object")
    if source.header is True:
        raise ValueError("not a JSON object. To load arrays as rows, set header= to the columns' names")
    names = source.header or [f"c{n}" for n in range(len(value))]
    if len(value) != len(names):
        raise ValueError(f"the array has {len(value)} items, and header= has {len(names)} names")
    return Members(zip(names, value, strict=True))


def _path_of_array(value: object, depth: int = 3) -> str | None:
    """The path to an object's first array of objects, if it has one near its top."""
    if not isinstance(value, Members) or depth == 0:
        return None
    for key, item in value:
        if type(item) is list and item and isinstance(item[0], Members):
            return key
        if path := _path_of_array(item, depth - 1):
            return f"{key}.{path}"
    return None


def _is_lines(head: str) -> bool:
    """Whether the text that starts with `head` has its records on lines of their own, and is not one document."""
    lines = list(itertools.islice(filter(str.strip, io.StringIO(head, newline="")), 20))
    if not lines or lines[0].lstrip()[0] not in "[{":
        return True
    if re.match(r"\s*\[\s*([{\[\]]|$)", head):
        return False
    if len(lines) == 1:
        return len(head) < BLOCK_CHARACTERS and (lines[0].lstrip()[0] == "{" or _is_whole(lines[0]))
    if _is_whole(lines[0]):
        return True
    # The first line may be a broken record. Then the text stops being JSON by the start of the third.
    try:
        DECODER.raw_decode("".join(lines).lstrip())
    except json.JSONDecodeError as error:
        breaks_early = error.lineno <= 2 or (error.lineno, error.colno) == (3, 1)
        if breaks_early and error.pos < len(error.doc.rstrip()):
            return any(line[0] in "[{" and _is_whole(line) for line in lines[1:])
    except RecursionError:
        return True
    return False


def _is_whole(line: str) -> bool:
    """Whether the line is valid JSON by itself."""
    return not isinstance(_values(line)[0][1], ValueError)


def _values(line: str) -> list[tuple[str, object]]:
    """Return the text and value of each record on a line. If any is not JSON, return the whole line with the error."""
    found: list[tuple[str, object]] = []
    start = len(line) - len(line.lstrip())
    try:
        while start < len(line):
            if found and line[start] not in "[{":
                raise json.JSONDecodeError("Extra data", line, start)
            value, end = DECODER.raw_decode(line, start)
            found.append((line[start:end], value))
            space = _SPACE.match(line, end) if end < len(line) else None
            start = space.end() if space else end
    except json.JSONDecodeError as error:
        return [(line, ValueError(f"invalid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"))]
    except RecursionError:
        return [(line, ValueError(TOO_DEEP))]
    return found


class _Lines:
    """Iterates over JSON Lines, and yields each record's row number, text and value.

    A further record on the same line counts as a line of its own. Lines that a fast path could read are
    yielded together, as `Records`. `skipped` counts the blank lines.
    """

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self.skipped = 0

    def __iter__(self) -> Iterator[tuple[int, str, object] | Records]:
        count = 0
        try:
            for piece, records in json_pieces.read_ahead(self._blocks):
                if records:
                    yield replace(records, numbers=pc.add(records.numbers, count + self.skipped))
                    count += records.count
                    continue
                block = piece.decode()
                if block.isspace():
                    self.skipped += text.count_lines(block)
                    continue
                for line in text.lines(block):
                    if line.isspace():
                        self.skipped += 1
                        continue
                    for raw, value in _values(line.rstrip("\r\n")):
                        count += 1
                        yield count + self.skipped, raw, value
        except LineTooLong:
            raise record_too_long(count + self.skipped + 1, ENVELOPE_ADVICE) from None
