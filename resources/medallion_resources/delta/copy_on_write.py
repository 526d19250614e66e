"""Copy-on-write deletes: a file that holds a deleted row is replaced by a *rewritten file*, a copy without that row.

Arrow makes the copies, so the other rows stay exactly as they are. An engine is started only to have a cluster's
executors do that work on large files.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.rewriting import keep_rows, rewrite, unused_name
from medallion_resources.delta.protocol.row_ids import RowIds, among
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import DICTIONARY_BYTES, Engine
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class Matches:
    """The rows of a table that match a condition. `counts` has their number, by the path of each file that has any.

    `mask` gives for a file an Arrow array of booleans, which is true for each row that matches.
    """

    counts: Mapping[str, int]
    mask: Callable[[StagedFile], Any]


@dataclass(frozen=True)
class CopyOnWriteDelete:
    """A delete that is staged and not yet committed. `CopyOnWriteDelete(table)` deletes nothing.

    `remove` are the table's files that hold any deleted row. `rewritten_files` has, by the path of a removed file, a
    staged copy with the rows that stay; a file that loses all its rows has no copy. `deleted_rows` are staged files
    with the deleted rows, if the caller has asked to keep those.
    """

    table: TableVersion
    remove: Sequence[DataFile] = ()
    rewritten_files: dict[str, StagedFile] = field(default_factory=dict)
    deleted_rows: Sequence[StagedFile] = ()

    @property
    def deleted_row_count(self) -> int:
        """The number of rows in `deleted_rows`."""
        return sum(file.rows for file in self.deleted_rows)

    @property
    def remaining_files(self) -> list[StagedFile]:
        """The files that hold the table's rows after the delete."""
        return self.remaining_files_of(self.table.files)

    def remaining_files_of(self, files: Sequence[DataFile]) -> list[StagedFile]:
        """What remains of these files of the table: the files that lose no row, and then the rewritten files."""
        unchanged = _opened(self.table, self._unchanged(files))
        return [*unchanged, *(copy for _, copy in self._with_copies(files))]

    def read(self, engine: Engine, files: Sequence[DataFile]) -> DataFrame:
        """The rows that remain of these files of the table."""
        remaining = self._unchanged(files)
        for file, copy in self._with_copies(files):
            address = f"file://{copy.location}" if copy.location.local else str(copy.location)
            remaining.append(replace(file, path=address, size=copy.location.info().size, rows=copy.rows))
        return self.table.read(engine, remaining)

    def added_to(self, write: Write) -> Write:
        """Return a write to the table that does what `write` does, and also this delete."""
        return replace(write, remove=[*write.remove, *self.remove], rewritten_files=self._with_copies(self.remove))

    def added_to_companion(self, update: Update, write: Write) -> Write:
        """Like `added_to`, for a table that is committed after the update's own table, such as a quarantine.

        Such a table may be compacted while its commit is pending, and the files to remove would then be gone. So the
        write replaces the table, with copies of all the rows that stay.
        """
        if not self.remove:
            return write
        unchanged = _opened(self.table, self._unchanged(self.table.files))
        copies = itertools.chain(*stage_copies(update, unchanged, StagedFile.batches))
        return replace(write, files=[*copies, *self.rewritten_files.values(), *write.files], replace=True)

    def _unchanged(self, files: Sequence[DataFile]) -> list[DataFile]:
        removed = {file.path for file in self.remove}
        return [file for file in files if file.path not in removed]

    def _with_copies(self, files: Sequence[DataFile]) -> list[tuple[DataFile, StagedFile]]:
        return [(file, self.rewritten_files[file.path]) for file in files if file.path in self.rewritten_files]


def delete_rows(
    update: Update, table: TableVersion, ids: Sequence[RowIds], columns: tuple[str, str]
) -> CopyOnWriteDelete:
    """Stage a delete of the rows with these ids, and keep a copy of those rows. `columns` hold the id of each row."""
    if not any(ids):
        return CopyOnWriteDelete(table)
    matches = find_matching_rows(update, table, columns, lambda rows: among(ids, rows, columns))
    return delete_and_copy_matching(update, table, matches)


def find_matching_rows(
    update: Update, table: TableVersion, columns: Sequence[str], condition: Callable[[Any], Any]
) -> Matches:
    """Find the rows that match `condition`, which may be sent to a cluster's executors.

    `condition` takes an Arrow batch of `columns`, and returns a boolean for each row. NULL is no match, and neither is
    any row of a file that lacks one of the columns.
    """

    def mask(file: StagedFile) -> Any:
        return pa.concat_arrays([condition(rows).fill_null(False) for rows in file.batches(columns)])

    def count(file: StagedFile) -> int:
        return mask(file).true_count if file.rows and file.has(columns) else 0

    table.require_plain()
    counts = map_files(update.engine, count, _opened(table, table.files), columns)
    return Matches({file.path: rows for file, rows in zip(table.files, counts, strict=True) if rows}, mask)


def delete_matching(update: Update, table: TableVersion, matches: Matches) -> CopyOnWriteDelete:
    """Stage a delete of the rows that match."""
    remove = [file for file in table.files if file.path in matches.counts]

    def other_rows(file: StagedFile) -> Iterator[Any]:
        is_kept = pc.invert(matches.mask(file))
        return keep_rows(file.batches(), is_kept) if is_kept.true_count else iter(())

    copies = stage_copies(update, _opened(table, remove), other_rows)
    rewritten_files = {file.path: copy[0] for file, copy in zip(remove, copies, strict=True) if copy}
    return CopyOnWriteDelete(table, remove, rewritten_files)


def delete_and_copy_matching(update: Update, table: TableVersion, matches: Matches) -> CopyOnWriteDelete:
    """Stage a delete of the rows that match, and keep a copy of those rows in `deleted_rows`."""
    delete = delete_matching(update, table, matches)
    files = _opened(table, delete.remove)
    copies = stage_copies(update, files, lambda file: keep_rows(file.batches(), matches.mask(file)))
    return replace(delete, deleted_rows=list(itertools.chain(*copies)))


def stage_copies(
    update: Update, files: Sequence[StagedFile], rows_of: Callable[[StagedFile], Iterator[Any]]
) -> list[list[StagedFile]]:
    """Stage a copy of each file, with the Arrow batches that `rows_of` gives for it. Executors may do the work.

    Each file's copy is returned as a list, which is empty if no row is left.
    """
    if not files:
        return []
    prefix = update.scratch()
    return map_files(update.engine, lambda file: _write_copy(unused_name(prefix), rows_of(file)), files)


def stage_filtered_copy(update: Update, file: StagedFile, mask: Any) -> list[StagedFile]:
    """Stage a copy of the file with only the rows for which `mask` is true. The list is empty if there are none."""
    return _write_copy(update.scratch(), keep_rows(file.batches(), mask)) if mask.true_count else []


def stage_changed_copy(update: Update, file: StagedFile, change: Callable[[Any], Any]) -> list[StagedFile]:
    """Stage a copy of the file, with `change` applied to each Arrow batch. The list is empty if no row is left."""
    return _write_copy(update.scratch(), map(change, file.batches()))


def _opened(table: TableVersion, files: Sequence[DataFile]) -> list[StagedFile]:
    return [StagedFile.at(table.locate(file)) for file in files]


def _write_copy(target: Location, batches: Iterator[Any]) -> list[StagedFile]:
    first = next(batches, None)
    if first is None:
        return []
    all_batches = itertools.chain([first], batches)
    copy = rewrite(target, first.schema, all_batches, dictionary_bytes=DICTIONARY_BYTES)
    return [copy] if copy.rows else []
