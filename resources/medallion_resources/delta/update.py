"""An update of one table, together with its progress and its *companions*: other tables, such as its quarantine.

Delta has no transaction across tables, so the table's own commit decides everything:

1. The new files of the table and of its companions are moved into their folders. No reader sees them yet.
2. Manifests are written, named by the update's id. The one beside the table's log holds its state. Those in its
   restricted folder hold the state's values from rows, and the *pending commits*: the commits that the companions still
   need.
3. The table's commit adds its files, and has the update's id as its application transaction. From here on, the update
   has happened.
4. The pending commits are made, and their manifest is deleted.

After a crash between steps 3 and 4, the next update or maintenance of the table makes the pending commits.
"""

import contextlib
import datetime as dt
import functools
import itertools
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import pyarrow.parquet as pq
from deltalake import Transaction
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, FloatType, StructType

from medallion_resources.delta.commit import Commit, apply
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.damage import damaged_metadata
from medallion_resources.delta.layout.folders import STAGING_FOLDER, TableFolders
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.file_changes import COPY_OF
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile, file_name, rewritten_file_name
from medallion_resources.delta.protocol.log import APPLICATION
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest
from medallion_resources.delta.table_version import (
    TableVersion,
    attachment_location,
    segment_location,
    state_location,
    values_location,
)
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS, Conflict, DamagedTable, UnreadableManifest
from medallion_resources.storage.location import Location

_PENDING_FORMAT = 1
_ID_JITTER = 10**7
_ATTACHED = ".attached."


@dataclass(frozen=True)
class Write:
    """What an update does to one table: it adds `files`, and removes the files in `remove`, or with `replace` all.

    Columns of `schema` that the table lacks are added, and the columns in `relax` become nullable. `rewritten_files`
    pairs a removed file with a copy of it that lacks some rows. `changes` are files with the rows that the table's
    change data feed is to report, if those are not simply all added and removed rows.

    A write with `renamed` alters columns and changes no row, as `Commit` describes. Its `rewritten_files` are copies of
    all of the table's files.
    """

    table: str
    schema: StructType
    files: Sequence[StagedFile] = ()
    remove: Sequence[DataFile] = ()
    replace: bool = False
    partition_by: Sequence[str] = ()
    description: str | None = None
    relax: Sequence[str] = ()
    changes: Sequence[StagedFile] = ()
    rewritten_files: Sequence[tuple[DataFile, StagedFile]] = ()
    renamed: Mapping[str, str] | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    # What the commit says about itself, in the table's log.
    details: Mapping[str, str] = field(default_factory=dict)

    @property
    def removes_rows(self) -> bool:
        return self.renamed is None and (self.replace or bool(self.remove))


class Update:
    """One attempt to update a table: stage files, and then commit them once.

    `before` is the table version that the update starts from, or None for a new table. Leaving the `with` block removes
    the files that were staged and not committed. If `engine` is a cluster, its executors read and copy large files.
    """

    def __init__(self, lake: Lake, table: str, engine: Engine | None = None) -> None:
        self.lake = lake
        self.table = table
        self.engine = engine
        self.before = finish_pending_commits(lake, table)
        self._previous = self.before.update if self.before else None
        # Ids rise, also when a table is dropped and made again, and differ for two runs that start together.
        self.id = max(time.time_ns(), (self._previous or 0) + 1) + secrets.randbelow(_ID_JITTER)
        self._staging = lake.folders(table).restricted / STAGING_FOLDER / str(self.id)
        self._numbers = itertools.count()
        self._attachments: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # Maintenance removes what is left.
            self._staging.delete()

    def scratch(self) -> Location:
        """A new, unused place for a file or a folder. It is deleted when the update ends."""
        self._staging.make_folder()  # Here, because an engine does not say why it cannot.
        return self._staging / str(next(self._numbers))

    def stage(self, engine: Engine, frame: DataFrame, split_by: Sequence[str] = ()) -> list[StagedFile]:
        """Have the engine write the rows to staged files, with separate files for each value of `split_by`."""
        files = [StagedFile.at(location) for location in engine.write(frame, self.scratch(), split_by)]
        return [file for file in files if file.rows]

    def stage_arrow(self, rows: Any) -> list[StagedFile]:
        """Write an Arrow table to a staged file. The list is empty if the table has no rows."""
        location = self.scratch()
        with location.create() as stream:
            pq.write_table(rows, stream)
        return [StagedFile.at(location)] if rows.num_rows else []

    def attach(self, ending: str, content: bytes) -> str:
        """Return the name of a new attachment, which is stored if this update commits a state that names it."""
        name = f"{self.id}.{len(self._attachments)}{_ATTACHED}{ending}"
        self._attachments[name] = content
        return name

    def commit(
        self,
        write: Write,
        state: Manifest | None,
        companions: Sequence[Write] = (),
        values: Manifest | None = None,
        segment: Manifest | None = None,
    ) -> None:
        """Commit the write and the table's new `state`, and then the writes to its companions.

        Raises `Conflict`, and publishes nothing, if another update came first. With `state=None`, only `write` is
        committed, and the stored state stays as it is. `values` is the part of the state that has values from rows.
        `segment` is stored under this update's id, by which `state` names it.
        """
        for planned in (write, *companions):
            existing = self.before if planned is write else self.lake.open(planned.table)
            if existing:
                existing.require_writable(planned.removes_rows)
        folders = self.lake.folders(self.table)
        commit = self._move_into_table(write)

        def still_first(now: TableVersion | None) -> bool:
            return self._still_first(now, write.relax)

        if state is None:
            apply(self.lake, self.table, commit, None, still_first)
            return
        full_name = self.lake.names.full_name
        pending = {full_name(companion.table): asdict(self._move_into_table(companion)) for companion in companions}
        manifests = {state_location(folders.table, self.id): state}
        has_new_folders = not (self._previous and (folders.restricted / OWN_FOLDER).exists())
        if segment:
            manifests[segment_location(folders.table, self.id)] = segment
        if values:
            manifests[values_location(folders, self.id)] = values
        if pending:
            manifests[_pending_location(folders, self.id)] = Manifest(_PENDING_FORMAT, pending)
        contents = {file: manifest.encoded() for file, manifest in manifests.items()}
        for name in self._attachments.keys() & state.attachments:
            contents[attachment_location(folders, name)] = self._attachments[name]
        for file, content in contents.items():
            file.write(content)
        try:
            sync_files(contents, up_to=self.lake.root.parent if has_new_folders else None)
        except FileNotFoundError:  # Later updates have come first, and cleared away older manifests.
            raise Conflict(f"{self.table} was updated by another run meanwhile.") from None
        apply(self.lake, self.table, commit, Transaction(APPLICATION, self.id), still_first)
        _finish_commits_of(self.lake, self.table, self.id)
        self._delete_old_manifests(state)

    def append(self, write: Write) -> None:
        """Add rows that depend on nothing in the table. Another writer's commit is then no conflict."""
        apply(self.lake, self.table, self._move_into_table(write), None, lambda _: True)

    def is_overtaken(self) -> bool:
        """Whether the table has been updated or removed since this update began. False if the storage cannot say."""
        try:
            now = self.lake.open(self.table)
            return (now.update if now else None) not in (self._previous, self.id)
        except STORAGE_ERRORS:
            return False

    def _delete_old_manifests(self, state: Manifest) -> None:
        """The previous update's manifests stay, for readers that have just opened the table, as do named segments.

        An attachment stays only while the latest state names it, since it may have values that had to go.
        """
        folders = self.lake.folders(self.table)
        segments = {*state.segments, *self._previous_segments()}
        needed = {segment_location(folders.table, update).name for update in segments} | {*state.attachments}
        for folder in {folders.table / OWN_FOLDER, folders.restricted / OWN_FOLDER}:
            for name in folder.children():
                update_id = name[:19]
                oldest_kept = self.id if _ATTACHED in name else self._previous or 0
                if update_id.isdigit() and int(update_id) < oldest_kept and name not in needed:
                    (folder / name).delete()

    def _previous_segments(self) -> Sequence[int]:
        try:
            return self.before.manifest.segments if self.before and self.before.manifest else ()
        except (Conflict, DamagedTable):  # No reader can use that state either.
            return ()

    def _still_first(self, now: TableVersion | None, relaxed: Sequence[str]) -> bool:
        """Whether the commit is still to be made. Raises `Conflict` if another update has come first."""
        if now and now.update == self.id:
            return False  # The store took our commit and then reported an error.
        if _planning_basis(now, relaxed) != _planning_basis(self.before, relaxed):
            raise Conflict(f"{self.table} was updated by another run meanwhile.")
        return True

    def _move_into_table(self, write: Write) -> Commit:
        """Move the files into the table's folder, sync them, and return the commit that will make them visible."""
        folder = self.lake.location(write.table)
        statistics = self._statistics(write)

        def move_new(file: StagedFile, prefix: str = "") -> dict[str, Any]:
            name = prefix + file_name(self.id, next(self._numbers))
            action = file.add_action(name, file.partition(write.partition_by), statistics[file.location])
            file.location.move(folder / name)
            return action

        def move_rewritten(old: DataFile, file: StagedFile) -> dict[str, Any]:
            name = rewritten_file_name(old, self.id, next(self._numbers))
            action = file.add_action(name, old.partition, statistics[file.location])
            file.location.move(folder / action["path"])
            if write.renamed is not None:
                action |= {"data_change": False, "tags": {COPY_OF: old.path}}
            return action | {"modification_time": old.modified}

        actions = [*itertools.starmap(move_rewritten, write.rewritten_files), *map(move_new, write.files)]
        changes = [move_new(file, "_change_data/") for file in write.changes]
        is_new = folder.local and not self.lake.has_log(write.table)
        sync_files([folder / action["path"] for action in actions], up_to=self.lake.root.parent if is_new else None)
        sync_files([folder / action["path"] for action in changes], up_to=folder if changes else None)
        return Commit(
            schema=write.schema.jsonValue(),
            add=actions,
            remove=[file.path for file in write.remove],
            replace=write.replace,
            partition_by=list(write.partition_by),
            description=write.description,
            relax=list(write.relax),
            changes=changes,
            renamed=None if write.renamed is None else dict(write.renamed),
            properties=dict(write.properties),
            details=dict(write.details),
        )

    def _statistics(self, write: Write) -> dict[Location, str]:
        """Delta's statistics for each new file. Its footer has them, but columns of floats are searched for NaN."""
        files = [*write.files, *write.changes, *(copy for _, copy in write.rewritten_files)]
        columns = [name for name in write.schema.names if name not in write.partition_by]
        floats = [each.name for each in write.schema if isinstance(each.dataType, FloatType | DoubleType)]
        statistics = map_files(self.engine, lambda file: file.statistics(columns), files, floats)
        return {file.location: of_file for file, of_file in zip(files, statistics, strict=True)}


def started_at(update: int) -> dt.datetime:
    """The earliest time at which the update with this id can have started."""
    return dt.datetime.fromtimestamp(max(0, update - _ID_JITTER) / 1e9, dt.UTC)


def finish_pending_commits(lake: Lake, table: str) -> TableVersion | None:
    """Make the commits to companions that the table's last update has left pending, and return the table."""
    lake.require_writable(table)
    latest = lake.open(table)
    if latest and latest.update:
        _finish_commits_of(lake, table, latest.update)
    return latest


def has_pending_commits(table: TableVersion) -> bool:
    """Whether the table's last update has pending commits, so that its companions may still lack rows."""
    return table.update is not None and _pending_location(table.folders, table.update).exists()


def awaits_commit(lake: Lake, table: str, companion: str) -> bool:
    """Whether the table's last update has a commit to this companion that is yet to be made. Nothing is written."""
    latest = lake.open(table)
    if latest is None or latest.update is None:
        return False
    try:
        pending = pending_commits(lake, table, latest.update)
    except PermissionError:  # Then the companion cannot be read either.
        return False
    is_planned = lake.names.full_name(companion) in map(lake.names.full_name, pending)
    return is_planned and _lacks_update(_application_of(lake, table), latest.update, lake.open(companion))


def pending_commits(lake: Lake, table: str, update: int) -> dict[str, Commit]:
    """By companion, the commits that this update of the table has planned. Empty once all of them are made."""
    location = _pending_location(lake.folders(table), update)
    try:
        pending = Manifest.read(location).content_if_known(_PENDING_FORMAT, table)
    except FileNotFoundError:
        return {}
    except UnreadableManifest as error:
        raise damaged_metadata(table, lake.folders(table), location) from error
    return {lake.names.local_name(name): Commit(**commit) for name, commit in pending.items()}


def _finish_commits_of(lake: Lake, table: str, update: int) -> None:
    """Make the update's pending commits. An application transaction in each companion keeps them from repeating."""
    pending = pending_commits(lake, table, update)
    if not pending:
        return
    application = _application_of(lake, table)
    is_still_pending = functools.partial(_lacks_update, application, update)
    for name, commit in pending.items():
        apply(lake, name, commit, Transaction(application, update), is_still_pending)
    _pending_location(lake.folders(table), update).delete()


def _application_of(lake: Lake, table: str) -> str:
    """The id of the application transaction with which the table's updates commit to its companions."""
    return f"{APPLICATION}:{lake.names.full_name(table)}"


def _lacks_update(application: str, update: int, companion: TableVersion | None) -> bool:
    return companion is None or (companion.delta_rs.transaction_version(application) or 0) < update


def _pending_location(folders: TableFolders, update: int) -> Location:
    return folders.restricted / OWN_FOLDER / f"{update}.owed.json.gz"


def _planning_basis(table: TableVersion | None, relaxed: Sequence[str]) -> object:
    """What an update relies on: the table's id, its last update, and the constraints that the rows were checked by."""
    if table is None:
        return None
    constraints = {key: value for key, value in table.properties.items() if ".constraints." in key}
    not_null = [column.name for column in table.schema if not column.nullable and column.name not in relaxed]
    return table.id, table.update, constraints, not_null
