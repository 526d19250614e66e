"""One version of a Delta table: its schema, its files, and the progress stored with them."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType, TimestampType

from medallion_resources.delta.layout import damage
from medallion_resources.delta.layout.folders import TableFolders
from medallion_resources.delta.layout.names import TableNames
from medallion_resources.delta.protocol import column_mapping, deletion_vectors, sail_copies
from medallion_resources.delta.protocol.delta_rs import DeltaRsTable, open_delta_table
from medallion_resources.delta.protocol.features import MAPPING_MODE, require_plain, require_readable, require_writable
from medallion_resources.delta.protocol.file_changes import FileAction, FileChanges, read_file_changes
from medallion_resources.delta.protocol.files import DataFile, StagedFile, partition_text
from medallion_resources.delta.protocol.log import (
    APPLICATION,
    LOG_FOLDER,
    damaged_file,
    empty_entry,
    entry_location,
    locate_logged,
)
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest, Segment
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import bare, quoted, union
from medallion_resources.errors import Conflict, ResourceError, SourceRewritten, UnreadableManifest
from medallion_resources.storage.location import Location
from medallion_resources.storage.recent import Recent

# For each table's folder: the segments of the state that was last read there.
_last_segments: Recent[list[Segment]] = Recent(most_keys=256)


class TableVersion:
    """A Delta table at the given version, or at its latest. Get one from `Lake.open`.

    `names` are those of the pipeline that has opened it. `delta_rs` is for the modules of this package, which commit to
    the table through it.
    """

    def __init__(
        self,
        name: str,
        folders: TableFolders,
        names: TableNames,
        version: int | None = None,
        delta_rs: DeltaRsTable | None = None,
    ) -> None:
        self.name = name
        self.folders = folders
        self.names = names
        self.location = folders.table
        self.delta_rs = delta_rs or DeltaRsTable(self.location, version)
        self.version = self.delta_rs.version()
        metadata = self.delta_rs.metadata()
        self.id = str(metadata.id)
        self.description: str | None = metadata.description
        self.partition_by = metadata.partition_columns
        self.properties = metadata.configuration
        self._written = self.log_entry(self.version).info().mtime_ns

    def log_entry(self, version: int) -> Location:
        return entry_location(self.location, version)

    def commits_after(self, version: int) -> Iterator[FileChanges | None]:
        """The commits that led from `version` to this version, oldest first. None for a commit that the log lacks."""
        return read_file_changes(self.location, range(version + 1, self.version + 1))

    def commits_newest_first(self) -> Iterator[FileChanges | None]:
        """The commit of this version, and all before it. None for a commit that the log lacks."""
        return read_file_changes(self.location, range(self.version, -1, -1))

    def file_of(self, action: FileAction) -> DataFile | None:
        """The file that a commit added or removed. None if the log does not count its rows, and the file is gone."""
        rows = action.rows
        if rows is None:
            location = locate_logged(self.location, action.path)
            if not location.exists():
                return None
            rows = StagedFile.at(location).rows
        return DataFile(action.path, action.size, rows, action.modified, self._partition_of(action.partition_values))

    def for_user(self) -> DeltaTable:
        """A new `DeltaTable` at this version, which the user's code may move to another version or write through."""
        return open_delta_table(self.location, self.version)

    def at_version(self, version: int) -> "TableVersion | None":
        """The table as it was at this version. None if its log or its state of that time has been cleaned away."""
        if version == self.version:
            return self
        try:
            earlier = TableVersion(self.name, self.folders, self.names, version)
            _ = earlier.segments  # Read its state now, before the next update removes it.
        except (DeltaError, Conflict):
            return None
        return earlier

    def following(self) -> "TableVersion | None":
        """The next version, for which only its own log entry is read. None if the table has to be opened anew."""
        if self._written is None or self.log_entry(self.version).info().mtime_ns != self._written:
            return None  # The table was dropped and made again, or its log was cleaned or scrubbed.
        _ = self.schema, self.update, self._actions  # Asking for these later would open this version again.
        moved_on = self.delta_rs.move_on()
        if moved_on is None or moved_on.version() != self.version + 1:
            return None
        return TableVersion(self.name, self.folders, self.names, delta_rs=moved_on)

    def checkpoint(self) -> None:
        """Write a checkpoint of this version, and delete the log entries that have expired."""
        self.delta_rs.create_checkpoint()
        if self.properties.get("delta.enableExpiredLogCleanup", "true").lower() == "true":
            self.delta_rs.delete_expired_log_entries()

    def is_latest(self) -> bool:
        """Whether the log has no later version.

        This version's own entry must also be unchanged. Cleaning the log, or dropping the table and creating it again,
        can leave no next entry although the table has moved on.
        """
        if self._written is None or self.log_entry(self.version + 1).exists():
            return False
        return bool(self.log_entry(self.version).info().mtime_ns == self._written)

    @cached_property
    def schema(self) -> StructType:
        return StructType.fromJson(self.delta_rs.schema())

    @cached_property
    def update(self) -> int | None:
        """The id of the pipeline's last update, which names its manifest. None if no pipeline writes the table."""
        with _reporting_damage(self.name, self.folders):
            return self.delta_rs.transaction_version(APPLICATION)

    @cached_property
    def manifest(self) -> Manifest | None:
        """The state that the last update stored in the same commit as its rows."""
        if self.update is None:
            return None
        with self._reading_state(file := state_location(self.location, self.update)):
            return Manifest.read(file)

    @cached_property
    def segments(self) -> list[Segment]:
        """The segments that the manifest names, oldest first. One that this process has read is only looked at."""
        known = {segment.update: segment for segment in _last_segments.get(self.location) or ()}
        segments = []
        for update in self.manifest.segments if self.manifest else ():
            with self._reading_state(file := segment_location(self.location, update)):
                segments.append(Segment.read(update, file, known.get(update)))
        if segments or known:
            _last_segments.put(self.location, segments)
        return segments

    @contextlib.contextmanager
    def _reading_state(self, file: Location) -> Iterator[None]:
        """If the block cannot read this file of the state, later updates have removed it or the table is damaged."""
        try:
            yield
        except (FileNotFoundError, UnreadableManifest):
            latest = open_table(self.name, self.folders, self.names)
            if latest and latest.update != self.update:
                raise Conflict(f"{self.name} was updated by another run meanwhile.") from None
            raise damage.damaged_metadata(self.name, self.folders, file) from None

    def state_values(self) -> Manifest | None:
        """The part of that state which has values from rows, such as samples. None if it is gone or locked."""
        try:
            return Manifest.read(values_location(self.folders, self.update or 0))
        except (OSError, UnreadableManifest):
            return None

    @cached_property
    def files(self) -> list[DataFile]:
        wanted = ("path", "size_bytes", "num_records", "modification_time", "partition", "deletion_vector")
        actions = self._actions.select([name for name in wanted if name in self._actions.column_names])
        return [self._data_file(action) for action in actions.to_pylist()]

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each file's decoded path, by the path as the log spells it."""
        return {spelled: unquote(spelled) for spelled in self._actions["path"].to_pylist()}

    def bounds(self, column: str) -> list[tuple[DataFile, Any, Any]]:
        """Each file, with the least and greatest value that it can hold in a column; None where unknown."""
        return list(zip(self.files, self._statistic("min", column), self._statistic("max", column), strict=True))

    def null_counts(self, column: str) -> list[int | None]:
        """For each of `files`, how many NULLs it has in a column of single values; None where unknown."""
        if column in self.partition_by:
            return [0 if file.partition.get(column) else file.rows for file in self.files]
        return self._statistic("null_count", column)

    def _statistic(self, name: str, column: str) -> list[Any]:
        """For each of `files`, a column's `min`, `max` or `null_count`. A partition column gives its value."""
        for group in (name, "partition"):
            kind = self._actions.schema.field(group).type if group in self._actions.column_names else pa.null()
            if pa.types.is_struct(kind) and column in kind.names:
                return _in_python(pc.struct_field(self._actions[group], [kind.get_field_index(column)]))
        return [None] * self._actions.num_rows

    @cached_property
    def _actions(self) -> Any:
        with _reporting_damage(self.name, self.folders):
            return self.delta_rs.add_actions()

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def require_plain(self) -> None:
        """Raise unless the files can be read one by one, without deletion vectors or column mapping, for example."""
        require_plain(self.name, self.delta_rs)

    def require_writable(self, removing: bool) -> None:
        """Raise if the table uses a feature that we cannot honour in a write, which may be `removing` rows."""
        require_writable(self.name, self.delta_rs, self.schema, removing)

    def require_files_intact(self, files: Sequence[DataFile] | None = None, read_footers: bool = True) -> None:
        """Raise `DamagedTable` if a data file is missing, cut off or no longer Parquet. By default, all are checked.

        Footers are read only on a disk. An object store keeps no half-written file, and a request for each is slow.
        """
        sizes = {self.locate(file): file.size for file in (self.files if files is None else files)}
        damage.require_files_intact(self.name, self.folders, sizes, read_footers and self.location.local)

    def dataset(self) -> Any:
        """The table's rows as an Arrow dataset, which is read without an engine."""
        self.require_files_intact()
        return self.delta_rs.dataset()

    def locate(self, file: DataFile) -> Location:
        return locate_logged(self.location, file.path)

    def read(
        self, engine: Engine, files: Sequence[DataFile] | None = None, unlisted: Sequence[StructField] = ()
    ) -> DataFrame:
        """The rows of `files`, or of the table. `unlisted` are columns that the files have and the schema lacks."""
        require_readable(self.name, self.delta_rs)
        self.require_files_intact(files)
        schema = StructType([*self.schema, *unlisted])
        # Another tool's files lack the partition columns, so each partition is scanned apart and given its values.
        groups: dict[tuple[tuple[str, str | None], ...], list[DataFile]] = defaultdict(list)
        frames = []
        for file in self.files if files is None else files:
            if file.former_columns:
                frames.append(self._scan_with_former_columns(engine, file, unlisted))
                continue
            # Our own files hold their partition columns, so they need no scan per partition.
            groups[() if file.update else tuple(file.partition.items())].append(file)
        for values, members in (groups or {(): []}).items():
            frame = self._scan(engine, members, StructType([f for f in schema if f.name not in dict(values)]))
            for column, text in values:
                frame = frame.withColumn(column, F.lit(text or None).cast(schema[column].dataType))
            frames.append(frame.select(*map(quoted, schema.names)) if values else frame)
        return union(frames)

    def _scan(self, engine: Engine, files: Sequence[DataFile], schema: StructType) -> DataFrame:
        """Read the columns that the files themselves hold, under the table's names and in its present types."""
        if self.properties.get(MAPPING_MODE) == "id":
            self.require_names_agree_with_ids(files, schema)
        stored = column_mapping.physical(schema) if self.maps_columns else schema
        widened = [
            name for name, field in zip(stored.names, schema, strict=True) if "delta.typeChanges" in field.json()
        ]

        def readable(file: DataFile) -> Location:
            if engine.is_sail and not file.update:
                return sail_copies.readable(engine, self.locate(file), stored, widened)
            return self.locate(file)

        without_vectors = [readable(file) for file in files if not file.deleted]
        frames = [engine.read(without_vectors, stored)]
        if kept := {self.locate(file): self.rows_meant(file) for file in files if file.deleted}:
            frames.append(deletion_vectors.read_kept(engine, kept, stored))
        rows = union(frames)
        if not self.maps_columns:
            return rows
        return rows.select(*[column_mapping.under_its_names(field) for field in schema])

    def _scan_with_former_columns(self, engine: Engine, file: DataFile, unlisted: Sequence[StructField]) -> DataFrame:
        """Read a file from before columns were renamed or widened, in the table's present columns."""
        if self.partition_by and not file.update:  # Another tool's file lacks the partition columns.
            raise SourceRewritten(f"{self.name} was compacted and altered before all of its rows had been read")
        former = {name: StructField.fromJson(json.loads(field)) for name, field in file.former_columns}
        rows = engine.read([self.locate(file)], StructType([*former.values(), *unlisted]))
        columns = []
        for field in bare(self.schema):
            value = F.col(quoted(former[field.name].name)) if field.name in former else F.lit(None)
            columns.append(value.cast(field.dataType).alias(field.name))
        return rows.select(*columns, *[quoted(field.name) for field in unlisted])

    def require_names_agree_with_ids(self, files: Sequence[DataFile], schema: StructType) -> None:
        """For a table that maps its columns by id: raise unless reading the files by name gives the same."""
        for file in map(self.locate, files):
            if not column_mapping.agrees_with_ids(schema, StagedFile.at(file).footer.schema.to_arrow_schema()):
                raise ResourceError(f"{self.name} uses columnMapping by id, and {file} names its columns otherwise.")

    @property
    def maps_columns(self) -> bool:
        return self.properties.get(MAPPING_MODE, "none") != "none"

    def rows_meant(self, file: DataFile) -> Any:
        """Arrow booleans for the rows of a file, false for each that is deleted or was not chosen."""
        if file.chosen_rows is not None:
            return file.chosen_rows
        return self._kept_rows[self.locate(file)] if file.deleted else pa.repeat(True, file.rows)

    @cached_property
    def _kept_rows(self) -> dict[Location, Any]:
        """For each file with a deletion vector: Arrow booleans, false for each deleted row."""
        if any(feature.startswith("typeWidening") for feature in self.delta_rs.reader_features()):
            raise ResourceError(
                f"{self.name} has rows under deletionVectors beside the feature typeWidening, and those two cannot be "
                "read together. Run REORG TABLE … APPLY (PURGE) on it."
            )
        return {locate_logged(self.location, path): is_kept for path, is_kept in self.delta_rs.kept_rows().items()}

    def _partition_of(self, logged: Mapping[str, str | None]) -> dict[str, str | None]:
        """A file's partition values by the columns' names, from those in a log entry."""
        values = {}
        for field in (self.schema[name] for name in self.partition_by):
            text = logged.get(column_mapping.physical_name(field) if self.maps_columns else field.name)
            # An instant without a zone is in UTC, as it is in `files`.
            lacks_zone = text and field.dataType == TimestampType() and re.fullmatch(r"[\d-]+[ T][\d:.]+", text)
            values[field.name] = f"{text}Z" if lacks_zone else text
        return values

    def _data_file(self, action: dict[str, Any]) -> DataFile:
        path = unquote(action["path"])
        rows = action.get("num_records")
        deleted = (action.get("deletion_vector") or {}).get("cardinality") or 0
        if rows is None:
            rows = StagedFile.at(locate_logged(self.location, path)).rows
        return DataFile(
            path,
            action["size_bytes"],
            rows - deleted,
            action["modification_time"],
            {name: partition_text(value) for name, value in (action.get("partition") or {}).items()},
            deleted,
        )


def open_table(name: str, folders: TableFolders, names: TableNames) -> TableVersion | None:
    """The latest version, or None if nothing has been committed there."""
    location = folders.table
    if not (location / LOG_FOLDER).exists():
        return None
    try:
        with _reporting_damage(name, folders):
            table = TableVersion(name, folders, names)
    except TableNotFoundError:
        return None
    except DeltaProtocolError as error:
        raise ResourceError(f"{name} uses a Delta feature that cannot be read here: {error}") from error
    if location.local and (entry := empty_entry(location, table.version)):
        raise damage.damaged_metadata(name, folders, entry)
    return table


@contextlib.contextmanager
def _reporting_damage(name: str, folders: TableFolders) -> Iterator[None]:
    """Turn an error of delta-rs into `DamagedTable`, if a file of the log turns out to be damaged.

    delta-rs does not say which file it failed on, and some of its errors are a bare `Exception`.
    """
    try:
        yield
    except Exception as error:
        if file := damaged_file(folders.table):
            raise damage.damaged_metadata(name, folders, file) from error
        raise


def _in_python(values: Any) -> list[Any]:
    """Arrow's values, with None for a date or time beyond the years that Python can hold."""
    try:
        return list(values.to_pylist())
    except (OverflowError, ValueError):
        if len(values) == 1:
            return [None]
        return [_in_python(values.slice(n, 1))[0] for n in range(len(values))]


def state_location(table: Location, update: int) -> Location:
    """The manifest with the state that this update has stored."""
    return table / OWN_FOLDER / f"{update}.state.json.gz"


def segment_location(table: Location, update: int) -> Location:
    """The segment that this update has stored, for its own state and for later ones."""
    return table / OWN_FOLDER / f"{update}.segment.json.gz"


def attachment_location(folders: TableFolders, name: str) -> Location:
    """A file that a state names among its `attachments`."""
    return folders.restricted / OWN_FOLDER / name


def values_location(folders: TableFolders, update: int) -> Location:
    """The manifest with the part of that state which has values from rows."""
    return folders.restricted / OWN_FOLDER / f"{update}.values.json.gz"
