"""Where each of a lake's catalogs is, from the lake's record and from what one pipeline or command says.

The first catalog is the lake's own folder, and any other is in `<lake>/_catalogs`, unless it has been given a place
outside the lake. The record remembers places. Another place for a catalog is accepted only if no table is left behind.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from medallion_resources.delta.layout.folders import CATALOGS_FOLDER, CatalogFolders, schemas_in
from medallion_resources.delta.layout.names import UNNAMED_CATALOG, TableNames, split_catalog
from medallion_resources.delta.layout.places import Place, resolved
from medallion_resources.delta.layout.record import LakeRecord
from medallion_resources.delta.layout.renames import Rename
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class Catalogs:
    """The catalogs of the lake at `root`, as they will be once the pipeline or command has written.

    `named`, `default` and `given_places` are the `catalogs`, `default_catalog` and `catalog_places` of a `LakeView`.
    """

    root: Location
    record: LakeRecord
    named: Mapping[str, str | None]
    default: str | None
    given_places: Mapping[str, Location]

    @cached_property
    def places(self) -> dict[str, Place]:
        """The catalogs that are outside the lake's folder. Raises `WrongSetting` for a place that cannot be used."""
        locations = {catalog: Location(address) for catalog, address in self.record.catalog_places.items()}
        for catalog, given in self.given_places.items():
            is_inside = resolved(given) in (resolved(self.root), resolved(self.root / CATALOGS_FOLDER / catalog))
            earlier = locations.pop(catalog, None)
            if not is_inside:
                locations[catalog] = given
            # In both, None stands for the lake's own folder.
            was_at = resolved(earlier) if earlier else None
            is_at = None if is_inside else resolved(given)
            if was_at != is_at:
                self._require_nothing_left_behind(catalog, earlier, given)
        _require_apart(self.root, locations)
        return {catalog: Place(location) for catalog, location in locations.items()}

    @cached_property
    def names(self) -> TableNames:
        """The translation between local names and full names.

        The record may not say yet which catalog is the lake's first, or which one a table from before format 3 is in.
        The first catalog that the pipeline or command names for it is then taken.
        """
        # A catalog that the lake has only read, and that now has a place, is not the first and has no table here.
        only_read = self.places.keys() - self.record.written_catalogs
        first = None if self.record.first_catalog in only_read else self.record.first_catalog
        uncatalogued = {name: None if each in only_read else each for name, each in self.record.uncatalogued.items()}
        for name, catalog in [("", self.default), *self.named.items()]:
            if catalog is None or catalog == UNNAMED_CATALOG or catalog in self.places:
                continue
            first = first or catalog
            table = split_catalog(name)[1]
            if table in uncatalogued:
                uncatalogued[table] = uncatalogued[table] or catalog
        names = TableNames(self.named, first, uncatalogued, self.places)
        _require_one_spelling(names)
        return names

    @cached_property
    def read_only_places(self) -> dict[str, Place]:
        """The places that belong to other lakes."""
        return {catalog: place for catalog, place in self.places.items() if self.why_read_only(catalog)}

    @cached_property
    def renames_by_other_lakes(self) -> list[Rename]:
        """The renames in the catalogs that this lake only reads. Their tables' states may still have the old names."""
        return [rename for catalog, place in self.read_only_places.items() for rename in place.renames(catalog)]

    def why_read_only(self, catalog: str | None) -> str | None:
        """Why the lake may not write to this catalog, or None if it may."""
        place = self.places.get(catalog or "")
        if catalog is None or place is None:
            return None
        is_new_place = self.record.catalog_places.get(catalog) != place.location.address
        return place.why_read_only(self.root, is_new_place and catalog in self.record.written_catalogs)

    def recorded(self, written: set[str]) -> LakeRecord:
        """The record with these catalogs in it. `written` are those in which tables are about to be written."""
        return replace(
            self.record,
            first_catalog=self.names.first_catalog,
            catalog_places={catalog: place.location.address for catalog, place in self.places.items()},
            uncatalogued=dict(self.names.uncatalogued),
            written_catalogs=sorted({*self.record.written_catalogs, *written}),
        )

    def _require_nothing_left_behind(self, catalog: str, earlier: Location | None, given: Location) -> None:
        """Refuse a new place for a catalog whose tables are still at the `earlier` one, or else inside the lake."""
        if earlier is None:
            left = self._folders_inside(catalog)
        elif Place(earlier).claimed_by() == resolved(self.root):
            left = list(_table_folders(CatalogFolders.at(earlier)))
        else:
            # The lake has only read the earlier place, or that has been moved away.
            is_lost = catalog in self.record.written_catalogs and not Place(earlier).claim_file.exists()
            if is_lost and Place(given).is_empty() and not Place(given).claim_file.exists():
                raise WrongSetting(
                    f"The catalog {catalog} was at {earlier}, and its tables are neither there nor at {given}. "
                    f"Give the place that they have been moved to. To start anew, write the line "
                    f"{resolved(self.root)} to {Place(given).claim_file}."
                )
            left = []
        if left:
            raise WrongSetting(
                f"The catalog {catalog} cannot be at {given}, because this lake has tables of it elsewhere, such as "
                f"{left[0]}. Leave out the place, or use another lake. Or first move the catalog: its schemas to the "
                "new place, and their folders under _restricted to _restricted there."
            )

    def _folders_inside(self, catalog: str) -> list[Location]:
        """The folders that the catalog's tables have inside the lake."""
        left = list(_table_folders(CatalogFolders.at(self.root / CATALOGS_FOLDER / catalog)))
        if catalog in self.record.written_catalogs:
            names = TableNames({}, self.record.first_catalog, self.record.uncatalogued)
            in_root = _table_folders(CatalogFolders.at(self.root))
            left += [folder for folder, name in in_root.items() if names.catalog_holding(name) == catalog]
        return left


def _table_folders(catalog: CatalogFolders) -> dict[Location, str]:
    """Each table's published and restricted folder in the catalog, with the table's name."""
    folders: dict[Location, str] = {}
    for root in (catalog.published, catalog.restricted):
        for schema in schemas_in(root):
            folders |= {root / schema / table: f"{schema}.{table}" for table in (root / schema).children()}
    return folders


def _require_apart(root: Location, places: Mapping[str, Location]) -> None:
    """Refuse places that would share folders with the lake or with each other."""
    advice = "Give each catalog a folder of its own, outside the lake."
    for catalog, place in places.items():
        if _overlap(place, root):
            raise WrongSetting(f"The catalog {catalog} cannot be at {place}, which overlaps the lake {root}. {advice}")
    for (catalog, place), (other, other_place) in itertools.combinations(places.items(), 2):
        if _overlap(place, other_place) and not _are_in_another_lake(catalog, place, other, other_place):
            raise WrongSetting(f"The catalogs {catalog} and {other} would share the folder {place}. {advice}")


def _overlap(first: Location, second: Location) -> bool:
    """Whether the two folders are the same, or one is inside the other."""
    outer, inner = sorted(f"{resolved(each).address.rstrip('/')}/" for each in (first, second))
    return inner.startswith(outer)


def _are_in_another_lake(catalog: str, place: Location, other_catalog: str, other_place: Location) -> bool:
    """Whether two catalogs whose places overlap are two different catalogs of one other lake."""
    first, second = Place(place), Place(other_place)
    if not (first.is_lake or second.is_lake):
        return False
    return first.folders(catalog).published != second.folders(other_catalog).published


def _require_one_spelling(names: TableNames) -> None:
    spellings: dict[str, str] = {}
    for name in names.catalogs:
        earlier = spellings.setdefault(names.full_name(name), name)
        if earlier != name:
            raise WrongSetting(
                f"{earlier} and {name} are the same table in this lake. Write its name in one way. "
                "If a catalog is somewhere else, give its place with --catalog NAME=PLACE."
            )
