"""The one reader of the files that a table's commits have added and removed.

Each commit of a Delta table is a log entry: a JSON file with one *action* on each line. An `add` action puts a Parquet
file into the table, and a `remove` action takes a file out.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote

from medallion_resources.delta.protocol.log import APPLICATION, entry_location, read_actions
from medallion_resources.storage.location import Location

# An *alteration* is a commit of ours that renames or widens columns. It replaces each file by a copy, and changes no
# row. Its `commitInfo` describes it under the first of these keys, and each copy names its original in a tag.
ALTERATION, COPY_OF = "medallionAlteration", "medallion.copyOf"


@dataclass(frozen=True)
class Alteration:
    """What an alteration did: the table's `former_fields` as JSON, and the new name of each `renamed` column."""

    former_fields: list[dict[str, Any]]
    renamed: dict[str, str]


@dataclass(frozen=True)
class FileAction:
    """An `add` or a `remove` action. `fields` is its JSON object, of which a `remove` may leave most out."""

    is_add: bool
    fields: Mapping[str, Any]

    @property
    def logged_path(self) -> str:
        """The file's path as the log spells it, with URL escapes."""
        return str(self.fields["path"])

    @property
    def path(self) -> str:
        return unquote(self.logged_path)

    @property
    def changes_rows(self) -> bool:
        """False if the commit only moved rows between files, as a compaction does."""
        return bool(self.fields.get("dataChange"))

    @property
    def copy_of(self) -> str | None:
        """For a file that an alteration added: the path of the file that it replaces."""
        path: str | None = (self.fields.get("tags") or {}).get(COPY_OF)
        return path

    @property
    def has_deletion_vector(self) -> bool:
        return bool(self.fields.get("deletionVector"))

    @property
    def partition_values(self) -> Mapping[str, str | None]:
        return self.fields.get("partitionValues") or {}

    @property
    def size(self) -> int:
        """The file's bytes, or 0 if the action does not say."""
        return self.fields.get("size") or 0

    @property
    def modified(self) -> int:
        """When the file was written, in milliseconds since 1970, or 0 if the action does not say."""
        return self.fields.get("modificationTime") or 0

    @property
    def rows(self) -> int | None:
        """The number of rows in the file, or None if the action has no statistics."""
        rows: int | None = json.loads(self.fields.get("stats") or "{}").get("numRecords")
        return rows


@dataclass(frozen=True)
class FileChanges:
    """What one commit did to a table's files.

    `actions` are in the order of the log entry. `update` is the id of the pipeline's update that made the commit, and
    is None for any other commit. `sets_metadata` says whether the commit stated the schema and properties anew.
    `change_files` are its part of the change data feed, if it wrote any. `timestamp` is the time that it states, in
    milliseconds since 1970.
    """

    version: int
    actions: list[FileAction]
    update: int | None
    sets_metadata: bool
    alteration: Alteration | None = None
    change_files: Sequence[FileAction] = ()
    timestamp: int | None = None

    @classmethod
    def parse(cls, version: int, entry: Iterable[Mapping[str, Any]]) -> Self:
        actions, update, sets_metadata, alteration = [], None, False, None
        change_files, timestamp = [], None
        for action in entry:
            if info := action.get("commitInfo"):
                timestamp = info.get("inCommitTimestamp") or info.get("timestamp")
            if "add" in action:
                actions.append(FileAction(is_add=True, fields=action["add"]))
            elif "remove" in action:
                actions.append(FileAction(is_add=False, fields=action["remove"]))
            elif "cdc" in action:
                change_files.append(FileAction(is_add=True, fields=action["cdc"]))
            elif "metaData" in action:
                sets_metadata = True
            elif ALTERATION in action.get("commitInfo", {}):
                alteration = Alteration(**action["commitInfo"][ALTERATION])
            elif action.get("txn", {}).get("appId") == APPLICATION:
                update = action["txn"]["version"]
        return cls(version, actions, update, sets_metadata, alteration, change_files, timestamp)

    @property
    def added(self) -> list[FileAction]:
        return [action for action in self.actions if action.is_add]

    @property
    def removed(self) -> list[FileAction]:
        return [action for action in self.actions if not action.is_add]


def read_file_changes(table: Location, versions: Iterable[int]) -> Iterator[FileChanges | None]:
    """Read the commits with these versions, one at a time. None stands for an entry that is gone or unreadable."""
    for version in versions:
        entry = read_actions(entry_location(table, version))
        yield None if entry is None else FileChanges.parse(version, entry)
