"""Compacting, checkpointing and cleaning one table, beside whatever else is running."""

import time
from dataclasses import dataclass

from medallion_resources.delta import log_repair
from medallion_resources.delta.commit import try_commit
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.maintenance import compaction
from medallion_resources.delta.protocol.durability import syncing_log
from medallion_resources.delta.update import STAGING_FOLDER, settle
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

# A file that no commit names may belong to an update that is still running, however short the table's retention.
_YOUNGEST_ORPHAN_SECONDS = 24 * 3600


@dataclass
class Tidied:
    files_compacted: int = 0
    files_removed: int = 0
    note: str = ""


def tidy(lake: Lake, table: str, compact: bool, keeps_unlisted: bool = False) -> Tidied:
    """Call it for a table before its companions: it first finishes the commits that the table owes them."""
    tidied = Tidied()
    if snapshot := settle(lake, table):
        snapshot.require_writable(removing=False)
        # What has expired may be the only copy of what is damaged.
        _ = snapshot.manifest
        snapshot.require_whole()
        for step in (log_repair.declare_not_null, log_repair.state_zones):
            try_commit(lake, table, step)
        snapshot = lake.open(table) or snapshot
        if compact:
            try:
                tidied.files_compacted = compaction.compact(lake, snapshot, keeps_unlisted)
            except Conflict:
                tidied.note = "not compacted: it was being written"
        snapshot = settle(lake, table) or snapshot
        with syncing_log(snapshot.location, snapshot.version):
            snapshot.delta_rs.create_checkpoint()
        if snapshot.properties.get("delta.enableExpiredLogCleanup", "true").lower() == "true":
            snapshot.delta_rs.delete_expired_log_entries()
        expired = [snapshot.location / path for path in snapshot.delta_rs.files_to_vacuum()]
        tidied.files_removed += _remove_if_old(expired)
    staging = lake.location(table) / STAGING_FOLDER
    for folder in [staging / name for name in staging.children()]:
        files = [folder / name for name, info in folder.children(recursive=True).items() if info.is_file]
        if files and all(map(_is_old, files)):
            folder.delete()
            tidied.files_removed += len(files)
    return tidied


def _remove_if_old(files: list[Location]) -> int:
    old = [file for file in files if _is_old(file)]
    for file in old:
        file.delete()
    return len(old)


def _is_old(file: Location) -> bool:
    info = file.info()
    return bool(info.is_file and time.time() - info.mtime_ns / 1e9 > _YOUNGEST_ORPHAN_SECONDS)
