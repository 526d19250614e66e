"""The commits that a stream has yet to read, and the rows that it takes from them if it passes over changes."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from medallion_resources.delta.increments import Cursor, Increment, unread
from medallion_resources.delta.protocol.file_changes import FileAction, FileChanges
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.log import entry_location
from medallion_resources.delta.streams.options import StreamOptions
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import ResourceError, SourceRewritten


def first_unread_version(table: TableVersion, cursor: Cursor | None, options: StreamOptions, zone: str) -> int | None:
    """The first commit that the stream has to read. None if it starts with the table's present rows."""
    if cursor and (cursor.table != table.id or cursor.version > table.version):
        raise SourceRewritten(f"{table.name} was dropped and created again")
    after_cursor = cursor.version + 1 if cursor else None
    match options.start:
        case int(version):
            return max(version, after_cursor or 0)
        case dt.datetime() as time:
            return _first_version_since(table, time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone)), cursor)
        case "latest":
            return after_cursor or table.version + 1
    return after_cursor


def _first_version_since(table: TableVersion, time: dt.datetime, cursor: Cursor | None) -> int:
    first = table.version + 1
    for commit in table.commits_newest_first():
        if cursor and first == cursor.version + 1:
            break
        if commit is None:
            raise ResourceError(f"the log of {table.name} no longer goes back to {time}. Give a later start.")
        if commit_time(table, commit) < time.timestamp() * 1000:
            break
        first = commit.version
    return first


def commit_time(table: TableVersion, commit: FileChanges) -> int:
    """When the commit was made, in milliseconds since 1970."""
    return commit.timestamp or entry_location(table.location, commit.version).info().mtime_ns // 10**6


def commits_from(table: TableVersion, first: int) -> list[FileChanges]:
    """The commits from this version on. Raises `SourceRewritten` if their files may not have today's columns."""
    commits: list[FileChanges] = []
    for version, commit in enumerate(table.commits_after(first - 1), first):
        if commit is None:
            raise SourceRewritten(f"the log of {table.name} no longer has version {version}")
        commits.append(commit)
    # A change of columns matters only if the stream has to read files from before it: those that an earlier commit
    # adds, and those that this commit or an earlier one removes.
    has_earlier_files = False
    for commit in commits:
        has_earlier_files |= any(action.changes_rows for action in commit.removed)
        if commit.sets_metadata and has_earlier_files:
            _require_columns_kept(table, commit.version)
        has_earlier_files |= any(action.changes_rows for action in commit.added)
    return commits


def _require_columns_kept(table: TableVersion, version: int) -> None:
    today = {field.name: field.dataType.simpleString() for field in table.schema}
    for field in version_of(table, version - 1).schema:
        if today.get(field.name) != field.dataType.simpleString():
            raise SourceRewritten(
                f"the column {field.name} of {table.name} was changed before its earlier commits had been read"
            )


def version_of(table: TableVersion, version: int) -> TableVersion:
    """The table at an earlier version, of which only the log is needed."""
    return table if version == table.version else TableVersion(table.name, table.folders, table.names, version)


def stored_files(table: TableVersion, commit: FileChanges, actions: Sequence[FileAction]) -> list[DataFile]:
    """The files of these actions, with all their rows. Raises `SourceRewritten` if one has been vacuumed."""
    files = []
    for action in actions:
        file = table.file_of(action)
        info = file and table.locate(file).info()
        if not (file and info and info.is_file):
            raise SourceRewritten(f"a file of version {commit.version} of {table.name} was deleted before it was read")
        files.append(replace(file, size=info.size))
    return files


def appended_rows(table: TableVersion, cursor: Cursor | None, options: StreamOptions, zone: str) -> Increment:
    """The rows that a stream without a change feed has yet to read."""
    first = first_unread_version(table, cursor, options, zone)
    if first is None:
        return Increment.of(table.files)
    if cursor and first == cursor.version + 1:
        try:
            return unread(table, cursor)  # If no rows were changed, this needs neither the whole log nor old files.
        except SourceRewritten:
            if options.on_change == "fail":
                raise
    files, skipped = [], []
    for commit in commits_from(table, first):
        added = [action for action in commit.added if action.changes_rows]
        if any(action.changes_rows for action in commit.removed):
            if options.on_change == "fail" or (options.on_change == "skip_deletes" and added):
                raise SourceRewritten(
                    f"rows of {table.name} were updated, deleted or overwritten (version {commit.version})"
                )
            if options.on_change == "skip" or not added:
                skipped.append(commit.version)
                continue
        if any(action.has_deletion_vector for action in added):
            raise ResourceError(
                f"version {commit.version} of {table.name} has deletion vectors, with which ignoreChanges is not "
                "supported. Use skipChangeCommits or readChangeFeed."
            )
        files += stored_files(table, commit, added)
    return replace(Increment.of(files), skipped_commits=skipped)
