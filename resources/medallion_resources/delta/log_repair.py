"""Log repair: commits that change no row, and correct what would make delta-rs and Delta-Spark disagree about a table.

`declare_not_null`, `normalise_log` and `state_zones` each return whether they have committed anything.
"""

from collections.abc import Collection
from typing import Any

import pyarrow.parquet as pq
from deltalake import TableFeatures

from medallion_resources.delta.entries import addition, logged_path, removal, write_entry
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.log import LOG_FOLDER, read_actions
from medallion_resources.delta.table_version import TableVersion


def declare_not_null(table: TableVersion) -> bool:
    """Add the feature `invariants` to a table that has NOT NULL columns and lists its features without it.

    delta-rs creates such a table if a column is a TIMESTAMP_NTZ, and Delta-Spark refuses to open it.
    """
    features = table.delta_rs.writer_features()
    if features is None or "invariants" in features or '"nullable":false' not in table.schema.json():
        return False
    table.delta_rs.add_feature(TableFeatures.Invariants)
    return True


def normalise_log(table: TableVersion, paths: Collection[str]) -> bool:
    """Log these files again, with their paths spelled as delta-rs would spell them.

    delta-rs removes a file under its own spelling. If another writer has logged `town=Bodø/…` without escapes, that
    removal would match nothing, and the file would stay in the table.
    """
    odd_spellings = {path: spelled for spelled, path in _spelled_otherwise(table).items() if path in paths}
    if not odd_spellings:
        return False
    actions = []
    for file in table.files:
        if file.path in odd_spellings:
            actions += [removal(odd_spellings[file.path], False, file.size, file.partition), _restated(table, file)]
    return _commit_restated(table, actions)


def state_zones(table: TableVersion) -> bool:
    """Add the missing Z to our files' timestamp partition values. Without it, Delta-Spark reads local times."""
    instants = [name for name in table.partition_by if table.schema[name].dataType.typeName() == "timestamp"]
    if not instants:
        return False
    logged, actions = _logged_partitions(table), []
    for file in (file for file in table.files if file.update or file.path.startswith("compacted-")):
        if any(logged.get(file.path, {}).get(name) != file.partition[name] for name in instants):
            actions.append(_restated(table, file))
    return _commit_restated(table, actions)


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


def _commit_restated(table: TableVersion, actions: list[dict[str, Any]]) -> bool:
    if actions:
        write_entry(table, "RESTATE FILES", actions)
    return bool(actions)


def _spelled_otherwise(table: TableVersion) -> dict[str, str]:
    """The paths that the log spells otherwise than delta-rs would, by their spelling in the log."""
    return {spelled: path for spelled, path in table.spellings.items() if spelled != logged_path(path)}


def _restated(table: TableVersion, file: DataFile) -> dict[str, Any]:
    """The action that adds one of the table's files again, as we would log it today."""
    columns = [name for name in table.schema.names if name not in table.partition_by]
    stored = StagedFile.at(table.locate(file))
    add = stored.add_action(file.path, file.partition, stored.statistics(columns))
    return addition(add | {"modification_time": file.modified, "data_change": False})


def _logged_partitions(table: TableVersion) -> dict[str, dict[str, str | None]]:
    """Each file's partition values as the log spells them, which delta-rs does not tell.

    They are read from the last checkpoint and the entries since. The sidecars of a V2 checkpoint are not read.
    """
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
