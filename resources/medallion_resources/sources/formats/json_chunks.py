"""Collecting parsed JSON objects into chunks of records, with a column of text for each top-level key."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.formats.json_values import Members, Verbatim, dump
from medallion_resources.sources.formats.records import BLOCK_CHARACTERS, Malformed, Records, limit_columns

_CELLS_PER_CHUNK = 2_000_000
_MOST_GROUPS = 20

# A key, and how many times its object has had it before.
Key = tuple[str, int]
Cells = dict[Key, str | None]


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
        records = Records.of_values([name for name, _ in self.keys], rows, list(self.rows))
        return replace(records, kinds=[pa.string() if is_quoted else None for is_quoted in quoted])


class Chunk:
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

    def reject(self, number: int, raw: str, reason: str) -> None:
        self._size += len(raw)
        self._malformed.append(Malformed(number, raw, reason))

    def add(self, number: int, raw: str, members: Members) -> None:
        try:
            cells = _cells(members, raw)
        except ValueError as error:
            self.reject(number, raw, str(error))
            return
        self._size += len(raw)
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
