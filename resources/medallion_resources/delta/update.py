"""An update of one table together with its companions, such as its quarantine, and its progress.

Delta has no transaction across tables. The table's own commit therefore decides everything: its application
transaction names two manifests that were written first. One holds the progress. The other holds the commits still
owed to the companions, and whoever opens the table next finishes them from the same files.
"""

import contextlib
import datetime as dt
import itertools
import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow.parquet as pq
from deltalake import Transaction
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from medallion_resources.delta.commit import Commit, apply
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.damage import damaged_metadata
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile, file_name, rewritten_file_name
from medallion_resources.delta.protocol.log import APPLICATION
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest
from medallion_resources.delta.table_version import TableVersion, state_location
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS, Conflict, UnreadableManifest
from medallion_resources.storage.location import Location

STAGING_FOLDER = "_staging"
_OWED_FORMAT = 1
_ID_JITTER = 10**7


@dataclass(frozen=True)
class Write:
    """What an update does to one table. Columns that it lacks are added, and those in `relax` become nullable.

    `changes` hold the rows that its change data feed is to report, if those are not all that it adds and removes.
    `rewritten_files` each take the place of a removed file, with those of its rows that stay.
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


class Update:
    """Stage files, then commit them once. Leaving the `with` block removes what was staged and not committed."""

    def __init__(self, lake: Lake, table: str) -> None:
        self.lake = lake
        self.table = table
        self.before = settle(lake, table)
        self._previous = self.before.update if self.before else None
        # Rising, also across a dropped table, and different for two runs that start together.
        self.id = max(time.time_ns(), (self._previous or 0) + 1) + secrets.randbelow(_ID_JITTER)
        self._staging = lake.location(table) / STAGING_FOLDER / str(self.id)
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # Maintenance removes what is left.
            self._staging.delete()

    def scratch(self) -> Location:
        """A new, unused place that goes away with the update."""
        self._staging.make_folder()  # Here, because an engine does not say why it cannot.
        return self._staging / str(next(self._numbers))

    def stage(self, engine: Engine, frame: DataFrame, split_by: Sequence[str] = ()) -> list[StagedFile]:
        files = [StagedFile.at(location) for location in engine.write(frame, self.scratch(), split_by)]
        return [file for file in files if file.rows]

    def stage_arrow(self, rows: Any) -> list[StagedFile]:
        location = self.scratch()
        with location.create() as stream:
            pq.write_table(rows, stream)
        return [StagedFile.at(location)] if rows.num_rows else []

    def commit(self, write: Write, state: Manifest | None, companions: Sequence[Write] = ()) -> None:
        """Publish, or raise `Conflict` if another update came first. `state=None` leaves the progress as it is."""
        for planned in (write, *companions):
            if existing := self.before if planned is write else self.lake.open(planned.table):
                existing.require_writable(planned.replace or bool(planned.remove))
        location = self.lake.location(self.table)
        commit = self._publish(write)

        def still_first(now: TableVersion | None) -> bool:
            return self._still_first(now, write.relax)

        if state is None:
            apply(self.lake, self.table, commit, None, still_first)
            return
        owed = {companion.table: asdict(self._publish(companion)) for companion in companions}
        manifests = {state_location(location, self.id): state}
        if owed:
            manifests[_owed_location(location, self.id)] = Manifest(_OWED_FORMAT, owed)
        for file, manifest in manifests.items():
            manifest.write(file)
        try:
            sync_files(manifests, up_to=location)
        except FileNotFoundError:  # Later updates have come first, and cleared away older manifests.
            raise Conflict(f"{self.table} was updated by another run meanwhile.") from None
        apply(self.lake, self.table, commit, Transaction(APPLICATION, self.id), still_first)
        _finish(self.lake, self.table, self.id)
        # The previous state stays for readers that have just opened the table.
        for name in (location / OWN_FOLDER).children():
            if name[:19].isdigit() and int(name[:19]) < (self._previous or 0):
                (location / OWN_FOLDER / name).delete()

    def append(self, write: Write) -> None:
        """Add rows that depend on nothing in the table, so that no other writer is in their way."""
        apply(self.lake, self.table, self._publish(write), None, lambda _: True)

    def is_overtaken(self) -> bool:
        """Whether another update has been committed since this one began. False if the storage cannot say."""
        try:
            now = self.lake.open(self.table)
            return now is not None and now.update not in (self._previous, self.id)
        except STORAGE_ERRORS:
            return False

    def _still_first(self, now: TableVersion | None, relaxed: Sequence[str]) -> bool:
        if now and now.update == self.id:
            return False  # The store took our commit and then reported an error.
        if _identity(now, relaxed) != _identity(self.before, relaxed):
            raise Conflict(f"{self.table} was updated by another run meanwhile.")
        return True

    def _publish(self, write: Write) -> Commit:
        """Move the files into the table's folder and sync them. They stay invisible until a commit names them."""
        folder = self.lake.location(write.table)
        columns = [name for name in write.schema.names if name not in write.partition_by]

        def moved(file: StagedFile, prefix: str = "") -> dict[str, Any]:
            name = prefix + file_name(self.id, next(self._numbers))
            action = file.add_action(name, file.partition(write.partition_by), columns)
            file.location.move(folder / name)
            return action

        def succeeding(old: DataFile, file: StagedFile) -> dict[str, Any]:
            action = file.add_action(rewritten_file_name(old, self.id, next(self._numbers)), old.partition, columns)
            file.location.move(folder / action["path"])
            return action | {"modification_time": old.modified}

        actions = [*itertools.starmap(succeeding, write.rewritten_files), *map(moved, write.files)]
        changes = [moved(file, "_change_data/") for file in write.changes]
        is_new = folder.local and not self.lake.has_log(write.table)
        sync_files([folder / action["path"] for action in actions], up_to=self.lake.root.parent if is_new else None)
        sync_files([folder / action["path"] for action in changes], up_to=folder if changes else None)
        removed = [file.path for file in write.remove]
        return Commit(
            write.schema.jsonValue(),
            actions,
            removed,
            write.replace,
            list(write.partition_by),
            write.description,
            list(write.relax),
            changes,
        )


def started_at(update: int) -> dt.datetime:
    """The earliest time at which the update with this id can have started."""
    return dt.datetime.fromtimestamp(max(0, update - _ID_JITTER) / 1e9, dt.UTC)


def settle(lake: Lake, table: str) -> TableVersion | None:
    """Open a table, first finishing whatever its last update still owes to other tables."""
    snapshot = lake.open(table)
    if snapshot and snapshot.update:
        _finish(lake, table, snapshot.update)
    return snapshot


def unsettled(snapshot: TableVersion) -> bool:
    return snapshot.update is not None and _owed_location(snapshot.location, snapshot.update).exists()


def pending_commits(lake: Lake, table: str, update: int) -> dict[str, Commit]:
    """The commits that an update of the table has planned for its companions, until all of them are made."""
    location = _owed_location(lake.location(table), update)
    try:
        owed = Manifest.read(location).content_up_to(_OWED_FORMAT, table)
    except FileNotFoundError:
        return {}
    except UnreadableManifest as error:
        raise damaged_metadata(table, lake.location(table), location) from error
    return {name: Commit(**commit) for name, commit in owed.items()}


def _finish(lake: Lake, table: str, update: int) -> None:
    owed = pending_commits(lake, table, update)
    if not owed:
        return
    application = f"{APPLICATION}:{table}"

    def still_owed(companion: TableVersion | None) -> bool:
        return companion is None or (companion.delta_rs.transaction_version(application) or 0) < update

    for name, commit in owed.items():
        apply(lake, name, commit, Transaction(application, update), still_owed)
    _owed_location(lake.location(table), update).delete()


def _owed_location(table: Location, update: int) -> Location:
    return table / OWN_FOLDER / f"{update}.owed.json.gz"


def _identity(snapshot: TableVersion | None, relaxed: Sequence[str]) -> object:
    """What an update was planned against: the last update, and the constraints that its rows were checked by."""
    if snapshot is None:
        return None
    constraints = {key: value for key, value in snapshot.properties.items() if ".constraints." in key}
    return (
        snapshot.id,
        snapshot.update,
        constraints,
        [f.name for f in snapshot.schema if not f.nullable and f.name not in relaxed],
    )
