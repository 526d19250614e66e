"""Log entries that delta-rs cannot write: those that restate a file's action, and those with change data."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from deltalake.exceptions import CommitFailedError

from medallion_resources.delta.table_version import TableVersion


def logged_path(path: str) -> str:
    """A file's path as delta-rs spells it in the log."""
    return quote(path, safe="!$&'()+,/:;=@")


def addition(file: Mapping[str, Any]) -> dict[str, Any]:
    """The log's action for a file of a `Commit`."""
    details = {"modificationTime": file["modification_time"], "stats": file["stats"]}
    return {"add": {**_named(file), "dataChange": file["data_change"], **details}}


def change_data(file: Mapping[str, Any]) -> dict[str, Any]:
    return {"cdc": {**_named(file), "dataChange": False}}


def _named(file: Mapping[str, Any]) -> dict[str, Any]:
    return {"path": logged_path(file["path"]), "partitionValues": file["partition_values"], "size": file["size"]}


def removal(spelled: str, data_change: bool, size: int, partition: Mapping[str, str | None]) -> dict[str, Any]:
    details = {"extendedFileMetadata": True, "size": size, "partitionValues": partition}
    return {"remove": {"path": spelled, "dataChange": data_change, "deletionTimestamp": _now(), **details}}


def write_entry(snapshot: TableVersion, operation: str, actions: Sequence[Mapping[str, Any]]) -> None:
    """Commit the version after the snapshot's. Raises `CommitFailedError` if another writer has."""
    info = {"timestamp": _now(), "operation": operation, "operationParameters": {}, "readVersion": snapshot.version}
    lines = [json.dumps(action) + "\n" for action in [{"commitInfo": info}, *actions]]
    try:
        snapshot.log_entry(snapshot.version + 1).write_new("".join(lines).encode())
    except FileExistsError as error:
        raise CommitFailedError(f"{snapshot.name} has a later version") from error


def _now() -> int:
    return time.time_ns() // 1_000_000
