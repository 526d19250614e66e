"""A table's folder as formats 1 and 2 had it, when all that belonged to a table was beside its published rows.

    <lake>/silver/orders/_medallion              its states, sidecar files and pending commits
    <lake>/silver/orders/_changes, _snapshots    its change table and its snapshot table
    <lake>/silver/orders/_staging                the files of updates that were under way
    <lake>/silver/orders_quarantine              like `orders_fixes` and `orders_files`, a table beside the others

All of this is done file by file. No log is written, and a table need not open, so a damaged table moves like any other.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.migrations import state_format_2
from medallion_resources.delta.layout.copying import copy_table, read_files, write_missing
from medallion_resources.delta.layout.folders import (
    INNER_FOLDERS,
    RESTRICTED_FOLDER,
    STAGING_FOLDER,
    TableFolders,
    schemas_in,
)
from medallion_resources.delta.layout.names import TableNames
from medallion_resources.delta.layout.record import FORMAT
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.log import LOG_FOLDER
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest
from medallion_resources.delta.table_version import open_table, values_location
from medallion_resources.errors import DamagedTable, ResourceError, UnreadableManifest
from medallion_resources.storage.location import Location

_COMPANION_ENDING = re.compile(r"_(quarantine|fixes)(_auto)*$")
# The column that marks each kind of companion table.
_MARKS = {"quarantine": "_broken_rules", "fixes": "_detail"}
_STATE_FILE = re.compile(r"(\d+)\.state\.json\.gz")
# An update's folder in `_staging`, or a compaction's.
_STAGED = re.compile(r"\d{19}|[0-9a-f]{32}")
_DATA_FILE = re.compile(r"part-\d{19}-\d+\.parquet")


@dataclass
class OldFolder:
    """The folder `schema/table` of the lake at `root`. It may also hold another tool's table, or no table at all."""

    root: Location
    path: str
    # Filled in by `rewrite_states`. `states` has those that are not damaged, by the names of their files.
    has_states: bool = False
    states: dict[str, State] = field(default_factory=dict)
    written_values: list[Location] = field(default_factory=list)
    # Filled in by `copy_to_restricted`: the folder's Delta tables, and what is to be deleted, by its path in the lake.
    tables: list[str] = field(default_factory=list)
    old_copies: list[str] = field(default_factory=list)
    is_companion: bool = False

    @property
    def name(self) -> str:
        return self.path.replace("/", ".")

    @property
    def main_table(self) -> str:
        """For a quarantine or a table of fixes, the table that it belongs to. Otherwise the folder's own table."""
        return _COMPANION_ENDING.sub("", self.name) if self.is_companion else self.name

    def rewrite_states(self) -> None:
        """Store each state again in format 3, which earlier releases refuse. A damaged state is left as it is."""
        own_folder = self.root / self.path / OWN_FOLDER
        for match in filter(None, map(_STATE_FILE.fullmatch, own_folder.children())):
            self.has_states = True
            try:
                manifest = Manifest.read(own_folder / match[0])
                self.states[match[0]] = state_format_2.read_any_format(manifest, self.name)
            except (UnreadableManifest, KeyError, TypeError, ValueError):
                continue
            if manifest.format < FORMAT:
                published, values = state_format_2.in_format_3(manifest, self.name)
                if values:  # Until the lake has switched to format 3, readers look for these beside the state.
                    self.written_values.append(values_location(self._at(self.path), int(match[1])))
                    self.written_values[-1].replace(values.encoded())
                (own_folder / match[0]).replace(published.encoded())

    def copy_to_restricted(self, files_tables: Collection[str]) -> None:
        """Copy all that is restricted in format 3. `files_tables` are the known bronze tables behind `read_files`."""
        has_log = (self.root / self.path / LOG_FOLDER).exists()
        self.is_companion = self._is_companion() if has_log else _COMPANION_ENDING.search(self.name) is not None
        self.tables = [self.name] if has_log else []
        is_files_table = self.name in files_tables and any(each.kind_name == "bronze" for each in self.states.values())
        if has_log and (self.is_companion or is_files_table):
            self._copy_whole_table(self.path)
            return
        self._copy_sidecars()
        self._give_up_staged_files()
        for inner in INNER_FOLDERS:
            if not (self.root / self.path / inner / LOG_FOLDER).exists():
                self._copy_uncommitted_files(f"{self.path}/{inner}")
            elif has_log or self.has_states:
                self._copy_whole_table(f"{self.path}/{inner}")
                self.tables.append(f"{self.name}.{inner}")
        if not has_log and (self.is_companion or self.name.endswith("_files")):
            self._copy_uncommitted_files(self.path)

    def delete_late_manifests(self) -> None:
        """After the switch: delete what `rewrite_states` may have written when a quicker run had already cleaned up."""
        for file in self.written_values:
            file.delete()
        old, new = self.root / self.path, self.root / RESTRICTED_FOLDER / self.path
        if self.states and (new / LOG_FOLDER).exists() and not (old / LOG_FOLDER).exists():
            for name in self.states:
                (old / OWN_FOLDER / name).delete()

    def _is_companion(self) -> bool:
        """Whether the table is a quarantine or a table of fixes, and not a user's own table with such a name."""
        ending = _COMPANION_ENDING.search(self.name)
        if ending is None or self.has_states:
            return False
        try:
            table = open_table(self.name, self._at(self.path), TableNames())
            # Ours have hidden columns, which a user's copy lacks.
            return table is None or (_MARKS[ending[1]] in table.schema.names and shown(table.schema) != table.schema)
        except DamagedTable:
            return True  # It cannot say what it is, so it is locked away. Its name in SQL stays.
        except ResourceError:
            return False  # It uses Delta features that we never write.

    def _copy_whole_table(self, path: str) -> None:
        self._sync(copy_table(self._at(path), self._at(f"{RESTRICTED_FOLDER}/{path}")))
        self.old_copies.append(path)

    def _copy_sidecars(self) -> None:
        """Copy all manifests but the states. A damaged state is copied too, since it may still quote rows."""
        path = f"{self.path}/{OWN_FOLDER}"
        sidecars = {name: content for name, content in read_files(self.root / path).items() if name not in self.states}
        self._sync(write_missing(sidecars, self.root / RESTRICTED_FOLDER / path))
        self.old_copies += [f"{path}/{name}" for name in sidecars]

    def _give_up_staged_files(self) -> None:
        """Staged files are not copied, since the updates that staged them have been stopped."""
        staging = self.root / self.path / STAGING_FOLDER
        if staging.exists() and all(map(_STAGED.fullmatch, staging.children())):
            self.old_copies.append(f"{self.path}/{STAGING_FOLDER}")

    def _copy_uncommitted_files(self, path: str) -> None:
        """Copy the data files of a table that has no log yet. A pending commit may be about to create it with them."""
        paths = [f"{path}/{name}" for name in (self.root / path).children() if _DATA_FILE.fullmatch(name)]
        for each in paths:
            (self.root / each).copy(self.root / RESTRICTED_FOLDER / each)
        self._sync([self.root / RESTRICTED_FOLDER / each for each in paths])
        self.old_copies += paths

    def _at(self, path: str) -> TableFolders:
        return TableFolders(self.root / path, self.root / path, self.root, self.name)

    def _sync(self, files: list[Location]) -> None:
        sync_files(files, up_to=self.root)


def old_folders(root: Location) -> list[OldFolder]:
    """Every folder of the lake that may be a table's."""
    schemas = [name for name in schemas_in(root) if "." not in name and name != "lost+found"]
    folders = []
    for schema in sorted(schemas):
        names = [name for name, info in (root / schema).children().items() if not info.is_file and "." not in name]
        folders += [OldFolder(root, f"{schema}/{name}") for name in sorted(names)]
    return folders
