"""Compacting, checkpointing and vacuuming one table. This is safe while updates of the table are running."""

import time
from dataclasses import dataclass

from medallion_resources.delta import log_repair
from medallion_resources.delta.commit import try_commit
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import STAGING_FOLDER
from medallion_resources.delta.maintenance import compaction
from medallion_resources.delta.protocol.durability import syncing_log
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import finish_pending_commits
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

# A file that no commit names may belong to an update that is still running, however short the table's retention.
_YOUNGEST_ORPHAN_SECONDS = 24 * 3600


@dataclass
class Tidied:
    """What maintenance did to one table. `note` says why a step was left out."""

    files_compacted: int = 0
    files_removed: int = 0
    note: str = ""


def tidy(lake: Lake, table: str, compact: bool, keeps_unlisted: bool = False, is_streamed: bool = False) -> Tidied:
    """Repair the table's log, compact its files if asked, write a checkpoint, and delete what has expired.

    Tidy a table before its companions, such as its quarantine, because this first makes the commits that are pending
    for them. `keeps_unlisted` and `is_streamed` are passed on to `compaction.compact`.
    """
    tidied = Tidied()
    if latest := finish_pending_commits(lake, table):
        latest.require_writable(removing=False)
        # Stop at any damage, since an expired file may be the only other copy of the damaged rows.
        _ = latest.segments
        latest.require_files_intact()
        for repair in (log_repair.declare_not_null, log_repair.state_zones):
            try_commit(lake, table, repair)
        latest = lake.open(table) or latest
        if compact:
            try:
                tidied.files_compacted = compaction.compact(lake, latest, keeps_unlisted, is_streamed)
            except Conflict:
                tidied.note = "not compacted: it was being written"
        latest = finish_pending_commits(lake, table) or latest
        tidied.files_removed += _checkpoint_and_vacuum(latest)
    tidied.files_removed += _remove_abandoned_staging(lake.folders(table).restricted / STAGING_FOLDER)
    return tidied


def _checkpoint_and_vacuum(table: TableVersion) -> int:
    """Returns the number of data files that were deleted."""
    with syncing_log(table.location, table.version):
        table.checkpoint()
    return _remove_if_old([table.location / path for path in table.delta_rs.files_to_vacuum()])


def _remove_abandoned_staging(staging: Location) -> int:
    """Delete the staged files of updates that were killed, and return their number."""
    removed = 0
    for folder in [staging / name for name in staging.children()]:
        files = [folder / name for name, info in folder.children(recursive=True).items() if info.is_file]
        if files and all(map(_is_old, files)):
            folder.delete()
            removed += len(files)
    return removed


def _remove_if_old(files: list[Location]) -> int:
    old = [file for file in files if _is_old(file)]
    for file in old:
        file.delete()
    return len(old)


def _is_old(file: Location) -> bool:
    info = file.info()
    return bool(info.is_file and time.time() - info.mtime_ns / 1e9 > _YOUNGEST_ORPHAN_SECONDS)
