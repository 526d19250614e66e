"""How a table's rows differ from what a reader last saw, told as the files that were added and removed since.

`increments` serves readers that only take appended rows. This module serves readers that also follow deletes. Such a
reader changes only a part of its own table, so it also has to know that no other writer has changed the rest.
"""

from collections import Counter
from dataclasses import dataclass, replace

from medallion_resources.delta.increments import Cursor
from medallion_resources.delta.protocol.file_changes import FileAction
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.table_version import TableVersion


@dataclass(frozen=True)
class Difference:
    """The table now has its earlier rows, plus the rows of the `added` files, minus the rows of the `removed` files.

    A row that was only copied from a removed file to its rewritten file is on both sides.
    """

    added: list[DataFile]
    removed: list[DataFile]

    @property
    def rows(self) -> int:
        """The number of rows that have to be read to see the difference."""
        return sum(file.rows for file in (*self.added, *self.removed))


def difference(table: TableVersion, cursor: Cursor) -> Difference | None:
    """The files that were added and removed since `cursor`, or None if those cannot show the difference exactly.

    That is so when the log has been cleaned, a file has been vacuumed, or deletion vectors or column mapping are used.
    """
    if cursor.table != table.id or cursor.version > table.version or table.maps_columns:
        return None
    balance: Counter[str] = Counter()  # By path. A file that was added and then removed comes to 0.
    last_actions: dict[str, FileAction] = {}
    for commit in table.commits_after(cursor.version):
        if commit is None or commit.alteration:  # Its log entry is cleaned away, or earlier files have other columns.
            return None
        for action in (*commit.added, *commit.removed):
            if not action.changes_rows:
                continue
            # A `remove` action need not state its file's partition, and the file's rows cannot be read without that.
            lacks_partition = table.partition_by and not action.partition_values
            if action.has_deletion_vector or lacks_partition:
                return None
            balance[action.path] += 1 if action.is_add else -1
            last_actions[action.path] = action

    added: list[DataFile] = []
    removed: list[DataFile] = []
    for path in (path for path, count in balance.items() if count):
        file = _file_if_still_stored(table, last_actions[path])
        if file is None:
            return None
        (added if balance[path] > 0 else removed).append(file)
    rows_gained = sum(file.rows for file in added) - sum(file.rows for file in removed)
    return Difference(added, removed) if rows_gained == table.rows - cursor.rows else None


def is_as_we_left_it(table: TableVersion) -> bool:
    """Whether the log shows that no other writer has changed a row since the pipeline's last update."""
    for commit in table.commits_newest_first():
        if commit is None:  # Its log entry has been cleaned away.
            return False
        if commit.update is not None:  # Only the pipeline's own commits have an update id.
            return True
        if any(action.changes_rows for action in commit.actions):
            return False
    return False


def _file_if_still_stored(table: TableVersion, action: FileAction) -> DataFile | None:
    """The action's file with the size that it has in storage, or None if it has been vacuumed.

    The size is looked up because a `remove` action need not state one.
    """
    file = table.file_of(action)
    if file is None:
        return None
    size = table.locate(file).info().size
    return None if size is None else replace(file, size=size)
