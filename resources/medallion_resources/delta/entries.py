"""Writing the log entries that delta-rs cannot, or is slow to: file actions, change data, and altered columns.

A log entry is one commit: a JSON file with an *action* on each line, such as `add` or `remove`.
"""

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
    """The `add` action for a file, which is described as `StagedFile.add_action` does."""
    details = {"modificationTime": file["modification_time"], "stats": file["stats"]}
    if "tags" in file:
        details["tags"] = file["tags"]
    return {"add": {**_file_fields(file), "dataChange": file["data_change"], **details}}


def change_data(file: Mapping[str, Any]) -> dict[str, Any]:
    """The `cdc` action for a file of the change data feed."""
    return {"cdc": {**_file_fields(file), "dataChange": False}}


def _file_fields(file: Mapping[str, Any]) -> dict[str, Any]:
    return {"path": logged_path(file["path"]), "partitionValues": file["partition_values"], "size": file["size"]}


def removal(spelled: str, data_change: bool, size: int, partition: Mapping[str, str | None]) -> dict[str, Any]:
    """The `remove` action for a file. `spelled` is its path exactly as the `add` action has it."""
    details = {"extendedFileMetadata": True, "size": size, "partitionValues": partition}
    return {"remove": {"path": spelled, "dataChange": data_change, "deletionTimestamp": _now(), **details}}


def metadata(
    table: TableVersion, schema: Mapping[str, Any], partition_by: Sequence[str], properties: Mapping[str, str]
) -> dict[str, Any]:
    """The `metaData` action that gives the table other columns, and sets these properties beside its others."""
    stored = table.delta_rs.metadata()
    fields = {
        "id": table.id,
        "name": stored.name,
        "description": table.description,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema),
        "partitionColumns": list(partition_by),
        "configuration": {**table.properties, **properties},
        "createdTime": stored.created_time,
    }
    return {"metaData": {key: value for key, value in fields.items() if value is not None}}


def write_entry(table: TableVersion, operation: str, actions: Sequence[Mapping[str, Any]], **details: Any) -> None:
    """Commit the actions as the table's next version. Raises `CommitFailedError` if another writer came first.

    The `details` are added to the entry's `commitInfo`.
    """
    info = {"timestamp": _now(), "operation": operation, "operationParameters": {}, "readVersion": table.version}
    lines = [json.dumps(action) + "\n" for action in [{"commitInfo": info | details}, *actions]]
    try:
        table.log_entry(table.version + 1).write_new("".join(lines).encode())
    except FileExistsError as error:
        raise CommitFailedError(f"{table.name} has a later version") from error


def _now() -> int:
    return time.time_ns() // 1_000_000
