"""Reading a Delta table's change data feed: one row for each insert and delete, and two for each update.

A commit that has *change files* describes its changes in those. In any other commit, the rows of each added file are
inserts, and the rows of each removed file are deletes.
"""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_resources.delta.protocol.file_changes import FileChanges
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.streams.commits import commit_time, commits_from, stored_files, version_of
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.errors import ResourceError

FEED_PROPERTY = "delta.enableChangeDataFeed"
CHANGE_TYPE, COMMIT_VERSION, COMMIT_TIMESTAMP = "_change_type", "_commit_version", "_commit_timestamp"
FEED_FIELDS = [
    T.StructField(CHANGE_TYPE, T.StringType()),
    T.StructField(COMMIT_VERSION, T.LongType()),
    T.StructField(COMMIT_TIMESTAMP, T.TimestampType()),
]
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@dataclass(frozen=True)
class ChangedFiles:
    """Files of one commit whose rows all have one `change_type`. That is None for change files, which state their own.

    `time` is that of the commit, in milliseconds since 1970.
    """

    version: int
    time: int
    change_type: str | None
    files: Sequence[DataFile]


@dataclass(frozen=True)
class FeedIncrement:
    """The changes that a reader of a feed has yet to read, oldest first."""

    changes: Sequence[ChangedFiles]

    @property
    def rows(self) -> int:
        return sum(file.rows for each in self.changes for file in each.files)

    def read(self, engine: Engine, table: TableVersion) -> DataFrame:
        """The changes, with the table's columns and then the `FEED_FIELDS`."""
        frames = []
        for each in self.changes:
            if each.change_type:
                rows = table.read(engine, each.files).withColumn(CHANGE_TYPE, F.lit(each.change_type))
            else:
                rows = table.read(engine, each.files, FEED_FIELDS[:1])
            time = F.lit(_EPOCH + dt.timedelta(milliseconds=each.time))
            frames.append(rows.withColumns({COMMIT_VERSION: F.lit(each.version).cast("long"), COMMIT_TIMESTAMP: time}))
        return union(frames)


def changes_from(table: TableVersion, first: int | None) -> FeedIncrement:
    """The changes from the version `first` on. With None, the table's present rows, as inserts of its last commit."""
    if not has_feed(table):
        raise ResourceError(f"{table.name} has no change data feed. Set its table property {FEED_PROPERTY} to true.")
    if clash := next((field.name for field in FEED_FIELDS if field.name in map(str.lower, table.schema.names)), None):
        raise ResourceError(f"{table.name} has its own column {clash}, so its change data feed cannot be read.")
    if first is None:
        latest = next(table.commits_newest_first())
        time = commit_time(table, latest) if latest else max((file.modified for file in table.files), default=0)
        return FeedIncrement([ChangedFiles(table.version, time, "insert", table.files)])
    changes = [each for commit in commits_from(table, first) for each in _changes_of(table, commit)]
    return FeedIncrement([each for each in changes if each.files])


def has_feed(table: TableVersion) -> bool:
    return bool(table.properties.get(FEED_PROPERTY, "").lower() == "true")


def _changes_of(table: TableVersion, commit: FileChanges) -> list[ChangedFiles]:
    version, time = commit.version, commit_time(table, commit)
    if commit.change_files:
        return [ChangedFiles(version, time, None, stored_files(table, commit, commit.change_files))]
    added = [action for action in commit.added if action.changes_rows]
    removed = [action for action in commit.removed if action.changes_rows]
    if removed and not has_feed(version_of(table, version)):
        raise ResourceError(f"{table.name} had no change data feed at version {version}. Start at a later version.")
    stored_files(table, commit, removed)  # Raises if one is gone.
    inserted = stored_files(table, commit, added)
    if not removed and not any(action.has_deletion_vector for action in added):
        return [ChangedFiles(version, time, "insert", inserted)]
    # A commit that changes a deletion vector removes its file and adds it again. So compare the versions around it.
    paths = {action.path for action in (*added, *removed)}
    before = _rows_by_file(version_of(table, version - 1), paths) if removed else {}
    after = _rows_by_file(version_of(table, version), paths)
    return [
        ChangedFiles(version, time, "delete", _rows_only_in(before, after)),
        ChangedFiles(version, time, "insert", _rows_only_in(after, before)),
    ]


def _rows_by_file(table: TableVersion, paths: Collection[str]) -> dict[str, DataFile]:
    """The table's files with these paths, each with the rows that are not deleted as its `chosen_rows`."""
    files = [file for file in table.files if file.path in paths]
    return {file.path: replace(file, chosen_rows=table.rows_meant(file)) for file in files}


def _rows_only_in(files: Mapping[str, DataFile], others: Mapping[str, DataFile]) -> list[DataFile]:
    """The `files`, without the rows that the same files have among the `others`."""
    found = []
    for path, file in files.items():
        chosen = pc.and_not(file.chosen_rows, others[path].chosen_rows) if path in others else file.chosen_rows
        if chosen.true_count:
            found.append(replace(file, rows=chosen.true_count, deleted=chosen.false_count, chosen_rows=chosen))
    return found
