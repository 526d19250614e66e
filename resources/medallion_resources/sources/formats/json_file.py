"""Reading a JSON file: JSON Lines, an array of objects, one object, or an array within an object.

Each top-level key of a record becomes a column. A nested value is kept as JSON text.
"""

import io
import itertools
import json
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import LineTooLong
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import json_flat, text
from medallion_resources.sources.formats.json_document import ENVELOPE_ADVICE, Document
from medallion_resources.sources.formats.json_values import DECODER, TOO_DEEP, Members, Verbatim, dump
from medallion_resources.sources.formats.records import (
    BLOCK_CHARACTERS,
    Malformed,
    Records,
    limit_columns,
    record_too_long,
)

_CELLS_PER_CHUNK = 2_000_000
_MOST_GROUPS = 20
_READERS = 2
_SPACE = re.compile(r"\s*")

# A key, and how many times its object has had it before.
Key = tuple[str, int]
Cells = dict[Key, str | None]


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    blocks = text.blocks(stream, source.encoding)
    first = next(blocks, "")
    blocks = itertools.chain([first], blocks)
    lines = _Lines(blocks)
    values: Iterator[tuple[int, str, object] | Records]
    if source.records is None and _is_lines(first):
        values = iter(lines)
    else:
        values = ((n, raw, value) for n, (raw, value) in enumerate(Document(blocks).records(source.records), 1))
    chunk, count, value = _Chunk(), 0, None
    for found in values:
        if isinstance(found, Records):
            yield from [*chunk.records(), found]
            chunk, count = _Chunk(), count + found.count
            continue
        number, raw, value = found
        count += 1
        chunk.add(number, raw, value, source)
        if chunk.full:
            yield from chunk.records()
            chunk = _Chunk()
    yield from chunk.records()
    path = _path_of_array(value) if count == 1 and source.records is None else None
    notes = [f"it was loaded as one row. For a row for each item of its array, set records={path!r}"] if path else []
    yield Records.of_rows([], skipped=lines.skipped, notes=notes)


@dataclass
class _Group:
    """Records that agree on how each column's key is spelled, and so can share one list of headers.

    `spellings` has their keys for each clean column name, and `rows` has each record's cells by its row number.
    """

    spellings: dict[str, set[Key]] = field(default_factory=dict)
    keys: dict[Key, None] = field(default_factory=dict)
    rows: dict[int, Cells] = field(default_factory=dict)

    def records(self) -> Records:
        rows = [[row.get(key) for key in self.keys] for row in self.rows.values()]
        quoted = [any(type(row[n]) is str for row in rows) for n in range(len(self.keys))]
        records = Records.of_rows([name for name, _ in self.keys], rows, list(self.rows))
        return replace(records, kinds=[pa.string() if is_quoted else None for is_quoted in quoted])


class _Chunk:
    """Collects records until there are enough to yield, in groups by how they spell their keys.

    `UserName` in one record and `Username` in another belong in one column. As headers of one group they would get two.
    """

    def __init__(self) -> None:
        self._groups: list[_Group] = []
        self._group_of: dict[tuple[Key, ...], _Group] = {}
        self._malformed: list[Malformed] = []
        self._size = self._count = self._width = 0

    @property
    def full(self) -> bool:
        too_large = self._size > BLOCK_CHARACTERS or self._count * self._width > _CELLS_PER_CHUNK
        return too_large or len(self._groups) > _MOST_GROUPS

    def add(self, number: int, raw: str, value: object, source: FileSettings) -> None:
        self._size += len(raw)
        try:
            cells = _cells(_members(value, source), raw)
        except ValueError as error:
            self._malformed.append(Malformed(number, raw, str(error)))
            return
        keys = tuple(cells)
        group = self._group_of.get(keys) or self._join_group(keys)
        group.rows[number] = cells
        self._count += 1

    def records(self) -> Iterator[Records]:
        yield from (group.records() for group in self._groups)
        if self._malformed:
            yield Records.of_rows([], malformed=self._malformed)

    def _join_group(self, keys: tuple[Key, ...]) -> _Group:
        """Return a group that spells no column differently from these keys, and add the keys to it."""
        spellings: dict[str, set[Key]] = defaultdict(set)
        for key in keys:
            spellings[clean_name(key[0])].add(key)
        for group in self._groups:
            if all(group.spellings.get(name, spelled) == spelled for name, spelled in spellings.items()):
                break
        else:
            group = _Group()
            self._groups.append(group)
        group.spellings.update(spellings)
        group.keys.update(dict.fromkeys(keys))
        limit_columns(len(group.keys))
        self._width = max(self._width, len(group.keys))
        self._group_of[keys] = group
        return group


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


def _cells(members: Members, raw: str) -> Cells:
    """Return the record's value for each key, as text. Raises `ValueError` if a value cannot be stored."""
    limit_columns(len(members))
    cells: Cells = {}
    for key, item in members:
        repeat = 0
        while (key, repeat) in cells:
            repeat += 1
        cells[key, repeat] = item if item is None or isinstance(item, str) else Verbatim(dump(item, 2))
    if "\\u" in raw and re.search("[\ud800-\udfff]", "".join(key + (cell or "") for (key, _), cell in cells.items())):
        raise ValueError("invalid JSON: half of a surrogate pair")
    return cells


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

    A further record on the same line counts as a line of its own. Lines that Arrow's faster reader could read are
    yielded together, as `Records`. `skipped` counts the blank lines.
    """

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self.skipped = 0

    def __iter__(self) -> Iterator[tuple[int, str, object] | Records]:
        count = 0
        try:
            for block, records in self._read_ahead():
                if records:
                    yield replace(records, numbers=pc.add(records.numbers, count + self.skipped))
                    count += records.count
                    continue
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

    def _read_ahead(self) -> Iterator[tuple[str, Records | None]]:
        """Yield pieces of whole lines, each with its records if Arrow can read them. Arrow works in other threads."""
        waiting: deque[Future[list[tuple[str, Records | None]]]] = deque()
        with ThreadPoolExecutor(_READERS) as pool:
            try:
                for block in text.whole_lines(self._blocks):
                    waiting.append(pool.submit(json_flat.pieces, block))
                    if len(waiting) > _READERS:
                        yield from waiting.popleft().result()
            except LineTooLong:  # Its number follows from the lines before it.
                yield from (piece for each in waiting for piece in each.result())
                raise
            yield from (piece for each in waiting for piece in each.result())
