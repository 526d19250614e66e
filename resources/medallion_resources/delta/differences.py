"""What has become of a table's rows since a reader last read all of them, as files that came and files that went."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from medallion_resources.delta.increments import Cursor
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.log import read_actions
from medallion_resources.delta.table_version import APPLICATION, TableVersion


@dataclass(frozen=True)
class Difference:
    """The table's rows are those that it had, with those of the `added` files and without those of the `removed`.

    A row that was only copied is in both.
    """

    added: list[DataFile]
    removed: list[DataFile]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in (*self.added, *self.removed))


def difference(table: TableVersion, cursor: Cursor) -> Difference | None:
    """None if the log or the files no longer say, as after a vacuum, or if deletion vectors have changed."""
    if cursor.table != table.id or cursor.version > table.version or table.maps_columns:
        return None
    balance: Counter[str] = Counter()
    logged: dict[str, dict[str, Any]] = {}
    for version in range(cursor.version + 1, table.version + 1):
        actions = read_actions(table.log_entry(version))
        if actions is None:
            return None
        for kind, step in (("add", 1), ("remove", -1)):
            for action in (each[kind] for each in actions if kind in each and each[kind]["dataChange"]):
                if action.get("deletionVector") or (table.partition_by and not action.get("partitionValues")):
                    return None
                balance[unquote(action["path"])] += step
                logged[unquote(action["path"])] = action
    files = {path: _data_file(table, path, logged[path]) for path, count in balance.items() if count}
    added = [file for path, file in files.items() if file and balance[path] > 0]
    removed = [file for path, file in files.items() if file and balance[path] < 0]
    gained = sum(file.rows for file in added) - sum(file.rows for file in removed)
    return Difference(added, removed) if all(files.values()) and gained == table.rows - cursor.rows else None


def is_as_we_left_it(table: TableVersion) -> bool:
    """Whether the log shows that nobody has changed a row since our last update."""
    for version in range(table.version, -1, -1):
        actions = read_actions(table.log_entry(version))
        if actions is None:
            return False
        if any(action.get("txn", {}).get("appId") == APPLICATION for action in actions):
            return True
        if any(action.get(kind, {}).get("dataChange") for action in actions for kind in ("add", "remove")):
            return False
    return False


def _data_file(table: TableVersion, path: str, action: dict[str, Any]) -> DataFile | None:
    location = table.locate(DataFile(path, 0, 0, 0))
    size = location.info().size
    if size is None:
        return None
    rows = json.loads(action.get("stats") or "{}").get("numRecords")
    partition = table.partition_of(action.get("partitionValues") or {})
    return DataFile(path, size, StagedFile.at(location).rows if rows is None else rows, 0, partition)
