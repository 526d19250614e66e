"""One atomic commit of files that are already in a table's folder."""

import contextlib
import json
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from deltalake import CommitProperties, PostCommitHookProperties, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions
from pyspark.sql.types import StructType

from medallion_resources.delta import log_repair
from medallion_resources.delta.entries import addition, change_data, logged_path, removal, write_entry
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.durability import sync_files, syncing_log
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.log import entry_location
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import Conflict

_ATTEMPTS = 50
# Opening a table replays its log since the last checkpoint, and each update opens several.
_CHECKPOINT_INTERVAL = 10
# Looking for expired entries lists the whole log, which is half the cost of a commit.
_LOG_CLEANING_INTERVAL = 10


@dataclass(frozen=True)
class Commit:
    """Plain JSON values throughout, so that a later run can finish a commit that this one only planned.

    `changes` are the files of its change data, for a table with a change data feed.
    """

    schema: dict[str, Any]
    add: list[dict[str, Any]] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    replace: bool = False
    partition_by: list[str] = field(default_factory=list)
    description: str | None = None
    relax: list[str] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_compaction(self) -> bool:
        """Whether its files only hold the rows of those that it removes."""
        return bool(self.add) and not any(action["data_change"] for action in self.add)


def apply(
    lake: Lake,
    name: str,
    commit: Commit,
    transaction: Transaction | None,
    wanted: Callable[[TableVersion | None], bool],
) -> None:
    """Commit on the very snapshot that `wanted` approved. If the log moves first, ask again.

    The caller has synced the files that it adds. The log entry is synced here.
    """
    location = lake.location(name)
    properties = CommitProperties(app_transactions=[transaction] if transaction else None, max_commit_retries=0)
    for attempt in range(_ATTEMPTS):
        snapshot = lake.open(name)
        if not wanted(snapshot):
            return
        with contextlib.suppress(CommitFailedError), syncing_log(location, snapshot.version if snapshot else 0):
            if snapshot is None:
                _create(lake, name, commit, properties)
            elif _prepare(snapshot, commit):
                continue
            elif commit.changes:
                _change_with_feed(lake, snapshot, commit, transaction)
            else:
                _change(snapshot, commit, properties)
            if (snapshot is None or commit.replace) and "timestamp_ntz" in json.dumps(commit.schema):
                mend(lake, name, log_repair.declare_not_null)
            return
        time.sleep(random.uniform(0, 0.01 * attempt))
    raise Conflict(f"{name} is being written by others too often to commit to it.")


def mend(lake: Lake, name: str, step: Callable[[TableVersion], bool]) -> None:
    """Take one of the steps of `mending`. If another writer is in its way, it is left for a later time."""
    if snapshot := lake.open(name):
        with contextlib.suppress(CommitFailedError), syncing_log(snapshot.location, snapshot.version):
            step(snapshot)


def _create(lake: Lake, name: str, commit: Commit, properties: CommitProperties) -> None:
    location = lake.location(name)
    location.make_folder()
    try:
        create_table_with_add_actions(
            location.address,
            Schema.from_json(json.dumps(commit.schema)),
            [AddAction(**action) for action in commit.add],
            partition_by=commit.partition_by,
            description=commit.description,
            configuration={"delta.checkpointInterval": str(_CHECKPOINT_INTERVAL)},
            storage_options=location.scheme.delta_options(),
            commit_properties=properties,
        )
    except DeltaError as error:
        if lake.open(name):
            raise CommitFailedError(f"{name} was created by another writer") from error
        raise
    sync_files([entry_location(location, 0)], up_to=lake.root.parent)


def _prepare(snapshot: TableVersion, commit: Commit) -> bool:
    """Make one change that has to precede the commit and alters no row. False if none is left."""
    snapshot.require_writable(commit.replace or (bool(commit.remove) and not commit.is_compaction))
    # delta-rs would add such a column without its feature, and then refuse to open the table.
    needs_feature = "timestamp_ntz" in StructType.fromJson(commit.schema).simpleString()
    if needs_feature and "timestampNtz" not in (snapshot._delta.protocol().reader_features or ()):
        features = [TableFeatures.TimestampWithoutTimezone, TableFeatures.Invariants, TableFeatures.CheckConstraints]
        snapshot._delta.alter.add_feature(features, allow_protocol_versions_increase=True)
        return True
    removed = snapshot.spellings.values() if commit.replace else commit.remove
    if log_repair.declare_not_null(snapshot) or (removed and log_repair.normalise_log(snapshot, set(removed))):
        return True
    if relaxed := [field.name for field in snapshot.schema if field.name in commit.relax and not field.nullable]:
        snapshot._delta.alter.drop_column_not_null(relaxed[0], commit_properties=CommitProperties(max_commit_retries=0))
        return True
    new = [column for column in commit.schema["fields"] if column["name"] not in snapshot.schema.names]
    if new and not commit.replace:
        fields = Schema.from_json(json.dumps({"type": "struct", "fields": new})).fields
        snapshot._delta.alter.add_columns(fields, commit_properties=CommitProperties(max_commit_retries=0))
        return True
    return False


def _change(snapshot: TableVersion, commit: Commit, properties: CommitProperties) -> None:
    actions: list[AddAction | RemoveAction] = [AddAction(**action) for action in commit.add]
    now = time.time_ns() // 1_000_000
    for file in _removed(snapshot, commit):
        actions.append(RemoveAction(file.path, not commit.is_compaction, now, file.size, file.partition))
    cleans_log = None if snapshot.version % _LOG_CLEANING_INTERVAL == 0 else False  # None leaves it to the table.
    snapshot._delta.create_write_transaction(
        actions,
        "overwrite" if commit.replace else "append",
        Schema.from_json(json.dumps(commit.schema)) if commit.replace else snapshot._delta.schema(),
        partition_by=snapshot.partition_by,
        commit_properties=properties,
        post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=cleans_log),
    )


def _change_with_feed(lake: Lake, snapshot: TableVersion, commit: Commit, transaction: Transaction | None) -> None:
    actions = [removal(logged_path(file.path), True, file.size, file.partition) for file in _removed(snapshot, commit)]
    actions += [*map(addition, commit.add), *map(change_data, commit.changes)]
    if transaction:
        actions.append({"txn": {"appId": transaction.app_id, "version": transaction.version}})
    write_entry(snapshot, "MERGE", actions)
    interval = int(snapshot.properties.get("delta.checkpointInterval", _CHECKPOINT_INTERVAL))
    if (snapshot.version + 2) % interval == 0 and (latest := lake.open(snapshot.name)):
        latest._delta.create_checkpoint()


def _removed(snapshot: TableVersion, commit: Commit) -> list[DataFile]:
    present = {file.path: file for file in snapshot.files} if commit.remove else {}
    if not present.keys() >= set(commit.remove):
        raise Conflict(f"Files of {snapshot.name} were rewritten by another writer meanwhile.")
    return [present[path] for path in commit.remove]
