"""Which folders a catalog and its tables have.

A schema's folder holds only published rows. All else that has values from rows is under the prefix `_restricted`:

    <lake>/silver/orders                             the table, with its progress
    <lake>/_restricted/silver/orders                 its staged files, samples, last failure and change table
    <lake>/_restricted/silver/orders_quarantine      its quarantine
    <lake>/_catalogs/hr/gold/summary                 a table in another catalog than the first
    <lake>/_restricted/_catalogs/hr/gold/summary     that table's staged files and so on
"""

import contextlib
import shlex
from dataclasses import dataclass

from medallion_resources.delta.protocol.log import LOG_FOLDER
from medallion_resources.delta.protocol.manifests import OWN_FOLDER
from medallion_resources.storage.location import Location

RESTRICTED_FOLDER = "_restricted"
CATALOGS_FOLDER = "_catalogs"
# In the restricted folder: the rows that a Lakeflow project has read to declare its tables, and the lakes of dry runs.
LOOKUPS_FOLDER = "_lookups"
DRY_RUNS_FOLDER = "_dry_runs"
# Also there: the record of the rows that have been erased from the lake.
ERASED_FOLDER = "_erased"
# In a table's restricted folder: the files of updates under way, and the table's change table and snapshot table.
STAGING_FOLDER = "_staging"
INNER_FOLDERS = ("_changes", "_snapshots")
# No schema can have one of these names.
RESERVED_FOLDERS = (RESTRICTED_FOLDER, CATALOGS_FOLDER, LOOKUPS_FOLDER, DRY_RUNS_FOLDER, OWN_FOLDER)


@dataclass(frozen=True)
class TableFolders:
    """The folder of a Delta `table`, and the `restricted` folder for its other files that have values from rows.

    For a table that is restricted as a whole, such as a quarantine, the two are the same. `lake` and `full_name` are
    what a command needs to find the table.
    """

    table: Location
    restricted: Location
    lake: Location
    full_name: str

    @classmethod
    def at_path(cls, folder: Location) -> "TableFolders":
        """For a table that a pipeline reads by its path, and never writes."""
        return cls(folder, folder, folder.parent.parent, f"{folder.parent.name}.{folder.name}")

    def has_log(self) -> bool:
        return (self.table / LOG_FOLDER).exists()

    def delete(self) -> None:
        """Remove both folders. The log goes first, so that a crash leaves no table that lacks files."""
        (self.table / LOG_FOLDER).delete()
        self.table.delete()
        self.restricted.delete()


@dataclass(frozen=True)
class CatalogFolders:
    """The folder that has a catalog's `published` schemas, and the one that has its `restricted` schemas."""

    published: Location
    restricted: Location

    @classmethod
    def at(cls, place: Location) -> "CatalogFolders":
        """The folders of the catalog at this place, which may be a lake's own folder or a catalog inside a lake."""
        if place.parent.name == CATALOGS_FOLDER:
            return cls(place, place.parent.parent / RESTRICTED_FOLDER / CATALOGS_FOLDER / place.name)
        return cls(place, place / RESTRICTED_FOLDER)


def drop_command(lake: Location, *full_names: str) -> str:
    """The command that drops these tables, for a message. It means the same tables in whichever folder it is given."""
    if lake.parent.name == DRY_RUNS_FOLDER:  # The advice of a dry run is for the real lake, and not for its copy.
        above = lake.parent.parent
        lake = above.parent if above.name == RESTRICTED_FOLDER else above
    statements = "; ".join(f"DROP TABLE {name} PURGE" for name in full_names)
    return f'medallion sql "{statements}" --lake {shlex.quote(lake.address)}'


def has_old_layout(root: Location) -> bool:
    """Whether a folder that has no lake's record is laid out as in formats 1 and 2, with nothing restricted."""
    # `_restricted` itself proves nothing: a team may make it before it upgrades, in order to lock it.
    with contextlib.suppress(PermissionError):
        if schemas_in(root / RESTRICTED_FOLDER):
            return False
    return bool(schemas_in(root))


def schemas_in(folder: Location) -> list[str]:
    return [name for name, info in folder.children().items() if not info.is_file and name not in RESERVED_FOLDERS]
