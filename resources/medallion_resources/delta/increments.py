"""Which rows of a table an incremental reader has not read yet.

The reader stores a `Cursor` together with its own rows. On its next run, `unread` turns that cursor into an
`Increment`: the files that hold the rows that were appended meanwhile.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from medallion_resources.delta.protocol.file_changes import Alteration, FileChanges
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.row_ids import ARRIVED_IN, BATCH, ROW, SOURCE_ROW, RowIds, among
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import SourceRewritten


@dataclass(frozen=True)
class Cursor:
    """How far a reader has read a table.

    `table` is the table's Delta id, and `version` is the version that was read. These two are enough for as long as
    the log has all later commits. The other fields describe that version, to find the new rows without the log: its
    number of `rows`, a digest of the paths of its `files`, the time of its `newest_file`, the id of its last `update`,
    and for a bronze table the number of its last delivery (`batch`). `columns` is a digest of its columns' names and
    types, which a cursor that an earlier release stored lacks.
    """

    table: str
    version: int
    rows: int
    files: str
    newest_file: int
    update: int | None
    batch: int | None
    columns: str | None = None

    @classmethod
    def at(cls, table: TableVersion, batch: int | None) -> "Cursor":
        """The cursor of a reader that has read all of this version. `batch` is a bronze table's last delivery."""
        newest = max((file.modified for file in table.files), default=0)
        files, columns = _digest(table.files), _columns_digest(table)
        return cls(table.id, table.version, table.rows, files, newest, table.update, batch, columns)


@dataclass(frozen=True)
class Increment:
    """Some rows of a table: the `files` that hold them, in order of arrival, and the number of `rows`.

    Usually these are all rows of the files. If `after_batch` or `named` is set, they are only the rows of the bronze
    deliveries after `after_batch`, and the rows with the ids in `named`. If `after_update` is set, a compacted file
    counts only with the rows that later updates have brought. `skipped_commits` are the versions that a stream has
    passed over, because they changed rows.
    """

    files: list[DataFile]
    rows: int
    after_batch: int | None = None
    named: Sequence[RowIds] = ()
    after_update: int | None = None
    skipped_commits: Sequence[int] = ()

    @classmethod
    def of(cls, files: Iterable[DataFile]) -> "Increment":
        """All rows of these files."""
        ordered = sorted(files, key=lambda file: (file.modified, file.path))
        return cls(ordered, sum(file.rows for file in ordered))


def unread(table: TableVersion, cursor: Cursor | None, allow_our_deletes: bool = False) -> Increment:
    """The rows that were appended since `cursor` and are still in the table.

    Raises `SourceRewritten` rather than miss a row or give one twice, as when rows were updated or deleted. Set
    `allow_our_deletes` if the pipeline itself has deleted rows since, and the reader knows which rows those are.
    """
    if cursor is None:
        return Increment.of(table.files)
    if cursor.table != table.id or cursor.version > table.version:
        raise SourceRewritten(f"{table.name} was dropped and created again")
    appended = _appended_files(table, cursor.version, allow_our_deletes)
    if appended is not None and _still_stored(table, appended):
        return Increment.of(appended)
    if allow_our_deletes:
        if of_later_updates := _of_later_updates(table, cursor):
            return of_later_updates
        raise SourceRewritten(f"{table.name} has lost rows, and its log no longer says which of the others are new")
    return _unread_without_log(table, cursor)


def unread_of_bronze(table: TableVersion, last_batch: int, returned: Sequence[RowIds]) -> Increment:
    """The rows of the deliveries after `last_batch`, and the withdrawn rows that have `returned` to the table."""
    files, rows = [], 0
    for file, lowest_batch, highest_batch in table.bounds(BATCH):
        if not any(returned) and highest_batch is not None and highest_batch <= last_batch:
            continue
        stored = StagedFile.at(table.locate(file))
        if lowest_batch is not None and lowest_batch > last_batch and not stored.nulls(BATCH):
            count = stored.rows  # The usual case: all its rows are new, so none has to be read to count them.
        else:
            count = 0
            for ids in stored.batches([BATCH, ROW]):
                is_later = pc.greater(ids[BATCH], last_batch).fill_null(False)
                count += pc.or_(is_later, among(returned, ids, (BATCH, ROW))).true_count
        if count:
            files.append(file)
            rows += count
    return Increment(files, rows, last_batch, returned)


def rows_named(table: TableVersion, ids: RowIds, columns: tuple[str, str] = SOURCE_ROW) -> Increment:
    """The table's rows that have these ids. `columns` hold the id of each row."""
    files, rows = [], 0
    for file in table.files:
        stored = StagedFile.at(table.locate(file))
        batches = stored.batches(columns) if stored.has(columns) else ()
        if count := sum(ids.mask(batch, columns).true_count for batch in batches):
            files.append(file)
            rows += count
    return Increment(files, rows, named=[ids])


def changed(table: TableVersion, cursor: Cursor | None) -> bool:
    """Whether the table's rows may differ from what they were at `cursor`."""
    try:
        return cursor is None or unread(table, cursor).rows > 0 or has_other_columns(table, cursor)
    except SourceRewritten:
        return True


def has_other_columns(table: TableVersion, cursor: Cursor) -> bool:
    """Whether the table's columns may differ from what they were at `cursor`, which they can without any new row."""
    commits = table.commits_after(cursor.version)
    if table.maps_columns:  # A column can even be dropped and added again, with no change to any file.
        return any(commit is None or commit.sets_metadata for commit in commits)
    if cursor.columns:
        return cursor.columns != _columns_digest(table)
    return any(commit and commit.alteration for commit in commits)


def _appended_files(table: TableVersion, after: int, allow_our_deletes: bool) -> list[DataFile] | None:
    """The files with the rows that were appended after this version, or None if the log cannot say."""
    unread_files: list[DataFile] = []
    for commit in table.commits_after(after):
        if commit is None:
            return None
        if commit.alteration:
            unread_files = _after_alteration(table, unread_files, commit, commit.alteration)
            continue
        removed_paths = {action.path for action in commit.removed} if allow_our_deletes else set()
        is_our_delete = bool(removed_paths) and commit.update is not None
        if not is_our_delete and removed_paths and any(file.path in removed_paths for file in unread_files):
            return None  # Unread rows were compacted with others, and may have been deleted from the compacted file.
        added = _added_files(table, commit, may_remove_rows=is_our_delete)
        if added is None:
            return None
        if is_our_delete:
            # A rewritten file counts as unread if the file that it replaces was unread. The two have the same `update`.
            unread_updates = {file.update for file in unread_files if file.path in removed_paths} - {None}
            added = [file for file in added if file.update == commit.update or file.update in unread_updates]
            unread_files = [file for file in unread_files if file.path not in removed_paths]
        unread_files += added
    return unread_files


def _after_alteration(
    table: TableVersion, unread_files: Sequence[DataFile], commit: FileChanges, alteration: Alteration
) -> list[DataFile]:
    """The files that hold the rows of `unread_files` once the commit has renamed or widened columns.

    Those are usually their copies. A file that was compacted before has no copy, and is read with its former columns.
    """
    copies = {action.copy_of: table.file_of(action) for action in commit.added}
    columns_before = tuple((field["name"], json.dumps(field)) for field in alteration.former_fields)
    files = []
    for file in unread_files:
        former = [(alteration.renamed.get(name, name), field) for name, field in file.former_columns or columns_before]
        files.append(copies.get(file.path) or replace(file, former_columns=tuple(former)))
    return files


def _added_files(table: TableVersion, commit: FileChanges, may_remove_rows: bool) -> list[DataFile] | None:
    """The files that the commit added as changed data, or None if the rows of one of them cannot be known."""
    files = []
    for action in (action for action in commit.actions if action.changes_rows):
        if action.is_add:
            # delta-rs gives only the deletion vectors of the latest version.
            file = None if action.has_deletion_vector else table.file_of(action)
            if file is None:
                return None
            files.append(file)
        elif not may_remove_rows:
            raise SourceRewritten(
                f"rows of {table.name} were updated, deleted or overwritten (version {commit.version})"
            )
    return files


def _unread_without_log(table: TableVersion, cursor: Cursor) -> Increment:
    """Find the new rows from the table's present files alone, in the first of three ways that can be shown to work."""
    rows_gained = table.rows - cursor.rows

    # If the older files are exactly the files that were read, then the newer files are unread.
    older = [file for file in table.files if file.modified <= cursor.newest_file]
    if _digest(older) == cursor.files:
        return Increment.of(file for file in table.files if file.modified > cursor.newest_file)

    # The name of a file that the pipeline wrote has the id of its update, and later updates have greater ids.
    if cursor.update is not None:
        in_later_files = Increment.of(file for file in table.files if (file.update or 0) > cursor.update)
        for found in (in_later_files, _of_later_updates(table, cursor)):
            if found and found.rows == rows_gained:
                return found

    # Each row of a bronze table has the number of its delivery, even after a compaction.
    if cursor.batch is not None and rows_gained > 0:
        files = [file for file, _, highest in table.bounds(BATCH) if highest is None or highest > cursor.batch]
        return Increment(files, rows_gained, cursor.batch)
    raise SourceRewritten(f"{table.name} was compacted and cleaned up before all of its rows had been read")


def _of_later_updates(table: TableVersion, cursor: Cursor) -> Increment | None:
    """The rows that updates after the cursor's have brought. None if a file does not say that of its rows."""
    if cursor.update is None:
        return None
    files, rows = [], 0
    for file in Increment.of(table.files).files:
        if file.update:
            count = file.rows if file.update > cursor.update else 0
        else:
            stored = StagedFile.at(table.locate(file))
            if file.deleted or stored.nulls(ARRIVED_IN):
                return None
            count = sum(pc.greater(each[ARRIVED_IN], cursor.update).true_count for each in stored.batches([ARRIVED_IN]))
        if count:
            files.append(file)
            rows += count
    return Increment(files, rows, after_update=cursor.update)


def _still_stored(table: TableVersion, files: list[DataFile]) -> bool:
    """Whether all of the files can still be read. A compacted file can, until it is vacuumed."""
    current = {file.path for file in table.files} if files else set()
    return all(file.path in current or table.locate(file).exists() for file in files)


def _columns_digest(table: TableVersion) -> str:
    return hashlib.sha256(table.schema.simpleString().encode()).hexdigest()[:16]


def _digest(files: Iterable[DataFile]) -> str:
    names = sorted(f"{file.path} without {file.deleted}" if file.deleted else file.path for file in files)
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:32]
