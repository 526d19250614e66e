"""Taking rows out of a table's files by their values. The other rows are copied as they are, without an engine."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from medallion_resources.delta.files import DataFile, StagedFile
from medallion_resources.delta.row_ids import RowIds, among
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Update, Write
from medallion_resources.engine import Engine

# Says of each row in a batch whether it is meant.
Mask = Callable[[Any], Any]


@dataclass(frozen=True)
class Pruned:
    """A table as it will be without some rows.

    `remove` are the files that hold any, and `successors` have what is left of each, by its path. `taken` has the rows.
    """

    table: Snapshot
    remove: Sequence[DataFile] = ()
    successors: dict[str, StagedFile] = field(default_factory=dict)
    taken: Sequence[StagedFile] = ()

    @property
    def rows_taken(self) -> int:
        return sum(file.rows for file in self.taken)

    @property
    def standing(self) -> list[StagedFile]:
        """The files that hold the rows that are left."""
        removed = {file.path for file in self.remove}
        others = [StagedFile.at(self.table.locate(file)) for file in self.table.files if file.path not in removed]
        return [*others, *self.successors.values()]

    def read(self, engine: Engine, files: Sequence[DataFile]) -> DataFrame:
        """The rows that these files of the table are left with."""
        removed = {file.path for file in self.remove}
        standing = [file for file in files if file.path not in removed]
        for file in (file for file in files if file.path in self.successors):
            left = self.successors[file.path]
            address = f"file://{left.location}" if left.location.local else str(left.location)
            standing.append(replace(file, path=address, size=left.location.info().size, rows=left.rows))
        return self.table.read(engine, standing)

    def added_to(self, write: Write) -> Write:
        """A write to the table that also takes the rows out."""
        successors = [(file, self.successors[file.path]) for file in self.remove if file.path in self.successors]
        return replace(write, remove=[*write.remove, *self.remove], successors=successors)

    def added_to_companion(self, update: Update, write: Write) -> Write:
        """A companion is replaced whole, so that its commit holds even if it is compacted before that is made."""
        if not self.remove:
            return write
        removed = {file.path for file in self.remove}
        others = [StagedFile.at(self.table.locate(file)) for file in self.table.files if file.path not in removed]
        copies = [copy for file in others for copy in rewritten(update, file, lambda rows: rows)]
        return replace(write, files=[*copies, *self.successors.values(), *write.files], replace=True)


def prune(update: Update, table: Snapshot, ids: Sequence[RowIds], columns: tuple[str, str]) -> Pruned:
    """Without the rows that have these ids. `columns` hold each row's id."""
    if not any(ids):
        return Pruned(table)

    def is_named(rows: Any) -> Any:
        return among(ids, rows, columns)

    return with_taken(update, without(update, table, holders(table, columns, is_named), is_named), is_named)


def holders(table: Snapshot, columns: Sequence[str], is_meant: Mask) -> dict[str, int]:
    """By path, the files that have any rows that are meant, with how many. `is_meant` needs only these `columns`."""
    table.require_plain()
    counts = {}
    for file in table.files:
        stored = StagedFile.at(table.locate(file))
        if stored.has(columns):
            counts[file.path] = sum(is_meant(rows).true_count for rows in stored.batches(columns))
    return {path: count for path, count in counts.items() if count}


def without(update: Update, table: Snapshot, holding: Mapping[str, int], is_meant: Mask) -> Pruned:
    """Without the rows that are meant, whose `holders` are given."""
    remove, successors = [file for file in table.files if file.path in holding], {}
    for file in (file for file in remove if holding[file.path] < file.rows):
        stored = StagedFile.at(table.locate(file))
        (successors[file.path],) = rewritten(update, stored, lambda rows: rows.filter(pc.invert(is_meant(rows))))
    return Pruned(table, remove, successors)


def with_taken(update: Update, pruned: Pruned, is_meant: Mask) -> Pruned:
    """With a copy of the rows that were taken out. A file that loses all its rows serves as its own."""
    taken = []
    for file in pruned.remove:
        stored = StagedFile.at(pruned.table.locate(file))
        is_split = file.path in pruned.successors
        taken += rewritten(update, stored, lambda rows: rows.filter(is_meant(rows))) if is_split else [stored]
    return replace(pruned, taken=taken)


def rewritten(update: Update, file: StagedFile, change: Callable[[Any], Any]) -> list[StagedFile]:
    """A staged copy of the file, with `change` made to each batch of rows. There is none if no row is left."""
    batches = map(change, file.batches())
    first = next(batches, None)
    if first is None:
        return []
    location = update.scratch()
    with location.create() as stream, pq.ParquetWriter(stream, first.schema, store_schema=False) as writer:
        for rows in itertools.chain([first], batches):
            if len(rows):
                writer.write_batch(rows)
    copy = StagedFile.at(location)
    return [copy] if copy.rows else []
