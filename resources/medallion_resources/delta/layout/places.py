"""A *place*: a folder outside a lake that holds one of its catalogs, as `--catalog NAME=PLACE` gives it.

A place belongs to one lake, and only that lake writes there. The first lake to write to an empty place claims it, by
storing its own address in `PLACE/_medallion/lake.txt`. Any other lake can only read the place. That goes for a copy of
the claiming lake too, since a copy has another address. A place may also be another lake, or a catalog inside one.
"""

import contextlib
import os
from dataclasses import dataclass, replace
from functools import cached_property

from medallion_resources.delta.layout.folders import (
    CATALOGS_FOLDER,
    CatalogFolders,
    has_old_layout,
    schemas_in,
)
from medallion_resources.delta.layout.names import TableNames, split_catalog
from medallion_resources.delta.layout.record import FORMAT, LakeRecord, StoredRecord, TableRecord
from medallion_resources.delta.layout.renames import Rename
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.manifests import OWN_FOLDER
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class Place:
    """The folder at `location`, as a place for a catalog."""

    location: Location

    @property
    def claim_file(self) -> Location:
        return self.location / OWN_FOLDER / "lake.txt"

    def claimed_by(self) -> Location | None:
        """The lake that has claimed the place, if one has."""
        try:
            return resolved(Location.parse(self.claim_file.read().decode(errors="replace").strip()))
        except FileNotFoundError:
            return None

    def claim(self, lake: Location) -> None:
        """Claim the place for this lake, unless a lake has claimed it already."""
        self.claim_file.parent.make_folder()
        with contextlib.suppress(FileExistsError):
            self.claim_file.write_new(f"{resolved(lake)}\n".encode())
            sync_files([self.claim_file], up_to=self.location.parent)

    @property
    def is_lake(self) -> bool:
        return self._lake_record is not None

    def is_empty(self) -> bool:
        return not set(schemas_in(self.location)) - {"lost+found"}

    def why_read_only(self, lake: Location, may_have_moved_here: bool) -> str | None:
        """Why this lake may not write here, or None if it may.

        With `may_have_moved_here`, tables that no lake has claimed are taken to be the lake's own.
        """
        if self.is_lake:
            return f"{self.location} is another lake"
        if self.location.parent.name == CATALOGS_FOLDER:
            return f"{self.location} is a catalog of another lake"
        advice = f"write the line {resolved(lake)} to {self.claim_file}"
        if owner := self.claimed_by():
            if owner == resolved(lake):
                return None
            return (
                f"{self.location} belongs to the lake {owner}. "
                f"If that lake has been moved here, or the place is a copy for this lake, {advice}"
            )
        if self.is_empty() or (may_have_moved_here and not self._is_old_lake):
            return None
        return f"{self.location} has folders that this lake has not made. If they are this lake's own tables, {advice}"

    def folders(self, catalog: str, table: str | None = None) -> CatalogFolders:
        """Where the catalog is, or one `schema.table` in it.

        If the place is a lake that has a catalog of this name, that catalog is meant. Otherwise its first is.
        """
        record = self._lake_record
        if record is None:
            return self._own_folders(is_old=self._is_old_lake)
        known = {*record.written_catalogs, *record.catalog_places, *record.uncatalogued.values()}
        names = TableNames({}, record.first_catalog, record.uncatalogued, record.catalog_places)
        name = table or "any.table"  # Without a table, a made-up name shows where the catalog's new tables go.
        full_name = names.full_name(f"{catalog}.{name}") if catalog in known else name
        if address := record.catalog_places.get(names.catalog_holding(full_name) or ""):
            return CatalogFolders.at(Location(address))
        if split_catalog(full_name)[0]:
            return CatalogFolders.at(self.location / CATALOGS_FOLDER / catalog)
        return self._own_folders(is_old=record.layout_format < FORMAT)

    def renames(self, catalog: str) -> list[Rename]:
        """The renames that the place's lake has carried out in this catalog, oldest first.

        Their names have three parts, and begin with `catalog`, whatever that lake calls the catalog.
        """
        writer = self._record_of_writer()
        if writer is None:
            return []

        def is_here(full_name: str) -> bool:
            return self._holds(writer, full_name, catalog)

        def spelled(full_name: str) -> str:
            return f"{catalog}.{split_catalog(full_name)[1]}"

        return [
            replace(
                rename,
                old=spelled(rename.old),
                new=spelled(rename.new),
                stores={spelled(old): spelled(new) for old, new in rename.stores.items()},
                step="done",
            )
            for rename in writer.content.renames
            if rename.step != "copying" and is_here(rename.old) and is_here(rename.new)
        ]

    def defined_tables(self, catalog: str) -> set[str]:
        """The tables in this catalog that a pipeline of the place's lake defines. Their names begin with `catalog`."""
        writer = self._record_of_writer()
        if writer is None:
            return set()
        here = [name for name in writer.content.defined_tables() if self._holds(writer, name, catalog)]
        return {f"{catalog}.{split_catalog(name)[1]}" for name in here}

    def tables_of_writer(self, catalog: str) -> tuple[dict[str, TableRecord], dict[str, str]]:
        """All tables in the record of the place's lake, and for those in this catalog, the name that each has here."""
        writer = self._record_of_writer()
        if writer is None:
            return {}, {}
        here = [name for name in writer.content.tables if self._holds(writer, name, catalog)]
        return writer.content.tables, {name: f"{catalog}.{split_catalog(name)[1]}" for name in here}

    def _holds(self, writer: StoredRecord, full_name: str, catalog: str) -> bool:
        """Whether a table of the lake that writes here is in what this place gives for the catalog."""
        record = writer.content
        names = TableNames({}, record.first_catalog, record.uncatalogued, record.catalog_places)
        its_catalog, table = split_catalog(full_name)
        folder = writer.root / CATALOGS_FOLDER / its_catalog if its_catalog else writer.root
        if address := record.catalog_places.get(names.catalog_holding(full_name) or ""):
            folder = Location(address)
        return resolved(folder) == resolved(self.folders(catalog, table).published)

    def _record_of_writer(self) -> StoredRecord | None:
        """The record of the lake that writes here. None if there is no such lake, or if its record cannot be read."""
        if self.is_lake:
            return StoredRecord.read_latest(self.location)
        with contextlib.suppress(*STORAGE_ERRORS):  # One may be allowed to read a place, and not its lake.
            is_inside_lake = self.location.parent.name == CATALOGS_FOLDER
            if lake := self.location.parent.parent if is_inside_lake else self.claimed_by():
                return StoredRecord.read_latest(lake)
        return None

    def _own_folders(self, is_old: bool) -> CatalogFolders:
        return CatalogFolders(self.location, self.location) if is_old else CatalogFolders.at(self.location)

    @cached_property
    def _lake_record(self) -> LakeRecord | None:
        stored = StoredRecord.read_latest(self.location)
        return stored.content if stored.version else None

    @cached_property
    def _is_old_lake(self) -> bool:
        """Whether the place is a lake of format 1 or 2."""
        if self.location.parent.name == CATALOGS_FOLDER or self.claim_file.exists():
            return False
        return not self.is_empty() and has_old_layout(self.location)


def resolved(location: Location) -> Location:
    """The location without symbolic links, so that two spellings of one folder are equal."""
    return Location(os.path.realpath(location.address)) if location.local else location
