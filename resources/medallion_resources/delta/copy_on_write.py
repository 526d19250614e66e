"""Taking rows out of a table's files by their values. The other rows are copied as they are, without an engine."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.rewriting import keep_rows, rewrite
from medallion_resources.delta.protocol.row_ids import RowIds, among
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import DICTIONARY_BYTES, Engine

# By a file's path, an Arrow array that says of each of its rows whether it is meant.
Masks = Mapping[str, Any]


@dataclass(frozen=True)
class CopyOnWriteDelete:
    """A table as it will be without some rows.

    `remove` are the files that hold any, and `rewritten_files` have what is left of each, by its path.
    `taken` has the rows.
    """

    table: TableVersion
    remove: Sequence[DataFile] = ()
    rewritten_files: dict[str, StagedFile] = field(default_factory=dict)
    taken: Sequence[StagedFile] = ()

    @property
    def rows_taken(self) -> int:
        return sum(file.rows for file in self.taken)

    @property
    def standing(self) -> list[StagedFile]:
        """The files that hold the rows that are left."""
        return self.left_of(self.table.files)

    def left_of(self, files: Sequence[DataFile]) -> list[StagedFile]:
        """Those of the table's files that stay, and the successors of the others."""
        removed = {file.path for file in self.remove}
        others = [StagedFile.at(self.table.locate(file)) for file in files if file.path not in removed]
        return [*others, *(self.rewritten_files[file.path] for file in files if file.path in self.rewritten_files)]

    def read(self, engine: Engine, files: Sequence[DataFile]) -> DataFrame:
        """The rows that these files of the table are left with."""
        removed = {file.path for file in self.remove}
        standing = [file for file in files if file.path not in removed]
        for file in (file for file in files if file.path in self.rewritten_files):
            left = self.rewritten_files[file.path]
            address = f"file://{left.location}" if left.location.local else str(left.location)
            standing.append(replace(file, path=address, size=left.location.info().size, rows=left.rows))
        return self.table.read(engine, standing)

    def added_to(self, write: Write) -> Write:
        """A write to the table that also takes the rows out."""
        rewritten_files = [
            (file, self.rewritten_files[file.path]) for file in self.remove if file.path in self.rewritten_files
        ]
        return replace(write, remove=[*write.remove, *self.remove], rewritten_files=rewritten_files)

    def added_to_companion(self, update: Update, write: Write) -> Write:
        """A companion is replaced whole, so that its commit holds even if it is compacted before that is made."""
        if not self.remove:
            return write
        removed = {file.path for file in self.remove}
        others = [StagedFile.at(self.table.locate(file)) for file in self.table.files if file.path not in removed]
        copies = [copy for file in others for copy in rewritten(update, file, lambda rows: rows)]
        return replace(write, files=[*copies, *self.rewritten_files.values(), *write.files], replace=True)


def delete_rows(
    update: Update, table: TableVersion, ids: Sequence[RowIds], columns: tuple[str, str]
) -> CopyOnWriteDelete:
    """Without the rows that have these ids. `columns` hold each row's id."""
    if not any(ids):
        return CopyOnWriteDelete(table)
    return taking(update, table, holders(table, columns, lambda rows: among(ids, rows, columns)))


def holders(table: TableVersion, columns: Sequence[str], is_meant: Callable[[Any], Any]) -> Masks:
    """The files that have rows that are meant. `is_meant` says so of each row in a batch of these `columns`."""
    table.require_plain()
    masks = {}
    for file in table.files:
        stored = StagedFile.at(table.locate(file))
        if stored.rows and stored.has(columns):
            masks[file.path] = pa.concat_arrays([is_meant(rows).fill_null(False) for rows in stored.batches(columns)])
    return {path: mask for path, mask in masks.items() if mask.true_count}


def without(update: Update, table: TableVersion, masks: Masks) -> CopyOnWriteDelete:
    """Without the rows that are meant."""
    remove, rewritten_files = [file for file in table.files if file.path in masks], {}
    for file in remove:
        for left in filtered(update, StagedFile.at(table.locate(file)), pc.invert(masks[file.path])):
            rewritten_files[file.path] = left
    return CopyOnWriteDelete(table, remove, rewritten_files)


def taking(update: Update, table: TableVersion, masks: Masks) -> CopyOnWriteDelete:
    """Without the rows that are meant, and with a copy of those."""
    pruned = without(update, table, masks)
    copies = [filtered(update, StagedFile.at(table.locate(file)), masks[file.path]) for file in pruned.remove]
    return replace(pruned, taken=[copy for each in copies for copy in each])


def filtered(update: Update, file: StagedFile, mask: Any) -> list[StagedFile]:
    """Stage a copy of the file with only the rows for which `mask` is true. The list is empty if there are none."""
    return _stage_copy(update, keep_rows(file.batches(), mask)) if mask.true_count else []


def rewritten(update: Update, file: StagedFile, change: Callable[[Any], Any]) -> list[StagedFile]:
    """Stage a copy of the file, with `change` applied to each Arrow batch. The list is empty if no row is left."""
    return _stage_copy(update, map(change, file.batches()))


def _stage_copy(update: Update, batches: Iterator[Any]) -> list[StagedFile]:
    first = next(batches, None)
    if first is None:
        return []
    all_batches = itertools.chain([first], batches)
    copy = rewrite(update.scratch(), first.schema, all_batches, dictionary_bytes=DICTIONARY_BYTES)
    return [copy] if copy.rows else []
