"""Entering catalogs in the lake's record, before a table in one of them is written."""

from collections.abc import Collection

from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import UNNAMED_CATALOG, split_catalog
from medallion_resources.delta.layout.places import Place
from medallion_resources.errors import ReadOnlyCatalog, WrongSetting


def record_catalogs(lake: Lake, table: str) -> None:
    """Make sure that `table` may be written, and that the record has the catalogs as this lake's view names them.

    The record then says for good which catalog is the lake's first, where catalogs outside the lake are, and to which
    catalog each table from before format 3 belongs.
    """
    record = lake.latest_record()
    own_catalog = lake.names.catalog_of(table)
    written = {own_catalog} if own_catalog and own_catalog != UNNAMED_CATALOG else set()
    require_lake_of_its_own(lake)
    lake.require_writable(table)
    _require_not_stored_in_lake(lake, table)
    if lake.catalogs.recorded(written) != record:
        _claim_places(lake, written)
        lake.amend_record(lambda _: lake.catalogs.recorded(written))
    for catalog in written & lake.catalogs.places.keys():
        _require_claimed(lake, catalog, table)


def require_lake_of_its_own(lake: Lake) -> None:
    """Refuse to start a lake in a folder that is the place of another lake's catalog."""
    if not lake.has_record and (owner := Place(lake.root).claimed_by()):
        raise ReadOnlyCatalog(
            f"{lake.root} is not a lake, but holds a catalog of the lake {owner}. To change it, give --lake {owner}."
        )


def _claim_places(lake: Lake, written: Collection[str]) -> None:
    """Claim the places that are written to for the first time, and those to which a catalog has been moved."""
    record = lake.record
    for catalog, place in lake.catalogs.places.items():
        was_written = catalog in record.written_catalogs
        has_moved = record.catalog_places.get(catalog) != place.location.address
        is_new = has_moved if was_written else catalog in written
        if is_new and not lake.catalogs.why_read_only(catalog):
            place.claim(lake.root)


def _require_not_stored_in_lake(lake: Lake, table: str) -> None:
    """Refuse to start a table anew at a place, while the lake has it from before catalogs were told apart."""
    catalog, name = lake.names.catalog_of(table), split_catalog(table)[1]
    is_unbound = name in lake.names.uncatalogued and lake.names.uncatalogued[name] is None
    if catalog in lake.catalog_places and is_unbound and lake.has_log(f"{UNNAMED_CATALOG}.{name}"):
        raise WrongSetting(
            f"{name} is stored in the lake {lake.root}, and would start anew at the place of the catalog {catalog}. "
            "Run once without that place. Then move the catalog's tables there, and give the place again."
        )


def _require_claimed(lake: Lake, catalog: str, table: str) -> None:
    """Refuse a place that has lost its tables, as when a disk is not mounted."""
    place = lake.catalogs.places[catalog]
    if not place.claim_file.exists():
        raise WrongSetting(
            f"The catalog {catalog} is no longer at {place.location}. Give the place that it has been moved to, with "
            f"--catalog {catalog}=PLACE. To start anew, write the line {lake.root} to {place.claim_file}."
        )
    lake.require_writable(table)  # Another lake may have claimed the place first.
