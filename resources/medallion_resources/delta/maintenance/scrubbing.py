"""Removing every trace of a table's earlier versions: their files, and the values that its log has of them."""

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
from medallion_resources.delta.protocol.durability import syncing_log
from medallion_resources.delta.protocol.log import LAST_CHECKPOINT, LOG_FOLDER, checkpoint_location, read_actions
from medallion_resources.delta.protocol.manifests import OWN_FOLDER
from medallion_resources.delta.table_version import TableVersion, open_table
from medallion_resources.delta.update import STAGING_FOLDER
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

_ENTRY = re.compile(r"\d{20}\.json")
_MANIFEST = re.compile(rf"{OWN_FOLDER}/\d{{19}}\.")


@dataclass(frozen=True)
class Leftovers:
    """The files in a table's folder at one moment, by their paths there.

    List them, then commit to the table, and then `scrub`. An update that was under way cannot commit after that, so
    none of these files is one that a later version will name.
    """

    lake: Lake
    table: str
    paths: list[str]

    @classmethod
    def of(cls, lake: Lake, table: str) -> Self:
        paths = [path for path, info in lake.location(table).children(recursive=True).items() if info.is_file]
        logs = {path.partition(LOG_FOLDER)[0] for path in paths if f"/{LOG_FOLDER}/" in path}
        return cls(lake, table, [path for path in paths if not path.startswith((f"{LOG_FOLDER}/", *logs))])

    def scrub(self) -> None:
        """Afterwards only the latest version can be read."""
        try_commit(self.lake, self.table, _mark)  # So that no compaction that was under way can commit either.
        table = open_table(self.table, self.lake.location(self.table))
        live = {file.path for file in table.files} if table else set()
        state = f"{OWN_FOLDER}/{table.update if table else None}."
        if table:
            _scrub_log(table, live)
        for path in self.paths:
            is_note = path.startswith(f"{OWN_FOLDER}/") and not _MANIFEST.match(path)
            if not (path in live or is_note or path.startswith(state)):
                (self.lake.location(self.table) / path).delete()
        for update in {path.split("/")[1] for path in self.paths if path.startswith(f"{STAGING_FOLDER}/")}:
            (self.lake.location(self.table) / STAGING_FOLDER / update).delete()


def _mark(table: TableVersion) -> bool:
    write_entry(table, "ERASE", [])
    return True


def _scrub_log(table: TableVersion, live: Collection[str]) -> None:
    """Entries stay, without those values: a writer that is behind must find the versions that it would take."""
    folder = table.location / LOG_FOLDER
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
        elif (actions := read_actions(folder / name)) and (
            clean := [_without_values(a, live) for a in actions]
        ) != actions:
            (folder / name).replace("".join(json.dumps(action) + "\n" for action in clean).encode())


def _drop_tombstones(checkpoint: Location, version: int) -> None:
    """They would only tell a vacuum of files that are gone already."""
    with checkpoint.open() as stream:
        actions = pq.read_table(stream)
    kept = actions.filter(actions["remove"].is_null())
    content = pa.BufferOutputStream()
    pq.write_table(kept, content)
    (checkpoint.parent / LAST_CHECKPOINT).replace(json.dumps({"version": version, "size": kept.num_rows}).encode())
    checkpoint.replace(content.getvalue().to_pybytes())


def _without_values(action: dict[str, Any], live: Collection[str]) -> dict[str, Any]:
    """Of a file that is gone, only the number of rows stays."""
    ((kind, body),) = action.items()
    if kind == "commitInfo":  # Another tool notes its conditions there.
        parameters = body.get("operationParameters") or {}
        return {kind: body | {"operationParameters": {k: v for k, v in parameters.items() if "redicate" not in k}}}
    if kind not in ("add", "remove", "cdc") or (kind == "add" and unquote(body["path"]) in live):
        return action
    body = body | {"partitionValues": dict.fromkeys(body.get("partitionValues") or {})}
    if body.get("stats"):
        body["stats"] = json.dumps({"numRecords": json.loads(body["stats"]).get("numRecords")})
    return {kind: body}
