"""Syncing a commit to a local disk in an order that survives a power cut: first its files, and then its log entry.

An object store has stored a file by the time that it answers, so nothing is synced there.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

from medallion_resources.delta.protocol.log import LAST_CHECKPOINT, LOG_FOLDER, checkpoint_location, entry_location
from medallion_resources.storage.location import Location


def sync_files(files: Iterable[Location], up_to: Location | None = None) -> None:
    """Sync the files, and then their folders. If folders above those may be new too, `up_to` is the highest to sync."""
    folders: dict[Location, None] = {}
    for file in files:
        file.sync()
        folder = file.parent
        folders[folder] = None
        while up_to and len(folder.address) > len(up_to.address):
            folder = folder.parent
            folders[folder] = None
    for folder in folders:
        with contextlib.suppress(PermissionError):  # A folder that we may not read is not one that we made.
            folder.sync()


@contextlib.contextmanager
def syncing_log(table: Location, version: int) -> Iterator[None]:
    """When the block ends, sync the log entries and checkpoints that it has written after `version`.

    `version` itself is synced too, because its writer may have been killed before it could do so.
    """
    try:
        yield
    finally:
        if table.local:
            _sync_log(table, version)


def _sync_log(table: Location, version: int) -> None:
    later = (entry_location(table, each) for each in itertools.count(version + 1))
    entries = [entry_location(table, version), *itertools.takewhile(Location.exists, later)]
    checkpoints = [checkpoint_location(table, version + n) for n in range(len(entries))]
    with contextlib.suppress(FileNotFoundError):  # The table was dropped meanwhile.
        sync_files(filter(Location.exists, [*entries, *checkpoints, table / LOG_FOLDER / LAST_CHECKPOINT]))
