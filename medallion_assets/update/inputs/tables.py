"""Reading the tables that a table's queries take as inputs.

A query gets an input without our hidden columns. The input that is *followed* also gets a *trace* column, which travels
through the query with each row. It holds the source row's values and id, its landed file, its place in the order of
arrival, and the id of the bronze row that it came from (the `SOURCE_ROW` columns). Quarantine and retractions need
those.
"""

import itertools
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import (
    BRONZE_POSITION,
    FILE,
    LANDED,
    POSITION,
    SOURCE_ID,
    TRACE,
    traced,
    traced_bronze,
)
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.state_fields import AlteredColumns
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.model.node import Read
from medallion_assets.model.run import Run
from medallion_assets.update.inputs import file_inference, file_types
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.planning.plan import Plan
from medallion_quality.changes.snapshot_versions import (
    VERSION_COLUMN,
)
from medallion_quality.changes.versions import SEQUENCE
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.increments import Increment
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.row_ids import ARRIVED_IN, BATCH, NO_BRONZE, SOURCE_ROW
from medallion_resources.delta.streams.change_feed import (
    CHANGE_TYPE,
    COMMIT_VERSION,
    FEED_FIELDS,
    FeedIncrement,
)
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.errors import SourceRewritten
from medallion_resources.sources.column_names import FILE_DETAILS

NO_ROWS = Increment([], 0)
# The columns that the files of an incremental table have, and its Delta schema lacks: each row's file and bronze row.
_CARRIED = [T.StructField(FILE, T.StringType()), *(T.StructField(name, T.LongType()) for name in SOURCE_ROW)]


class Inputs(ABC):
    """The input tables of one table, which is called the *reader* here.

    In an update they have rows (`StoredInputs`). For `medallion check` they have only columns.
    """

    engine: Engine
    resolver: Resolver
    # The reader, as it is stored.
    stored: TableVersion | None
    # For each bronze table behind `read_files`, the type of each column, as JSON.
    file_types: dict[str, dict[str, Any]]
    folder_columns: dict[str, list[str]]
    # Whether any input was made by a query that reads the clock.
    stamped_by_clock: bool = False
    # Whether a unique rule or a keyed table needs the order in which rows arrived.
    ordered: bool = False
    # Whether another table streams from the reader, and so needs to know each row's landed file.
    passes_on_files: bool = False
    # Whether the reader is incremental, and so has to store which bronze row each of its rows came from.
    passes_on_source_rows: bool = False
    # Whether the reader is rebuilt at the user's request, so that nothing of its stored schema has to stay.
    is_full_refresh: bool = False
    # If a function gives the reader's snapshots: the version of the last that it has taken. The columns of those are
    # given too if the reader has to be updated even without a new one.
    last_snapshot: str | None = None
    snapshot_columns: T.StructType | None = None

    @property
    def float_columns(self) -> list[str]:
        """The columns that the reader stores as FLOAT. Only a full refresh can make them DOUBLE."""
        if self.stored is None or self.is_full_refresh:
            return []
        return [field.name for field in self.stored.schema if field.dataType == T.FloatType()]

    @abstractmethod
    def all_rows(self, name: str) -> DataFrame:
        """All rows of an input, without a trace column."""

    @abstractmethod
    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """The rows of an input with a trace column: those of the `increment`, or all if none is given."""

    def no_rows(self, read: Read) -> DataFrame:
        """The columns that a read of a table gives, without a trace column. A change feed has more than its table."""
        empty = self.all_rows(read.name).filter(F.lit(False))
        for field in FEED_FIELDS if read.options.change_feed else ():
            empty = empty.withColumn(field.name, F.lit(None).cast(field.dataType))
        return empty

    def no_followed_rows(self, read: Read) -> DataFrame:
        """The columns that a stream gives, with a trace column."""
        return traced(self.no_rows(read)) if read.options.change_feed else self.followed(read.name, NO_ROWS)

    def fixed(self, name: str, rows: DataFrame) -> DataFrame:
        """The rows that `followed` returned, with the values that fixes have given them."""
        return rows


class StoredInputs(Inputs):
    """The input tables in the lake, each at the table version that the plan has chosen."""

    def __init__(self, run: Run, plan: Plan, corrections: ActiveCorrections) -> None:
        self._tables, self.corrections = plan.inputs, corrections
        self.passes_on_source_rows = plan.node.table.kind.is_incremental
        self.engine, self.stored = run.engine, plan.stored
        self.is_full_refresh = plan.request.full_refresh
        self.last_snapshot = plan.kept.last_snapshot
        if plan.node.has_snapshot_function and plan.due and (earlier := run.lake.open(plan.node.snapshot_table)):
            version = T.StructField(VERSION_COLUMN, earlier.schema[SEQUENCE].dataType)
            self.snapshot_columns = T.StructType([*(earlier.schema[n] for n in visible(earlier.schema.names)), version])
        headers = ChainMap(*(state_of(table).loads.headers for table in plan.inputs.values()))
        self.resolver = resolver_for(headers)
        self.ordered = run.pipeline.needs_arrival_order(plan.node.name)
        self.lakeflow_tables = run.pipeline.lakeflow_tables
        self.passes_on_files = bool(run.pipeline.stream_readers(plan.node.name))
        self.stamped_by_clock = any(state_of(each).progress.volatile for each in plan.inputs.values())
        self._with_file_details = {bronze for bronze, spec in plan.node.typed_files.items() if spec.details}
        self.file_types = dict(plan.kept.file_types)
        self.folder_columns = {
            name: file_inference.columns_from_folders(plan.inputs[name]) for name in plan.node.typed_files
        }
        for bronze, spec in plan.node.typed_files.items():
            # With no rows to infer from, as after a withdrawal of the only file, the earlier types stay.
            progress = plan.kept if plan.inputs[bronze].rows else plan.state.progress
            known = file_inference.kept_types(progress, bronze, plan.inputs[bronze])
            self.file_types[bronze] = file_inference.infer(spec, plan.inputs[bronze], known)

    def all_rows(self, name: str) -> DataFrame:
        return self.of_files(name, self._tables[name].files)

    def of_files(self, name: str, files: Sequence[DataFile]) -> DataFrame:
        """The rows in these data files of an input. A file may be one that a later commit has removed."""
        return _with_given_names(read_all_rows(self.engine, self._tables[name], files), self._tables[name])

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """The rows of an input with a trace column: those of the `increment`, or all if none is given.

        Bronze stores each row's order of arrival. For any other table that order costs one scan for each commit, so it
        is worked out only if the reader needs it.
        """
        table = self._tables[name]
        increment = increment or Increment.of(table.files)
        given_names = state_of(table).progress.given_names
        names = [given_names.get(column, column) for column in shown(table.schema).names]
        if self.is_bronze(name):
            rows = self._read_bronze(table, increment)
            if name in self._with_file_details:
                rows, names = file_types.with_details(rows, table), [*names, *FILE_DETAILS]
            return traced_bronze(table_number(table), rows, names)
        carried = [field for field in _CARRIED if field.name not in table.schema.names]
        if increment.after_update:
            carried.append(T.StructField(ARRIVED_IN, T.LongType()))
        if not (self.ordered and increment.files):
            rows = _with_given_names(table.read(self.engine, increment.files, carried), table)
            return traced(
                _only_rows_of(rows, increment), names, file=F.col(FILE), bronze_row=_bronze_row_columns(table)
            )
        frames = []
        for nanoseconds, files in itertools.groupby(increment.files, lambda file: _arrival_time(table, file)):
            rows = table.read(self.engine, list(files), [T.StructField(POSITION, T.LongType()), *carried])
            frames.append(rows.withColumn(LANDED, F.lit(nanoseconds // 1000).cast("long")))
        position = F.coalesce(F.col(POSITION), F.monotonically_increasing_id())
        rows = _only_rows_of(_with_given_names(union(frames), table), increment)
        return traced(rows, names, None, position, F.col(LANDED), F.col(FILE), _bronze_row_columns(table))

    def changes(self, name: str, increment: FeedIncrement) -> DataFrame:
        """Rows of an input's change feed, with a trace column.

        They arrive in the order of their commits. Within a commit, old rows come before those that replace them.
        """
        table = self._tables[name]
        rows = _with_given_names(increment.read(self.engine, table), table)
        is_new_row = F.col(CHANGE_TYPE).isin("insert", "update_postimage")
        position = F.col(COMMIT_VERSION) * 2 + is_new_row.cast("long")
        bronze_row = None if state_of(table).kind else _bronze_row_columns(table)
        return traced(rows, position=position, bronze_row=bronze_row)

    def fixed(self, name: str, rows: DataFrame) -> DataFrame:
        return self.corrections.fixed(rows, self.is_bronze(name), self.alterations(name))

    def is_bronze(self, name: str) -> bool:
        return state_of(self._tables.get(name)).kind_name == "bronze"

    def alterations(self, name: str) -> list[AlteredColumns]:
        """Each time that an input's columns were renamed or widened, oldest first."""
        return state_of(self._tables.get(name)).alterations

    def with_lasting_ids(self, update: Update, name: str, rows: DataFrame) -> DataFrame:
        """The rows that `followed` returned, with trace ids that stay the same each time the rows are evaluated.

        Bronze stores its rows' ids. For any other table the engine makes them up as it reads, so the rows are copied to
        staged files with the ids that they got.
        """
        if self.is_bronze(name):
            return rows
        names, trace = rows.drop(TRACE).columns, F.col(TRACE)
        labels = {SOURCE_ID: trace["id"], POSITION: trace["position"], LANDED: trace["landed"], FILE: trace["file"]}
        flat = rows.withColumns(labels | {each: trace[each] for each in SOURCE_ROW}).drop(TRACE)
        copy = self.engine.read([file.location for file in update.stage(self.engine, flat)], flat.schema)
        return traced(
            copy, names, F.col(SOURCE_ID), F.col(POSITION), F.col(LANDED), F.col(FILE), [*map(F.col, SOURCE_ROW)]
        )

    def _read_bronze(self, table: TableVersion, increment: Increment) -> DataFrame:
        """The increment's rows of a bronze table. A compacted file also has rows that were read before: skip those."""
        frame = table.read(self.engine, increment.files)
        conditions = [ids.condition(str(table_number(table)), BRONZE_POSITION) for ids in increment.named]
        if increment.after_batch is not None:
            conditions.append(f"{BATCH} > {increment.after_batch}")
        if conditions:
            frame = frame.filter(" OR ".join(conditions))
            if frame.count() != increment.rows:
                raise SourceRewritten(f"rows of {table.name} were added or removed by another tool")
        return frame


def _arrival_time(table: TableVersion, file: DataFile) -> int:
    """When a data file's rows entered the table, in nanoseconds.

    All rows of a recomputed table count as made by its last update, also those in files that the update left in place.
    """
    if state_of(table).kind_name == "recomputed":
        return state_of(table).epoch or 0
    return file.update or file.modified * 10**6


def _bronze_row_columns(table: TableVersion) -> list[Column]:
    """The two columns that name each row's bronze row. A table that no pipeline keeps has none, and gets constants."""
    return [F.col(name) for name in SOURCE_ROW] if state_of(table).kind else [F.lit(NO_BRONZE), F.lit(0)]


def _only_rows_of(rows: DataFrame, increment: Increment) -> DataFrame:
    """Of the rows in an increment's files, keep those that it means: the later ones, or those of named bronze rows."""
    if increment.after_update:
        rows = rows.filter(F.col(ARRIVED_IN).isNull() | (F.col(ARRIVED_IN) > increment.after_update))
    if not increment.named:
        return rows
    return rows.filter(" OR ".join(ids.condition(*SOURCE_ROW) for ids in increment.named))


def _with_given_names(rows: DataFrame, table: TableVersion) -> DataFrame:
    """Rename the columns that are stored under a cleaned name back to the names that the table's query gave them."""
    given = state_of(table).progress.given_names
    return rows.withColumnsRenamed(given) if given else rows


def read_all_rows(engine: Engine, table: TableVersion, files: Sequence[DataFile] | None = None) -> DataFrame:
    """The rows of a table, or of some of its data files, without our hidden columns."""
    return table.read(engine, files).select(*map(identifier, shown(table.schema).names))
