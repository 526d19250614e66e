"""A table's quarantine and decisions as they were at one moment, and the row groups of their files."""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from medallion_assets.catalog.decisions import open_fixes_table
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import has_pending_commits

# An update commits its quarantine and its decisions just after its table. These are the waits for that, in seconds.
_WAITS = (0.02, 0.05, 0.1, 0.2, 0.4)
_file_keys: WeakKeyDictionary[TableVersion, frozenset[str]] = WeakKeyDictionary()
_digests: WeakKeyDictionary[TableVersion, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class StoredTable:
    """The versions of a table, its quarantine and its table of decisions. Each is None if it does not exist."""

    node: Node
    table: TableVersion | None
    quarantine: TableVersion | None
    decisions: TableVersion | None

    @classmethod
    def open(cls, lake: Lake, node: Node) -> "StoredTable":
        """Open the three as one update has left them. After an interrupted update, they are taken as they are."""
        for wait in (0, *_WAITS):
            time.sleep(wait)
            table = lake.open(node.name)
            is_complete = table is None or not has_pending_commits(table)
            quarantine, decisions = lake.open(node.quarantine_name), open_fixes_table(lake, node)
            if is_complete and (table is None or table.is_latest()):
                break
        is_ours = quarantine is not None and BROKEN_RULES in quarantine.schema.names
        return cls(node, table, quarantine if is_ours else None, decisions)

    @cached_property
    def files(self) -> dict[str, frozenset[str]]:
        """The `data_files` of the quarantine and of the decisions, by the names of those tables."""
        return {each.name: data_files(each) for each in (self.quarantine, self.decisions) if each}


@dataclass(frozen=True)
class RowGroup:
    """One row group of a data file. Its `repr` tells it from any other in its table."""

    table: TableVersion
    file: DataFile
    number: int

    def __repr__(self) -> str:
        return f"{file_key(self.table, self.file)} {self.number}"

    def read(self, columns: Iterable[str]) -> Any:
        """Its rows as an Arrow table, with those of the `columns` that the file has."""
        file = StagedFile.at(self.table.locate(self.file))
        present = [name for name in dict.fromkeys(columns) if file.has([name])]
        return pa.Table.from_batches(file.batches(present, [self.number]))


def file_key(table: TableVersion, file: DataFile) -> str:
    """A text that stands for the content of a data file."""
    return f"{table.id} {file.path} {file.size} {file.modified}"


def data_files(table: TableVersion | None) -> frozenset[str]:
    """The `file_key` of each of a table's files."""
    if table is None:
        return frozenset()
    if table not in _file_keys:
        _file_keys[table] = frozenset(file_key(table, file) for file in table.files)
    return _file_keys[table]


def files_digest(table: TableVersion | None) -> str:
    """A text that stands for all of a table's files together."""
    if table is None:
        return ""
    if table not in _digests:
        _digests[table] = hashlib.sha256(repr(sorted(data_files(table))).encode()).hexdigest()
    return _digests[table]


def column_or_nulls(rows: Any, name: str, kind: Any) -> Any:
    """A column in this Arrow type. It is all NULL if the rows were stored before their table had the column."""
    return rows[name].cast(kind) if name in rows.column_names else pa.chunked_array([pa.nulls(len(rows), kind)])
