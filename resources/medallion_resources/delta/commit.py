"""One atomic commit of files that are already in a table's folder."""

import contextlib
import json
import random
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from deltalake import TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from pyspark.sql.types import StructType

from medallion_resources.delta import log_repair
from medallion_resources.delta.entries import addition, change_data, logged_path, metadata, removal, write_entry
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.checkpoints import INTERVAL_PROPERTY, USUAL_INTERVAL, is_checkpoint_due
from medallion_resources.delta.protocol.delta_rs import create_from_files
from medallion_resources.delta.protocol.durability import sync_files, syncing_log
from medallion_resources.delta.protocol.file_changes import ALTERATION, Alteration
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.log import entry_location
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import Conflict

_ATTEMPTS = 50
# A lock for each table that is being committed to, by its address. Tables that are updated side by side all commit to
# the rule history, and queue up here so that they do not make each other start again.
_committing: weakref.WeakValueDictionary[str, threading.RLock] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Commit:
    """The plan of one commit. It holds only JSON values, so that it can be stored, and made later by another run.

    `add` are actions from `StagedFile.add_action`, and `remove` are paths. With `replace`, all earlier files go and the
    table gets `schema`. Otherwise the table gains the columns that it lacks, and the columns in `relax` become
    nullable. `changes` are the files of change data, for a table with a change data feed. `partition_by` and
    `description` count only if the commit creates the table.

    A commit with `renamed` is an *alteration*: it renames those columns, if any, and widens others to fit `schema`. Its
    files are copies of all earlier files, and the table also gets `partition_by` and the `properties`.
    """

    schema: dict[str, Any]
    add: list[dict[str, Any]] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    replace: bool = False
    partition_by: list[str] = field(default_factory=list)
    description: str | None = None
    relax: list[str] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)
    renamed: dict[str, str] | None = None
    properties: dict[str, str] = field(default_factory=dict)
    # What the commit says about itself, in the `commitInfo` of its log entry.
    details: dict[str, str] = field(default_factory=dict)

    @property
    def is_compaction(self) -> bool:
        """Whether the added files hold just the rows of the removed files."""
        return bool(self.add) and not any(action["data_change"] for action in self.add)


def apply(
    lake: Lake,
    name: str,
    commit: Commit,
    transaction: Transaction | None,
    wanted: Callable[[TableVersion | None], bool],
) -> None:
    """Make the commit, if `wanted` approves of the table's latest version. That is None for a table yet to be created.

    The commit lands directly after the version that was approved. If another writer commits first, `wanted` is asked
    again about the new version. The caller has synced the added files to disk, and the log entry is synced here.
    """
    lake.require_writable(name)
    location = lake.location(name)
    with _committing.setdefault(location.address, threading.RLock()):
        for attempt in range(_ATTEMPTS):
            table = lake.open(name)
            if not wanted(table):
                return
            with contextlib.suppress(CommitFailedError), syncing_log(location, table.version if table else 0):
                if table is None:
                    _create(lake, name, commit, transaction)
                elif _commit_one_preparation(table, commit):
                    continue
                elif commit.renamed is not None:
                    _commit_alteration(lake, table, commit, transaction)
                elif commit.changes or (location.local and not commit.replace):
                    _commit_without_delta_rs(lake, table, commit, transaction)
                else:
                    _commit_through_delta_rs(lake, table, commit, transaction)
                if (table is None or commit.replace) and "timestamp_ntz" in json.dumps(commit.schema):
                    try_commit(lake, name, log_repair.declare_not_null)
                return
            time.sleep(random.uniform(0, 0.01 * attempt))
    raise Conflict(f"{name} is being written by others too often to commit to it.")


def try_commit(lake: Lake, name: str, step: Callable[[TableVersion], bool]) -> None:
    """Run a step that may commit to the latest version, such as a log repair. Give up if another writer comes first."""
    lake.require_writable(name)
    if table := lake.open(name):
        with contextlib.suppress(CommitFailedError), syncing_log(table.location, table.version):
            step(table)


def _create(lake: Lake, name: str, commit: Commit, transaction: Transaction | None) -> None:
    location = lake.location(name)
    location.make_folder()
    try:
        create_from_files(
            location,
            commit.schema,
            commit.add,
            partition_by=commit.partition_by,
            description=commit.description,
            properties={INTERVAL_PROPERTY: str(USUAL_INTERVAL)},
            transaction=transaction,
            details=commit.details,
        )
    except DeltaError as error:
        if lake.open(name):
            raise CommitFailedError(f"{name} was created by another writer") from error
        raise
    sync_files([entry_location(location, 0)], up_to=lake.root.parent)


def _commit_one_preparation(table: TableVersion, commit: Commit) -> bool:
    """Commit one change that has to precede `commit`, such as a new column. Return False if none is needed.

    These changes alter no row. Each makes a new version, so the caller has to open the table again afterwards.
    """
    is_alteration = commit.renamed is not None
    removes_files = commit.replace or (bool(commit.remove) and not commit.is_compaction)
    table.require_writable(removes_files and not is_alteration)
    # delta-rs would add such a column without its feature, and then refuse to open the table.
    has_timestamp_ntz = "timestamp_ntz" in StructType.fromJson(commit.schema).simpleString()
    if has_timestamp_ntz and "timestampNtz" not in table.delta_rs.reader_features():
        features = [TableFeatures.TimestampWithoutTimezone, TableFeatures.Invariants, TableFeatures.CheckConstraints]
        table.delta_rs.upgrade_protocol(features)
        return True
    removed = table.spellings.values() if commit.replace else commit.remove
    if log_repair.declare_not_null(table) or (removed and log_repair.normalise_log(table, set(removed))):
        return True
    if to_relax := [column.name for column in table.schema if column.name in commit.relax and not column.nullable]:
        table.delta_rs.drop_not_null(to_relax[0], retry=False)
        return True
    new_columns = [column for column in commit.schema["fields"] if column["name"] not in table.schema.names]
    if new_columns and not commit.replace and not is_alteration:
        table.delta_rs.add_columns(new_columns)
        return True
    return False


def _commit_through_delta_rs(lake: Lake, table: TableVersion, commit: Commit, transaction: Transaction | None) -> None:
    table.delta_rs.commit_files(
        commit.add,
        _files_to_remove(table, commit),
        changes_rows=not commit.is_compaction,
        overwrite_with_schema=commit.schema if commit.replace else None,
        partition_by=table.partition_by,
        transaction=transaction,
        details=commit.details,
    )
    _checkpoint_if_due(lake, table)


def _commit_without_delta_rs(lake: Lake, table: TableVersion, commit: Commit, transaction: Transaction | None) -> None:
    """Add and remove files by writing the log entry without delta-rs.

    delta-rs cannot commit existing files of change data. And on a disk it lists the log's whole folder for each commit,
    which takes ever longer. An object store lists only the entries since the last checkpoint.
    """
    removed, changes_rows = _files_to_remove(table, commit), not commit.is_compaction
    actions = [removal(logged_path(file.path), changes_rows, file.size, file.partition) for file in removed]
    actions += [*map(addition, commit.add), *map(change_data, commit.changes)]
    if commit.changes:
        _commit_entry(lake, table, "MERGE", actions, transaction, **commit.details)
    else:
        parameters = {"mode": "Append", "partitionBy": json.dumps(table.partition_by)}
        _commit_entry(lake, table, "WRITE", actions, transaction, operationParameters=parameters, **commit.details)


def _commit_alteration(lake: Lake, table: TableVersion, commit: Commit, transaction: Transaction | None) -> None:
    """delta-rs could change the columns only by an overwrite, after which no reader could go on from where it was."""
    if not commit.replace and set(commit.remove) != {file.path for file in table.files}:
        raise Conflict(f"Files of {table.name} were added or rewritten by another writer meanwhile.")
    actions = [metadata(table, commit.schema, commit.partition_by, commit.properties)]
    actions += [removal(logged_path(file.path), False, file.size, file.partition) for file in table.files]
    actions += map(addition, commit.add)
    alteration = Alteration(table.schema.jsonValue()["fields"], commit.renamed or {})
    _commit_entry(lake, table, "CHANGE COLUMN", actions, transaction, **{ALTERATION: asdict(alteration)})


def _commit_entry(
    lake: Lake,
    table: TableVersion,
    operation: str,
    actions: list[dict[str, Any]],
    transaction: Transaction | None,
    **details: Any,
) -> None:
    """Write the log entry without delta-rs, and a checkpoint if one is due."""
    if transaction:
        actions = [*actions, {"txn": {"appId": transaction.app_id, "version": transaction.version}}]
    write_entry(table, operation, actions, **details)
    if not _checkpoint_if_due(lake, table):
        lake.follow_commit(table)


def _checkpoint_if_due(lake: Lake, before: TableVersion) -> bool:
    """After a commit to `before`: if a checkpoint is due, write it, delete expired log entries and return True."""
    if not is_checkpoint_due(before.location, before.version + 1, before.properties):
        return False
    # Opening reads the log from storage, so a damaged entry is noticed before a checkpoint could hide it.
    if latest := lake.open(before.name):
        latest.checkpoint()
    return True


def _files_to_remove(table: TableVersion, commit: Commit) -> list[DataFile]:
    present = {file.path: file for file in table.files} if commit.remove else {}
    if not present.keys() >= set(commit.remove):
        raise Conflict(f"Files of {table.name} were rewritten by another writer meanwhile.")
    return [present[path] for path in commit.remove]
