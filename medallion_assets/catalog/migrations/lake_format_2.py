"""Migrating a whole lake from format 1 or 2 to format 3. It needs no pipeline, so it covers every pipeline's tables.

1. A record is stored that says that the lake has the old layout.
2. Each state is rewritten in format 3, and all that becomes restricted is copied into `_restricted`.
3. One change of the record switches the lake to format 3, and lists the old copies.
4. The old copies are deleted, and then their list.

Readers use the old copies before step 3, and the new ones from then on. Every writer first finishes the migration, so
no table changes meanwhile. Each step can therefore be repeated after a crash, or be taken by two runs together.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from medallion_assets.catalog.migrations.folders_format_2 import OldFolder, old_folders
from medallion_assets.catalog.migrations.record_format_2 import switched_to_format_3
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.copying import copy_table, read_files, write_missing
from medallion_resources.delta.layout.folders import DRY_RUNS_FOLDER, LOOKUPS_FOLDER, RESTRICTED_FOLDER
from medallion_resources.delta.layout.record import FORMAT
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest
from medallion_resources.errors import STORAGE_ERRORS, ResourceError
from medallion_resources.storage.location import Location

Item = TypeVar("Item")
_THREADS = 16
_DELETE_ATTEMPTS = 5


def migrate_lake(lake: Lake) -> None:
    """Bring the lake to format 3, or finish a migration that another run has begun. Call this before any write."""
    lake.latest_record()
    try:
        if lake.layout_format < FORMAT:
            _switch_to_format_3(lake)
        _delete_old_copies(lake)
    except OSError as error:
        raise ResourceError(
            f"The lake {lake.root} could not be migrated to format {FORMAT}: {error}\n  Nothing is lost. The migration "
            "has to read and write all of the lake. Once it can, run the command again."
        ) from error


def restrict_files_table(lake: Lake, name: str) -> None:
    """Move the bronze table behind a `read_files` to restricted storage, if it is still where format 2 kept it.

    The migration knows such a table only if its reader has stored the types of its columns. Any other looks like a
    user's own bronze table until its pipeline runs.
    """
    folders = lake.folders(name)
    path = folders.full_name.replace(".", "/")
    if folders.table != lake.root / path or folders.full_name not in lake.record.uncatalogued:
        return
    sync_files(copy_table(folders, replace(folders, table=folders.restricted)), up_to=lake.root)
    lake.amend_record(lambda record: replace(record, old_copies=sorted({*record.old_copies, path})))
    migrate_lake(lake)


def _switch_to_format_3(lake: Lake) -> None:
    root = lake.root
    lake.amend_record(lambda record: record)  # A lake's first record has the format that its folders are in.
    folders = old_folders(root)
    try:
        _rewrite_and_copy(lake, folders)
    except STORAGE_ERRORS:
        if not _has_switched(lake):  # Otherwise a quicker run has deleted what this one was reading.
            raise
    scratch = [name for name in (LOOKUPS_FOLDER, DRY_RUNS_FOLDER) if (root / name).exists()]
    lake.amend_record(
        lambda record: switched_to_format_3(record, folders, scratch) if record.layout_format < FORMAT else record
    )
    _for_each(root, folders, OldFolder.delete_late_manifests)


def _rewrite_and_copy(lake: Lake, folders: Sequence[OldFolder]) -> None:
    """Take step 2. Once a quicker run has switched the lake, tables may change again, so nothing more is copied."""
    _for_each(lake.root, folders, OldFolder.rewrite_states)
    states = [state for folder in folders for state in folder.states.values()]
    files_tables = {name for state in states for name in state.progress.file_types}

    def copy(folder: OldFolder) -> None:
        if not _has_switched(lake):
            folder.copy_to_restricted(files_tables)

    _for_each(lake.root, folders, copy)
    write_missing(read_files(lake.root / LOOKUPS_FOLDER), lake.root / RESTRICTED_FOLDER / LOOKUPS_FOLDER)


def _has_switched(lake: Lake) -> bool:
    return lake.latest_record().layout_format == FORMAT


def _delete_old_copies(lake: Lake) -> None:
    paths = lake.record.old_copies
    if not paths:
        return
    places = [lake.root / path for path in paths]
    _for_each(lake.root, places, _delete)
    for place in (place for place in places if place.name.endswith("_files")):
        _keep_out_earlier_releases(place)
    # An old table that a power cut brought back would be taken for the current one.
    for folder in filter(Location.exists, {place.parent for place in places if place.local}):
        folder.sync()
    deleted = set(paths)
    lake.amend_record(lambda now: replace(now, old_copies=[each for each in now.old_copies if each not in deleted]))


def _delete(place: Location) -> None:
    """Deleting a folder stops early if another run deletes a file of it first, so make sure that it is gone."""
    for _ in range(_DELETE_ATTEMPTS):
        place.delete()
        if not place.exists():
            return
    raise OSError(f"{place} cannot be deleted.")


def _keep_out_earlier_releases(folder: Location) -> None:
    """Leave an empty sidecar file of format 3 where the bronze table behind a `read_files` was.

    Release 0.2.0 would find no table there, and load all files again. It reads this file first, and refuses its format.
    """
    file = folder / OWN_FOLDER / "sightings.json.gz"
    file.parent.make_folder()
    file.replace(Manifest(FORMAT, {}).encoded())


def _for_each(root: Location, items: Sequence[Item], step: Callable[[Item], None]) -> None:
    """Take a step for each item. An object store is slow to answer, so there several steps are taken at once."""
    if root.local:
        for item in items:
            step(item)
        return
    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(step, items))
