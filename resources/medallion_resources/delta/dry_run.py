"""A copy of some of a lake's tables, to try a change on and throw away."""

import contextlib
import time
from collections.abc import Collection, Iterator
from dataclasses import replace

from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.copying import copy_table
from medallion_resources.delta.layout.folders import DRY_RUNS_FOLDER, ERASED_FOLDER
from medallion_resources.delta.layout.names import UNNAMED_CATALOG
from medallion_resources.delta.layout.record import FORMAT

_LONGEST_NANOSECONDS = 24 * 3600 * 10**9


@contextlib.contextmanager
def dry_run_copy(lake: Lake, written: Collection[str], read: Collection[str]) -> Iterator[Lake]:
    """Yield a temporary lake with copies of the tables that may be `written`, and delete it afterwards.

    Tables that are only `read` are not copied. On a disk the copies share their data files with the real tables,
    through hard links. An object store has to copy the files.
    """
    folder = lake.restricted_root / DRY_RUNS_FOLDER
    new_folders = [each for each in (folder, lake.restricted_root, lake.root) if not each.exists()]
    originals = {name: lake.folders(name) for name in read if name not in written}
    copy = Lake(folder / str(time.time_ns()), replace(lake.view, catalog_places={}, elsewhere=originals, renames=()))
    try:
        places = _places_only_read(lake, written)
        first_catalog = lake.names.first_catalog or UNNAMED_CATALOG
        record = replace(lake.record, layout_format=FORMAT, first_catalog=first_catalog, catalog_places=places)
        bound = {name: catalog for name, catalog in lake.names.uncatalogued.items() if catalog}
        # A rename that is still to come counts as begun in the copy, whose tables so start under their old names.
        copy.amend_record(lambda _: replace(record, uncatalogued={**bound}, old_copies=[], renames=lake.own_renames()))
        _copy_record_of_erased_rows(lake, copy)
        for name in written:
            copy_table(lake.folders(name), copy.folders(name))
        yield copy
    finally:
        copy.root.delete()
        for each in new_folders:
            if not each.children():
                each.delete()


def _places_only_read(lake: Lake, written: Collection[str]) -> dict[str, str]:
    """The addresses of the catalogs that the copy reads where they are, as the lake does: those of other lakes.

    Any other catalog is inside the copy, so that nothing can be written to its real place.
    """
    with_copies = {lake.names.catalog_holding(lake.names.full_name(name)) for name in written}
    places = lake.catalogs.read_only_places
    return {catalog: place.location.address for catalog, place in places.items() if catalog not in with_copies}


def _copy_record_of_erased_rows(lake: Lake, copy: Lake) -> None:
    source, target = lake.restricted_root / ERASED_FOLDER, copy.restricted_root / ERASED_FOLDER
    while True:
        with contextlib.suppress(FileNotFoundError):  # An erasure has replaced a file meanwhile. List again.
            for name in source.children():
                (target / name).write((source / name).read())
            return


def remove_abandoned(lake: Lake) -> None:
    """Remove the copies of dry runs that were killed."""
    for name in (lake.restricted_root / DRY_RUNS_FOLDER).children():
        if name.isdigit() and time.time_ns() - int(name) > _LONGEST_NANOSECONDS:
            (lake.restricted_root / DRY_RUNS_FOLDER / name).delete()
