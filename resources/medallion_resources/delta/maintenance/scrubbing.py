"""Scrubbing after an erasure: deleting the files of a table's earlier versions, and their values in its log."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_resources.delta.commit import try_commit
from medallion_resources.delta.entries import write_entry
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import STAGING_FOLDER
from medallion_resources.delta.protocol.durability import syncing_log
from medallion_resources.delta.protocol.log import LAST_CHECKPOINT, LOG_FOLDER, checkpoint_location, read_actions
from medallion_resources.delta.protocol.manifests import OWN_FOLDER
from medallion_resources.delta.table_version import TableVersion, attachment_location, open_table, segment_location
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

# The operation of the commit after which no earlier version can be read.
SCRUB_OPERATION = "ERASE"
_ENTRY = re.compile(r"\d{20}\.json")
_CHECKPOINT_PARTS = "_sidecars"
_MANIFEST = re.compile(rf"{OWN_FOLDER}/\d{{19}}\.")


@dataclass(frozen=True)
class Leftovers:
    """The files of a table at one moment: for its folder and its restricted folder, the paths within each.

    First list the files with `of`, then commit to the table, and then call `scrub`. An update that was running during
    the listing cannot commit after that, so no later version can come to need a file that `scrub` deletes.
    """

    lake: Lake
    table: str
    paths: dict[Location, list[str]]

    @classmethod
    def of(cls, lake: Lake, table: str) -> Self:
        folders = lake.folders(table)
        return cls(lake, table, {folder: _own_files(folder) for folder in (folders.table, folders.restricted)})

    def scrub(self) -> None:
        """Delete the listed files that the latest version does not need. No earlier version can be read afterwards."""
        # This new version keeps a compaction that was running from committing, too.
        try_commit(self.lake, self.table, _commit_empty_entry)
        table = open_table(self.table, self.lake.folders(self.table), self.lake.names)
        live = {file.path for file in table.files} if table else set()
        state = f"{OWN_FOLDER}/{table.update if table else None}."
        parts_of_state = set()
        if table:
            _scrub_log(table, live)
            parts_of_state = {segment_location(table.location, each.update) for each in table.segments}
            attachments = table.manifest.attachments if table.manifest else ()
            parts_of_state |= {attachment_location(table.folders, name) for name in attachments}
        for folder, paths in self.paths.items():
            for path in paths:
                is_sidecar = path.startswith(f"{OWN_FOLDER}/") and not _MANIFEST.match(path)
                if not (path in live or is_sidecar or path.startswith(state) or folder / path in parts_of_state):
                    (folder / path).delete()
            for update in {path.split("/")[1] for path in paths if path.startswith(f"{STAGING_FOLDER}/")}:
                (folder / STAGING_FOLDER / update).delete()


def _own_files(folder: Location) -> list[str]:
    """The files in a table's folder, without its log and without tables inside the folder, such as a change table."""
    paths = [path for path, info in folder.children(recursive=True).items() if info.is_file]
    inner_tables = {path.partition(LOG_FOLDER)[0] for path in paths if f"/{LOG_FOLDER}/" in path}
    return [path for path in paths if not path.startswith((f"{LOG_FOLDER}/", *inner_tables))]


def _commit_empty_entry(table: TableVersion) -> bool:
    write_entry(table, SCRUB_OPERATION, [])
    return True


def _scrub_log(table: TableVersion, live: Collection[str]) -> None:
    """Take the values of all files but the `live` ones out of the log: their statistics and partition values.

    The entries themselves stay. A writer that is behind must still find that the version that it wants is taken.
    """
    folder = table.location / LOG_FOLDER
    # Another tool's V2 checkpoints keep their file actions in this folder. The checkpoint made here has its own.
    checkpoint_parts = [folder / _CHECKPOINT_PARTS / name for name in (folder / _CHECKPOINT_PARTS).children()]
    with syncing_log(table.location, table.version):
        table.delta_rs.create_checkpoint()
    checkpoint = checkpoint_location(table.location, table.version)
    if not checkpoint.exists():
        raise Conflict(f"{table.name} was written meanwhile.")
    _drop_tombstones(checkpoint, table.version)
    for name in folder.children():
        if not name[:20].isdigit() or int(name[:20]) > table.version or name == checkpoint.name:
            continue
        if not _ENTRY.fullmatch(name):  # An earlier checkpoint, or another tool's summary.
            (folder / name).delete()
        else:
            _scrub_entry(folder / name, live)
    for file in checkpoint_parts:
        file.delete()
    _make_readers_open_again(table)


def _make_readers_open_again(table: TableVersion) -> None:
    """Write the entry of this version again as it is, so that `TableVersion.is_latest` is false for all who have it.

    A process that opened the table during the scrub remembers files of the log that are now gone or have another size.
    """
    entry = table.log_entry(table.version)
    entry.replace(entry.read())


def _scrub_entry(entry: Location, live: Collection[str]) -> None:
    actions = read_actions(entry) or []
    scrubbed = [_without_values(action, live) for action in actions]
    if scrubbed != actions:
        entry.replace("".join(json.dumps(action) + "\n" for action in scrubbed).encode())


def _drop_tombstones(checkpoint: Location, version: int) -> None:
    """Take the `remove` actions out of the checkpoint. They would only tell a vacuum of files that are gone."""
    with checkpoint.open() as stream:
        actions = pq.read_table(stream)
    kept = actions.filter(actions["remove"].is_null())
    content = pa.BufferOutputStream()
    pq.write_table(kept, content)
    (checkpoint.parent / LAST_CHECKPOINT).replace(json.dumps({"version": version, "size": kept.num_rows}).encode())
    checkpoint.replace(content.getvalue().to_pybytes())


def _without_values(action: dict[str, Any], live: Collection[str]) -> dict[str, Any]:
    """The action without any value from a row. For a file that is gone, only its number of rows stays."""
    ((kind, body),) = action.items()
    if kind == "commitInfo":  # Another tool records its conditions there, as `predicate` or `matchedPredicates`.
        parameters = body.get("operationParameters") or {}
        return {kind: body | {"operationParameters": {k: v for k, v in parameters.items() if "redicate" not in k}}}
    if kind not in ("add", "remove", "cdc") or (kind == "add" and unquote(body["path"]) in live):
        return action
    body = body | {"partitionValues": dict.fromkeys(body.get("partitionValues") or {})}
    if body.get("stats"):
        body["stats"] = json.dumps({"numRecords": json.loads(body["stats"]).get("numRecords")})
    return {kind: body}
