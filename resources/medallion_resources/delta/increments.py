"""Which rows of a table a reader has not seen yet."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow.compute as pc

from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.log import locate_logged, read_actions
from medallion_resources.delta.protocol.row_ids import BATCH, ORIGIN, ROW, RowIds, among
from medallion_resources.delta.table_version import APPLICATION, TableVersion
from medallion_resources.errors import SourceRewritten


@dataclass(frozen=True)
class Cursor:
    """How far a reader has come. The version is enough while the log lasts; the rest outlives it."""

    table: str
    version: int
    rows: int
    files: str
    newest_file: int
    update: int | None
    batch: int | None

    @classmethod
    def at(cls, snapshot: TableVersion, batch: int | None) -> "Cursor":
        """`batch` is the last delivery of a bronze table."""
        newest = max((file.modified for file in snapshot.files), default=0)
        return cls(
            snapshot.id, snapshot.version, snapshot.rows, _digest(snapshot.files), newest, snapshot.update, batch
        )


@dataclass(frozen=True)
class Increment:
    """Files in order of arrival. With `after_batch` or `named`, only some of their rows are meant.

    Those are the rows of bronze's later deliveries, and the rows with these ids.
    """

    files: list[DataFile]
    rows: int
    after_batch: int | None = None
    named: Sequence[RowIds] = ()

    @classmethod
    def of(cls, files: Iterable[DataFile]) -> "Increment":
        ordered = sorted(files, key=lambda file: (file.modified, file.path))
        return cls(ordered, sum(file.rows for file in ordered))


def unread(snapshot: TableVersion, cursor: Cursor | None, is_pruned: bool = False) -> Increment:
    """The rows appended since `cursor` that are still there. Raises `SourceRewritten` rather than miss or repeat one.

    With `is_pruned`, our updates have taken rows out since, and the reader knows which.
    """
    if cursor is None:
        return Increment.of(snapshot.files)
    if cursor.table != snapshot.id or cursor.version > snapshot.version:
        raise SourceRewritten(f"{snapshot.name} was dropped and created again")
    appended = _appended(snapshot, cursor.version, is_pruned)
    if appended is not None and _still_stored(snapshot, appended):
        return Increment.of(appended)
    if is_pruned:
        raise SourceRewritten(f"{snapshot.name} has lost rows, and its log no longer says which of the others are new")
    expected = snapshot.rows - cursor.rows
    seen = [file for file in snapshot.files if file.modified <= cursor.newest_file]
    if _digest(seen) == cursor.files:
        return Increment.of(file for file in snapshot.files if file.modified > cursor.newest_file)
    if cursor.update is not None:
        ours = Increment.of(file for file in snapshot.files if (file.update or 0) > cursor.update)
        if ours.rows == expected:
            return ours
    if cursor.batch is not None and expected > 0:
        files = [file for file, _, high in snapshot.bounds(BATCH) if high is None or high > cursor.batch]
        return Increment(files, expected, cursor.batch)
    raise SourceRewritten(f"{snapshot.name} was compacted and cleaned up before all of its rows had been read")


def unread_of_bronze(snapshot: TableVersion, last_batch: int, returned: Sequence[RowIds]) -> Increment:
    """The rows of the deliveries after `last_batch`, and those of earlier ones that have `returned` to the table."""
    files, rows = [], 0
    for file, _, high in snapshot.bounds(BATCH):
        if any(returned) or high is None or high > last_batch:
            count = 0
            for ids in StagedFile.at(snapshot.locate(file)).batches([BATCH, ROW]):
                is_later = pc.greater(ids[BATCH], last_batch).fill_null(False)
                count += pc.or_(is_later, among(returned, ids, (BATCH, ROW))).true_count
            files += [file] if count else []
            rows += count
    return Increment(files, rows, last_batch, returned)


def rows_named(snapshot: TableVersion, ids: RowIds, columns: tuple[str, str] = ORIGIN) -> Increment:
    """The table's rows that have these ids, which are in `columns`."""
    files, rows = [], 0
    for file in snapshot.files:
        stored = StagedFile.at(snapshot.locate(file))
        batches = stored.batches(columns) if stored.has(columns) else ()
        if count := sum(ids.mask(batch, columns).true_count for batch in batches):
            files.append(file)
            rows += count
    return Increment(files, rows, named=[ids])


def changed(snapshot: TableVersion, cursor: Cursor | None) -> bool:
    """Whether the table's rows may differ from what they were at `cursor`."""
    try:
        return cursor is None or unread(snapshot, cursor).rows > 0 or _remapped(snapshot, cursor.version)
    except SourceRewritten:
        return True


def _remapped(snapshot: TableVersion, after: int) -> bool:
    """Under column mapping, a column can be dropped or renamed with no change to any file."""
    versions = range(after + 1, snapshot.version + 1) if snapshot.maps_columns else ()
    entries = (read_actions(snapshot.log_entry(version)) for version in versions)
    return any(actions is None or any("metaData" in action for action in actions) for actions in entries)


def _appended(snapshot: TableVersion, after: int, is_pruned: bool) -> list[DataFile] | None:
    """The files that commits since `after` added as new data, or None if the log no longer says."""
    files: list[DataFile] = []
    for version in range(after + 1, snapshot.version + 1):
        actions = read_actions(snapshot.log_entry(version))
        if actions is None:
            return None
        ours = next((a["txn"]["version"] for a in actions if a.get("txn", {}).get("appId") == APPLICATION), None)
        removed = {unquote(action["remove"]["path"]) for action in actions if "remove" in action}
        prunes = is_pruned and ours is not None and bool(removed)
        if is_pruned and removed and not prunes and removed & {file.path for file in files}:
            return None  # Unread rows were merged with others, and may have been taken out there.
        # What succeeds a file is unread if that file was.
        unread_updates = {ours, *(file.update for file in files if file.path in removed)} - {None}
        if prunes:
            files = [file for file in files if file.path not in removed]
        for action in actions:
            if action.get("remove", {}).get("dataChange") and not prunes:
                raise SourceRewritten(
                    f"rows of {snapshot.name} were updated, deleted or overwritten (version {version})"
                )
            if (add := action.get("add")) and add["dataChange"]:
                if add.get("deletionVector"):
                    return None  # Only the vectors of the latest version can be had.
                path = unquote(add["path"])
                location = locate_logged(snapshot.location, path)
                rows = json.loads(add.get("stats") or "{}").get("numRecords")
                if rows is None and not location.exists():
                    return None
                rows = StagedFile.at(location).rows if rows is None else rows
                partition = snapshot.partition_of(add["partitionValues"])
                file = DataFile(path, add["size"], rows, add["modificationTime"], partition)
                if not prunes or file.update in unread_updates:
                    files.append(file)
    return files


def _still_stored(snapshot: TableVersion, files: list[DataFile]) -> bool:
    current = {file.path for file in snapshot.files} if files else set()
    return all(file.path in current or snapshot.locate(file).exists() for file in files)


def _digest(files: Iterable[DataFile]) -> str:
    names = sorted(f"{file.path} without {file.deleted}" if file.deleted else file.path for file in files)
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:32]
