"""Which rows of a table a reader has not seen yet."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from medallion_resources.delta.files import DataFile, StagedFile
from medallion_resources.delta.log import read_actions
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.errors import SourceRewritten

BATCH = "_batch"
ROW = "_row"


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
    def at(cls, snapshot: Snapshot, batch: int | None) -> "Cursor":
        """`batch` is the last delivery of a bronze table."""
        newest = max((file.modified for file in snapshot.files), default=0)
        return cls(
            snapshot.id, snapshot.version, snapshot.rows, _digest(snapshot.files), newest, snapshot.update, batch
        )


@dataclass(frozen=True)
class Increment:
    """Files in order of arrival. With `after_batch`, they also hold old rows, up to and including that batch."""

    files: list[DataFile]
    rows: int
    after_batch: int | None = None

    @classmethod
    def of(cls, files: Iterable[DataFile]) -> "Increment":
        ordered = sorted(files, key=lambda file: (file.modified, file.path))
        return cls(ordered, sum(file.rows for file in ordered))


def unread(snapshot: Snapshot, cursor: Cursor | None) -> Increment:
    """The rows appended since `cursor`. Raises `SourceRewritten` rather than miss or repeat one."""
    if cursor is None:
        return Increment.of(snapshot.files)
    if cursor.table != snapshot.id or cursor.version > snapshot.version:
        raise SourceRewritten(f"{snapshot.name} was dropped and created again")
    appended = _appended(snapshot, cursor.version)
    if appended is not None and _still_stored(snapshot, appended):
        return Increment.of(appended)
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


def changed(snapshot: Snapshot, cursor: Cursor | None) -> bool:
    """Whether the table's rows may differ from what they were at `cursor`."""
    try:
        return cursor is None or unread(snapshot, cursor).rows > 0 or _remapped(snapshot, cursor.version)
    except SourceRewritten:
        return True


def _remapped(snapshot: Snapshot, after: int) -> bool:
    """Under column mapping, a column can be dropped or renamed with no change to any file."""
    versions = range(after + 1, snapshot.version + 1) if snapshot.maps_columns else ()
    entries = (read_actions(snapshot.log_entry(version)) for version in versions)
    return any(actions is None or any("metaData" in action for action in actions) for actions in entries)


def _appended(snapshot: Snapshot, after: int) -> list[DataFile] | None:
    """The files that commits since `after` added as new data, or None if the log no longer says."""
    files = []
    for version in range(after + 1, snapshot.version + 1):
        actions = read_actions(snapshot.log_entry(version))
        if actions is None:
            return None
        for action in actions:
            if action.get("remove", {}).get("dataChange"):
                raise SourceRewritten(
                    f"rows of {snapshot.name} were updated, deleted or overwritten (version {version})"
                )
            if (add := action.get("add")) and add["dataChange"]:
                if add.get("deletionVector"):
                    return None  # Only the vectors of the latest version can be had.
                path = unquote(add["path"])
                rows = json.loads(add.get("stats") or "{}").get("numRecords")
                if rows is None and not (snapshot.location / path).exists():
                    return None
                rows = StagedFile.at(snapshot.location / path).rows if rows is None else rows
                files.append(
                    DataFile(
                        path, add["size"], rows, add["modificationTime"], snapshot.partition_of(add["partitionValues"])
                    )
                )
    return files


def _still_stored(snapshot: Snapshot, files: list[DataFile]) -> bool:
    current = {file.path for file in snapshot.files} if files else set()
    return all(file.path in current or snapshot.locate(file).exists() for file in files)


def _digest(files: Iterable[DataFile]) -> str:
    names = sorted(f"{file.path} without {file.deleted}" if file.deleted else file.path for file in files)
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:32]
