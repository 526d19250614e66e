"""A lake: Delta tables by name, and the record of what it holds. `layout/` says how it is laid out."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from medallion_resources.delta.layout.catalogs import Catalogs
from medallion_resources.delta.layout.folders import (
    CATALOGS_FOLDER,
    CatalogFolders,
    TableFolders,
    has_old_layout,
    schemas_in,
)
from medallion_resources.delta.layout.names import UNNAMED_CATALOG, TableNames, is_inner, split_catalog
from medallion_resources.delta.layout.record import FORMAT, LakeRecord, StoredRecord, TableRecord
from medallion_resources.delta.layout.renames import Rename, was_renamed
from medallion_resources.delta.protocol.delta_rs import create_from_rows
from medallion_resources.delta.protocol.log import LOG_FOLDER
from medallion_resources.delta.table_version import TableVersion, open_table
from medallion_resources.errors import STORAGE_ERRORS, ReadOnlyCatalog, WrongSetting
from medallion_resources.storage.location import Location
from medallion_resources.storage.schemes import Scheme

_READ_ATTEMPTS = 4
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class LakeView:
    """What one pipeline or command says about the tables that it uses. All names are its own, local ones."""

    # Each table, with the catalog that is meant by its name.
    catalogs: Mapping[str, str | None] = field(default_factory=dict)
    # The tables that are restricted as a whole, such as quarantines. This decides where a new table is made.
    restricted: Collection[str] = frozenset()
    # The catalogs, and the single tables, that are outside the lake's folder.
    catalog_places: Mapping[str, Location] = field(default_factory=dict)
    elsewhere: Mapping[str, TableFolders] = field(default_factory=dict)
    # This becomes a new lake's first catalog. Without one, the first in `catalogs` does.
    default_catalog: str | None = None
    # The renames that it declares. Each may have been carried out long ago, or be of a table that the lake never had.
    renames: Sequence[Rename] = ()
    # The `marks` and `reads` of each table that it defines, as they are today. The record has those of its last run.
    declared: Mapping[str, TableRecord] = field(default_factory=dict)


@dataclass
class _Reading:
    """One version of the lake's record, and all that has been worked out from it.

    A later record gets a new reading. So what a thread was still working out from the earlier record is not kept.
    """

    stored: StoredRecord
    layout_format: int | None = None
    catalogs: Catalogs | None = None
    names: TableNames | None = None
    folders: dict[str, TableFolders] = field(default_factory=dict)
    opened: dict[str, TableVersion | None] = field(default_factory=dict)


class Lake:
    """The Delta tables of one lake. A Dagster asset can ask for it as the resource `medallion_lake`.

    The lake is at `root`, and its tables have the local names of one `view`. Making a `Lake` reads nothing yet.
    The threads of a run share one.
    """

    def __init__(self, root: Location, view: LakeView | None = None) -> None:
        self.root = root
        self.view = view or LakeView()
        self._latest_reading: _Reading | None = None
        self._changing_record = threading.RLock()
        for place in (root, *self.view.catalog_places.values()):
            if escape := re.search(r"%[0-9A-Fa-f]{2}", place.address):
                raise WrongSetting(
                    f"The lake's path holds {escape[0]}, which delta-rs misreads. Choose another --lake."
                )
            if place.local and os.path.isfile(place.path):
                raise WrongSetting(f"{place} is a file. A lake is the folder that has the tables, such as ./lake.")
        for place in self._given_places:
            if not place.scheme.holds_tables:
                raise WrongSetting(
                    f"{place} can be a landing folder, but cannot hold Delta tables. "
                    "Keep those on a disk, on s3:// or on abfss://."
                )

    def naming_first(self, tables: Iterable[str]) -> "Lake":
        """This lake, for a statement or a lookup that names these tables.

        If the lake has no first catalog yet, the first one in these names that has no place of its own is taken.
        """
        named = [catalog for catalog, _ in map(split_catalog, tables) if catalog and catalog not in self.catalog_places]
        if self.names.first_catalog or not named:
            return self
        return Lake(self.root, replace(self.view, default_catalog=named[0]))

    def __reduce__(self) -> tuple[type["Lake"], tuple[Location, LakeView]]:
        """A pickled lake reads its record anew. A lock cannot be pickled."""
        return Lake, (self.root, self.view)

    @property
    def record(self) -> LakeRecord:
        """The lake's record as it was last read. `latest_record` sees whether another run has changed it since."""
        return self._reading.stored.content

    @property
    def has_record(self) -> bool:
        return self._reading.stored.version > 0

    def latest_record(self) -> LakeRecord:
        if not self._reading.stored.is_latest():
            with self._changing_record:
                if not self._reading.stored.is_latest():
                    self._latest_reading = _Reading(StoredRecord.read_latest(self.root))
        return self.record

    def amend_record(self, amend: Callable[[LakeRecord], LakeRecord]) -> None:
        """Store what `amend` makes of the latest record. It is called again if another run stores a record first."""
        with self._changing_record:
            while True:
                amended = amend(self.latest_record())
                if not self.has_record:
                    amended = replace(amended, layout_format=self.layout_format)
                elif amended == self.record:
                    return
                with contextlib.suppress(FileExistsError):
                    self._latest_reading = _Reading(self._reading.stored.write_next(amended))
                    return

    @property
    def catalogs(self) -> Catalogs:
        reading = self._reading
        if reading.catalogs is None:
            reading.catalogs = self._work_out_catalogs()
        return reading.catalogs

    def _work_out_catalogs(self) -> Catalogs:
        record, view = self.record, self.view
        if self.layout_format < FORMAT:
            uncatalogued = dict.fromkeys(_tables_in(self.root)) | record.uncatalogued
            record = replace(record, layout_format=self.layout_format, uncatalogued=uncatalogued)
        return Catalogs(self.root, record, view.catalogs, view.default_catalog, view.catalog_places)

    @property
    def names(self) -> TableNames:
        """Translates local names to full names. If the lake has no first catalog yet, the view's first is taken."""
        reading = self._reading
        if reading.names is None:
            renames = [*self.catalogs.renames_by_other_lakes, *self.own_renames()]
            reading.names = replace(self.catalogs.names, renames=renames)
        return reading.names

    def own_renames(self) -> list[Rename]:
        """The renames in the record, and those that the view declares and has yet to carry out."""
        return [*self.record.renames, *self._renames_to_come()]

    @property
    def catalog_places(self) -> dict[str, Location]:
        """The catalogs that are outside the lake's folder: those in the record, and those that the view gives."""
        return {catalog: place.location for catalog, place in self.catalogs.places.items()}

    def is_read_only(self, table: str) -> bool:
        """Whether the table is in a catalog that belongs to another lake. Nothing there may be changed from here."""
        return self.catalogs.why_read_only(self._catalog_holding(table)) is not None

    def require_writable(self, table: str) -> None:
        """Raise `ReadOnlyCatalog` if the table is in a catalog that belongs to another lake."""
        catalog = self._catalog_holding(table)
        if reason := self.catalogs.why_read_only(catalog):
            raise ReadOnlyCatalog(f"{table} cannot be changed from here. The catalog {catalog} is read-only: {reason}.")

    @property
    def layout_format(self) -> int:
        """The format in which the folders are laid out. Formats 1 and 2 are laid out alike, and have no record."""
        reading = self._reading
        if reading.stored.version > 0:
            return reading.stored.content.layout_format
        if reading.layout_format is None:
            reading.layout_format = 2 if has_old_layout(self.root) else FORMAT
        return reading.layout_format

    @property
    def restricted_root(self) -> Location:
        """The folder for all that has values from rows, and is not a published table."""
        return self.catalog_folders(None).restricted

    def catalog_folders(self, catalog: str | None) -> CatalogFolders:
        """The folders of a catalog other than the first, or with None those of the first."""
        if catalog and catalog in self.catalogs.places:
            return self.catalogs.places[catalog].folders(catalog)
        if catalog:
            return CatalogFolders.at(self.root / CATALOGS_FOLDER / catalog)
        if self.layout_format < FORMAT:
            return CatalogFolders(self.root, self.root)
        return CatalogFolders.at(self.root)

    def folders(self, table: str) -> TableFolders:
        """Where the table is stored. If it is not, where it would be made."""
        reading = self._reading
        if known := self.view.elsewhere.get(table) or reading.folders.get(table):
            return known
        folders = self.folders_named(self.names.full_name(table), table in self.view.restricted)
        # Those of a missing table are not remembered, since another pipeline may yet make it as a restricted table.
        if folders.table == folders.restricted or folders.has_log():
            reading.folders[table] = folders
        return folders

    def folders_named(self, full_name: str, is_restricted: bool = False) -> TableFolders:
        """The folders of exactly this full name, also during a rename. `is_restricted` decides for a new table."""
        catalog, name = split_catalog(full_name)
        holder = self.catalogs.names.catalog_holding(full_name)
        if holder and holder in self.catalogs.places:
            roots = self.catalogs.places[holder].folders(holder, name)
        else:
            roots = self.catalog_folders(catalog)
        path = name.replace(".", "/")
        published = TableFolders(roots.published / path, roots.restricted / path, self.root, full_name)
        restricted = replace(published, table=published.restricted)
        if is_inner(name) or (roots.published == self.root and path in self.record.old_copies):
            return restricted
        if published.has_log():
            return published
        return restricted if is_restricted or _has_visible_log(restricted.table) else published

    def location(self, table: str) -> Location:
        """The folder of the Delta table."""
        return self.folders(table).table

    @property
    def schemes(self) -> set[Scheme]:
        """The kinds of storage that its tables are on."""
        return {place.scheme for place in (*self._given_places, *self.catalog_places.values())}

    def open(self, table: str) -> TableVersion | None:
        """The table's latest version, or None. Replaying a log is slow, so one that is still the latest is reused."""
        if self.layout_format < FORMAT:
            self.latest_record()  # Another run may have migrated the lake, and moved the table.
        opened = self._reading.opened
        latest = opened.get(table)
        if latest is None or not latest.is_latest():
            latest = opened[table] = open_table(table, self.folders(table), self.names)
        return latest

    def reading_latest(self, read: Callable[[], _Answer]) -> _Answer:
        """Call `read`, which opens the tables that it needs and changes nothing. Call it again after a storage error.

        Another run may have committed and deleted a file of the version that was being read, as an erasure does.
        """
        for _ in range(_READ_ATTEMPTS - 1):
            with contextlib.suppress(*STORAGE_ERRORS):
                return read()
        return read()

    def forget_opened_tables(self) -> None:
        """Have `open` replay each table's log again, since an erasure may have rewritten the files that were read."""
        if self._latest_reading:
            self._latest_reading.opened.clear()

    def follow_commit(self, before: TableVersion) -> None:
        """After this process has committed to `before`: open the new version without replaying the log."""
        opened = self._reading.opened
        if (following := before.following()) and opened.get(before.name) is before:
            opened[before.name] = following

    def tables(self, only_readable: bool = False) -> list[str]:
        """The local names of the tables in all catalogs. Change tables and snapshot tables are left out.

        With `only_readable`, so are those in a schema that is closed to this user. Otherwise such a schema is an error.
        """
        full_names = set()
        for catalog in (None, *schemas_in(self.root / CATALOGS_FOLDER), *self.catalog_places):
            folders = self.catalog_folders(catalog)
            names = _tables_in(folders.published, only_readable)
            with contextlib.suppress(PermissionError):  # An analyst sees only the published tables.
                names += _tables_in(folders.restricted)
            full_names |= {self.names.full_name(f"{catalog or UNNAMED_CATALOG}.{name}") for name in names}
        return sorted(map(self.names.local_name, full_names))

    def has_log(self, table: str) -> bool:
        """Whether something is stored under the name, even if it is too damaged to open."""
        return self.folders(table).has_log()

    def drop(self, table: str) -> None:
        """Remove a table without opening it."""
        self.require_writable(table)
        self.folders(table).delete()
        self._reading.folders.pop(table, None)

    def create(self, table: str, rows: Any) -> None:
        """Make a table of Arrow rows, as another tool would."""
        self.require_writable(table)
        create_from_rows(self.location(table), rows)

    def _catalog_holding(self, table: str) -> str | None:
        return self.names.catalog_holding(self.names.full_name(table))

    @property
    def _given_places(self) -> list[Location]:
        view = self.view
        return [self.root, *view.catalog_places.values(), *(each.table for each in view.elsewhere.values())]

    @property
    def _reading(self) -> _Reading:
        if self._latest_reading is None:
            with self._changing_record:
                self._latest_reading = self._latest_reading or _Reading(StoredRecord.read_latest(self.root))
        return self._latest_reading

    def _renames_to_come(self) -> list[Rename]:
        """The view's renames, in full names, of which the lake has the old table and not yet the new one."""
        found = {}
        for declared in self.view.renames:
            rename = self.catalogs.names.in_full(declared)
            if rename.new in found or was_renamed(self.record.renames, rename.old, rename.new):
                continue
            if not self.folders_named(rename.new).has_log() and self.folders_named(rename.old).has_log():
                found[rename.new] = rename
        return list(found.values())


def _has_visible_log(folder: Location) -> bool:
    """Whether there is a Delta table in a restricted folder. One who may not look there sees none."""
    try:
        return (folder / LOG_FOLDER).exists()
    except PermissionError:
        return False


def _tables_in(folder: Location, only_readable: bool = False) -> list[str]:
    """The Delta tables in the schemas of this folder, as `schema.table`."""
    names = []
    for schema in schemas_in(folder):
        try:
            for table in (folder / schema).children():
                if (folder / schema / table / LOG_FOLDER).exists():
                    names.append(f"{schema}.{table}")
        except PermissionError:
            if not only_readable:
                raise
    return names
