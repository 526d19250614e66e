"""The adapter for delta-rs, the `deltalake` package. No other module opens, commits to or alters a table through it.

The engines write a table's Parquet files, and delta-rs only commits them. That takes its low-level interface,
`deltalake.transaction`, which the package does not export at its top level. tests/resources/delta/test_delta_rs.py
fails if an upgrade changes what is relied on here.
"""

import contextlib
import json
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from deltalake import (
    CommitProperties,
    DeltaTable,
    Metadata,
    PostCommitHookProperties,
    Schema,
    TableFeatures,
    Transaction,
    write_deltalake,
)
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError
from deltalake.table import ProtocolVersions
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.log import LOG_FOLDER
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

# With these, a commit raises `CommitFailedError` if another writer came first. By default, delta-rs would try again.
_NO_RETRY = CommitProperties(max_commit_retries=0)
_MOST_ATTEMPTS = 10
_Answer = TypeVar("_Answer")


class DeltaRsTable:
    """delta-rs's handle on a table, at the given version or the latest. A commit through the handle may move it on.

    Schemas are given and returned as Delta's JSON, which is also what Spark's `StructType.jsonValue` gives.
    """

    def __init__(self, location: Location, version: int | None = None, opened: DeltaTable | None = None) -> None:
        self._location = location
        self._opened: DeltaTable | None = opened or open_delta_table(location, version)
        self._version_when_opened = self._opened.version()
        self._table_id = self._opened.metadata().id
        self._may_move_on = True
        self._lock = threading.RLock()

    def move_on(self) -> "DeltaRsTable | None":
        """A handle on the latest version, for which only the later log entries are read. None if that cannot be had.

        delta-rs cannot copy what it has read, so the new handle takes that over. This handle stays at its version, and
        opens the table again if it is still used.
        """
        with self._lock:
            if self._opened is None or not self._may_move_on:
                return None
            opened, self._opened = self._opened, None
        try:
            opened.update_incremental()
        except Exception:  # Some of delta-rs's errors are a bare `Exception`. Opening the table reports the cause.
            return None
        return DeltaRsTable(self._location, opened=opened)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[DeltaTable]:
        """The table, which no other thread moves on before the block ends."""
        with self._lock:
            if self._opened is None:
                self._opened = self._open_again(self._version_when_opened)
            yield self._opened

    def _open_again(self, version: int) -> DeltaTable:
        """Open this version from the log. Raises `Conflict` if the folder has another table by now."""
        opened = open_delta_table(self._location, version)
        if opened.metadata().id != self._table_id:
            raise Conflict(f"The table at {self._location} was dropped and made again by another run meanwhile.")
        return opened

    def _from_log(self, ask: Callable[[DeltaTable], _Answer]) -> _Answer:
        """Ask for something that delta-rs reads from the files of the log, which may have been rewritten by now."""
        with self._reading() as table:
            with contextlib.suppress(Exception):
                return ask(table)

            def open_and_ask() -> _Answer:
                self._opened = self._open_again(table.version())
                return ask(self._opened)

            return _again_while_log_changes(self._location, open_and_ask)

    @property
    def _table(self) -> DeltaTable:
        """The table, for work that may take long or change it. From now on, it stays with this handle."""
        with self._reading() as table:
            self._may_move_on = False
            return table

    def version(self) -> int:
        with self._reading() as table:
            return table.version()

    def metadata(self) -> Metadata:
        with self._reading() as table:
            return table.metadata()

    def schema(self) -> dict[str, Any]:
        with self._reading() as table:
            return dict(json.loads(table.schema().to_json()))

    def arrow_schema(self) -> Any:
        with self._reading() as table:
            return pa.schema(table.schema().to_arrow())

    def reader_features(self) -> set[str]:
        return set(self._protocol().reader_features or ())

    def writer_features(self) -> set[str] | None:
        """None if the table's protocol is an older one, whose writer version implies its features."""
        features = self._protocol().writer_features
        return None if features is None else set(features)

    def writer_version(self) -> int:
        return self._protocol().min_writer_version

    def _protocol(self) -> ProtocolVersions:
        with self._reading() as table:
            return table.protocol()

    def transaction_version(self, application: str) -> int | None:
        """The version that this application last committed as its application transaction, if it has."""
        return self._from_log(lambda table: table.transaction_version(application))

    def add_actions(self) -> Any:
        """An Arrow table with a row for each data file: its path, size, partition values and statistics."""
        # `pa.table` would give the same, but imports pandas first.
        return self._from_log(lambda table: pa.RecordBatchReader.from_stream(table.get_add_actions()).read_all())

    def dataset(self) -> Any:
        return self._from_log(lambda _: self._table.to_pyarrow_dataset())

    def kept_rows(self) -> dict[str, Any]:
        """By the path of each file that has a deletion vector: Arrow booleans, false for each deleted row."""
        root = unquote(self._table.table_uri).rstrip("/") + "/"
        vectors = pa.table(self._table.deletion_vectors())
        paths = [unquote(address).removeprefix(root) for address in vectors["filepath"].to_pylist()]
        return {path: vector.values for path, vector in zip(paths, vectors["selection_vector"], strict=True)}

    def commit_files(
        self,
        add: Sequence[Mapping[str, Any]],
        remove: Sequence[DataFile],
        *,
        changes_rows: bool,
        overwrite_with_schema: Mapping[str, Any] | None,
        partition_by: list[str],
        transaction: Transaction | None,
        details: Mapping[str, str] | None = None,
    ) -> None:
        """Commit the next version, or raise `CommitFailedError` if another writer has.

        `add` comes from `StagedFile.add_action`. `changes_rows` is false if the removed rows are all in the added
        files. With `overwrite_with_schema`, the table gets that schema and loses all of its earlier files.
        The `details` are added to the entry's `commitInfo`. No checkpoint is written.
        """
        now = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [AddAction(**action) for action in add]
        actions += [RemoveAction(file.path, changes_rows, now, file.size, file.partition) for file in remove]
        self._table.create_write_transaction(
            actions,
            "append" if overwrite_with_schema is None else "overwrite",
            self._table.schema() if overwrite_with_schema is None else _delta_schema(overwrite_with_schema),
            partition_by=partition_by,
            commit_properties=_without_retry(transaction, details),
            post_commithook_properties=PostCommitHookProperties(create_checkpoint=False, cleanup_expired_logs=False),
        )

    def add_feature(self, feature: TableFeatures) -> None:
        """Add a feature to a table whose protocol already lists its features."""
        self._table.alter.add_feature(feature, commit_properties=_NO_RETRY)

    def upgrade_protocol(self, features: list[TableFeatures]) -> None:
        """Add features, and raise the table's reader and writer versions as far as those need."""
        self._table.alter.add_feature(features, allow_protocol_versions_increase=True)

    def add_columns(self, fields: Sequence[Mapping[str, Any]]) -> None:
        columns = _delta_schema({"type": "struct", "fields": fields}).fields
        self._table.alter.add_columns(columns, commit_properties=_NO_RETRY)

    def drop_not_null(self, column: str, *, retry: bool) -> None:
        self._table.alter.drop_column_not_null(column, commit_properties=None if retry else _NO_RETRY)

    def drop_constraint(self, name: str) -> None:
        self._table.alter.drop_constraint(name)

    def set_properties(self, properties: Mapping[str, str], *, retry: bool) -> None:
        self._table.alter.set_table_properties(
            dict(properties), raise_if_not_exists=False, commit_properties=None if retry else _NO_RETRY
        )

    def set_description(self, description: str) -> None:
        self._table.alter.set_table_description(description)

    def set_column_comment(self, column: str, comment: str) -> None:
        self._table.alter.set_column_metadata(column, {"comment": comment})

    def create_checkpoint(self) -> None:
        self._table.create_checkpoint()

    def delete_expired_log_entries(self) -> None:
        self._table.cleanup_metadata()

    def files_to_vacuum(self) -> list[str]:
        """The paths that a vacuum would delete, including those of files that no commit has ever named."""
        return self._table.vacuum(dry_run=True, full=True)


def open_delta_table(location: Location, version: int | None = None) -> DeltaTable:
    options = location.scheme.delta_options()
    return _again_while_log_changes(location, lambda: DeltaTable(location.address, version, options))


def _again_while_log_changes(table: Location, read: Callable[[], _Answer]) -> _Answer:
    """Call `read` until it succeeds, or fails on a log that has not changed since its last failure.

    An erasure replaces and deletes files of the log. delta-rs lists those files first and reads them later, so it may
    then miss one, or read one with its former size.
    """
    earlier_files = None
    for _ in range(_MOST_ATTEMPTS - 1):
        try:
            return read()
        except (TableNotFoundError, DeltaProtocolError):
            raise
        except Exception:  # Some of delta-rs's errors are a bare `Exception`.
            files = {name: (info.size, info.mtime_ns) for name, info in (table / LOG_FOLDER).children().items()}
            if files == earlier_files:
                raise
            earlier_files = files
    return read()


def create_from_files(
    location: Location,
    schema: Mapping[str, Any],
    add: Sequence[Mapping[str, Any]],
    *,
    partition_by: list[str],
    description: str | None,
    properties: Mapping[str, str],
    transaction: Transaction | None,
    details: Mapping[str, str] | None = None,
) -> None:
    """Commit version 0 of a table whose files are in its folder already. Raises `DeltaError` if the table exists."""
    create_table_with_add_actions(
        location.address,
        _delta_schema(schema),
        [AddAction(**action) for action in add],
        partition_by=partition_by,
        description=description,
        configuration=properties,
        storage_options=location.scheme.delta_options(),
        commit_properties=_without_retry(transaction, details),
    )


def create_from_rows(location: Location, rows: Any) -> None:
    """Let delta-rs itself write Arrow rows as a new table."""
    write_deltalake(location.address, rows, storage_options=location.scheme.delta_options())


def can_write_under(schema: Mapping[str, Any], properties: Mapping[str, str]) -> bool:
    """Whether delta-rs can append a row of NULLs to a table with these properties. It is tried on a temporary table."""
    columns = pa.schema([column.with_nullable(True) for column in pa.schema(_delta_schema(schema).to_arrow())])
    row = pa.table([pa.nulls(1, column.type) for column in columns], schema=columns)
    with tempfile.TemporaryDirectory() as folder:
        try:
            write_deltalake(folder, row)
            DeltaTable(folder).alter.set_table_properties(dict(properties), raise_if_not_exists=False)
            write_deltalake(folder, row, mode="append")
        except (DeltaError, ValueError):
            return False
    return True


def _delta_schema(schema: Mapping[str, Any]) -> Schema:
    return Schema.from_json(json.dumps(schema))


def _without_retry(transaction: Transaction | None, details: Mapping[str, str] | None) -> CommitProperties:
    return CommitProperties(
        custom_metadata=dict(details) if details else None,
        app_transactions=[transaction] if transaction else None,
        max_commit_retries=0,
    )
