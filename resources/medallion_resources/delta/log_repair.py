"""Commits that change no row, and put right what would make delta-rs and Delta-Spark disagree about a table."""

from collections.abc import Collection
from typing import Any

import pyarrow.parquet as pq
from deltalake import TableFeatures

from medallion_resources.delta.entries import addition, logged_path, removal, write_entry
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.log import LOG_FOLDER, read_actions
from medallion_resources.delta.table_version import TableVersion


def declare_not_null(table: TableVersion) -> bool:
    """Delta-Spark opens no table that lists its features and lacks `invariants` for its NOT NULL columns.

    Returns whether there was anything to commit, as do the others here.
    """
    features = table.delta_rs.writer_features()
    if features is None or "invariants" in features or '"nullable":false' not in table.schema.json():
        return False
    table.delta_rs.add_feature(TableFeatures.Invariants)
    return True


def normalise_log(table: TableVersion, paths: Collection[str]) -> bool:
    """Log these files as delta-rs would. It removes a file by its own spelling, and would miss `town=Bodø`."""
    odd = {path: spelled for spelled, path in _spelled_otherwise(table).items() if path in paths}
    actions = []
    for file in (file for file in (table.files if odd else ()) if file.path in odd):
        actions += [removal(odd[file.path], False, file.size, file.partition), _restated(table, file)]
    if actions:
        write_entry(table, "RESTATE FILES", actions)
    return bool(actions)


def state_zones(table: TableVersion) -> bool:
    """Give our files' timestamp partition values their Z, without which Delta-Spark takes them for local times."""
    instants = [name for name in table.partition_by if table.schema[name].dataType.typeName() == "timestamp"]
    if not instants:
        return False
    logged, actions = _logged_partitions(table), []
    for file in (file for file in table.files if file.update or file.path.startswith("compacted-")):
        if any(logged.get(file.path, {}).get(name) != file.partition[name] for name in instants):
            actions.append(_restated(table, file))
    if actions:
        write_entry(table, "RESTATE FILES", actions)
    return bool(actions)


def has_missed_removal(table: TableVersion) -> bool:
    """Whether a file is still in the table although it was removed, because the two actions spell its path differently.

    The table then has rows that should be gone. `normalise_log` prevents this, but earlier releases did not call it.
    """
    odd_paths = _spelled_otherwise(table)
    if not odd_paths:
        return False
    normal_spellings = set(map(logged_path, odd_paths.values()))
    for commit in table.commits_newest_first():
        if commit is None:
            break
        for action in commit.actions:
            if action.is_add:
                odd_paths.pop(action.logged_path, None)
            elif action.logged_path in normal_spellings:
                return True
        if not odd_paths:  # All of these files were added by now, so no earlier commit can have removed them.
            break
    return False


def _spelled_otherwise(table: TableVersion) -> dict[str, str]:
    return {spelled: path for spelled, path in table.spellings.items() if spelled != logged_path(path)}


def _restated(table: TableVersion, file: DataFile) -> dict[str, Any]:
    """The action that adds one of the table's files again, as we would log it today."""
    columns = [name for name in table.schema.names if name not in table.partition_by]
    add = StagedFile.at(table.locate(file)).add_action(file.path, file.partition, columns)
    return addition(add | {"modification_time": file.modified, "data_change": False})


def _logged_partitions(table: TableVersion) -> dict[str, dict[str, str | None]]:
    """Each path's partition values as the log spells them, which delta-rs does not tell. A sidecar's are left out."""
    folder = table.location / LOG_FOLDER
    names = sorted(name for name in folder.children() if name[:20].isdigit() and int(name[:20]) <= table.version)
    start = max((name[:20] for name in names if name[20:].startswith(".checkpoint.")), default="")
    adds = []
    for name in (name for name in names if name[:20] >= start):
        if name.endswith(".parquet"):
            with (folder / name).open() as stream:
                rows = pq.ParquetFile(stream).read(["add.path", "add.partitionValues"])
            adds += [row["add"] for row in rows.to_pylist(maps_as_pydicts="strict") if row.get("add")]
        elif name[20:] == ".json":
            adds += [action["add"] for action in read_actions(folder / name) or () if "add" in action]
    return {add["path"]: add["partitionValues"] for add in adds}
