"""A table's inputs as its flows see them: without our bookkeeping, and with a trace when they are followed."""

import itertools
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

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
from medallion_assets.catalog.state import state_of
from medallion_assets.model.run import Run
from medallion_assets.update.inputs import file_types
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.planning.plan import Plan
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import identifier
from medallion_resources.delta.increments import Increment
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.row_ids import BATCH, NO_BRONZE, ORIGIN, table_number
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.errors import SourceRewritten
from medallion_resources.sources.column_names import FILE_DETAILS, clean_name

NO_ROWS = Increment([], 0)
# What the files of an incremental table have beside its columns.
_CARRIED = [T.StructField(FILE, T.StringType()), *(T.StructField(name, T.LongType()) for name in ORIGIN)]


class Inputs(ABC):
    """The tables that one table reads. An update has their rows, and `medallion check` only their columns."""

    engine: Engine
    resolver: Resolver
    # The table that reads them, as it is stored.
    stored: TableVersion | None
    # For each bronze table behind `read_files`, the type of each column, as JSON.
    file_types: dict[str, dict[str, Any]]
    # Whether any of them was made by a query that reads the clock.
    stamped_by_clock: bool = False
    # Whether a unique rule or a keyed table needs the order in which rows arrived.
    ordered: bool = False
    # Whether another table streams from the one that reads them, and so needs to know each row's landed file.
    passes_on_files: bool = False
    # Whether the table that reads them keeps its rows, and so has to know which bronze row each came from.
    passes_on_origins: bool = False
    # Whether that table is made anew at the user's request, so that nothing of its stored schema has to stay.
    is_full_refresh: bool = False

    @property
    def float_columns(self) -> list[str]:
        """The columns that the table which reads them stores as FLOAT, and that have to stay so."""
        if self.stored is None or self.is_full_refresh:
            return []
        return [field.name for field in self.stored.schema if field.dataType == T.FloatType()]

    @abstractmethod
    def all_rows(self, name: str) -> DataFrame:
        """All rows."""

    @abstractmethod
    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """Some rows or all, traced."""

    def fixed(self, name: str, rows: DataFrame) -> DataFrame:
        """Traced rows of an input, with the values that people have given them."""
        return rows


class StoredInputs(Inputs):
    """The inputs at the versions that a plan was made for."""

    def __init__(self, run: Run, plan: Plan, corrections: ActiveCorrections) -> None:
        self._tables, self.corrections = plan.inputs, corrections
        self.passes_on_origins = plan.node.table.kind.is_incremental
        self.engine, self.stored = run.engine, plan.stored
        self.is_full_refresh = plan.request.full_refresh
        self.resolver = Resolver(ChainMap(*(state_of(each).loads.headers for each in plan.inputs.values())), clean_name)
        self.ordered = run.pipeline.needs_arrival_order(plan.node.name)
        self.passes_on_files = bool(run.pipeline.stream_readers(plan.node.name))
        self.stamped_by_clock = any(state_of(each).progress.volatile for each in plan.inputs.values())
        self._detailed = {bronze for bronze, spec in plan.node.typed_files.items() if spec.details}
        self.file_types = dict(plan.kept.file_types)
        for bronze, spec in plan.node.typed_files.items():
            # With no rows to infer from, as after a withdrawal of the only file, the earlier types stand.
            known = (plan.kept if plan.inputs[bronze].rows else plan.state.progress).file_types.get(bronze, {})
            self.file_types[bronze] = file_types.infer(spec, plan.inputs[bronze], known)

    def all_rows(self, name: str) -> DataFrame:
        return self.of_files(name, self._tables[name].files)

    def of_files(self, name: str, files: Sequence[DataFile]) -> DataFrame:
        """The rows of some files that the table has, or has had."""
        return _as_given(read_all_rows(self.engine, self._tables[name], files), self._tables[name])

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """Bronze knows the order of its rows; for any other table, keeping it costs a scan per commit."""
        table = self._tables[name]
        increment = increment or Increment.of(table.files)
        names = [state_of(table).progress.given_names.get(name, name) for name in shown(table.schema).names]
        if self.is_bronze(name):
            rows = self._bronze(table, increment)
            if name in self._detailed:
                rows, names = file_types.with_details(rows, table), [*names, *FILE_DETAILS]
            return traced_bronze(name, rows, names)
        carried = [field for field in _CARRIED if field.name not in table.schema.names]
        if not (self.ordered and increment.files):
            rows = _as_given(table.read(self.engine, increment.files, carried), table)
            return traced(_only_named(rows, increment), names, file=F.col(FILE), origin=_origin(table))
        frames = []
        for nanoseconds, files in itertools.groupby(increment.files, lambda file: _arrival(table, file)):
            rows = table.read(self.engine, list(files), [T.StructField(POSITION, T.LongType()), *carried])
            frames.append(rows.withColumn(LANDED, F.lit(nanoseconds // 1000).cast("long")))
        position = F.coalesce(F.col(POSITION), F.monotonically_increasing_id())
        rows = _only_named(_as_given(union(frames), table), increment)
        return traced(rows, names, None, position, F.col(LANDED), F.col(FILE), _origin(table))

    def fixed(self, name: str, rows: DataFrame) -> DataFrame:
        return self.corrections.fixed(rows, self.is_bronze(name))

    def is_bronze(self, name: str) -> bool:
        return state_of(self._tables.get(name)).kind_name == "bronze"

    def with_lasting_ids(self, update: Update, name: str, rows: DataFrame) -> DataFrame:
        """Followed rows that have the same ids each time they are read. Outside bronze, that takes a copy."""
        if self.is_bronze(name):
            return rows
        names, trace = rows.drop(TRACE).columns, F.col(TRACE)
        labels = {SOURCE_ID: trace["id"], POSITION: trace["position"], LANDED: trace["landed"], FILE: trace["file"]}
        flat = rows.withColumns(labels | {each: trace[each] for each in ORIGIN}).drop(TRACE)
        copy = self.engine.read([file.location for file in update.stage(self.engine, flat)], flat.schema)
        return traced(copy, names, F.col(SOURCE_ID), F.col(POSITION), F.col(LANDED), F.col(FILE), [*map(F.col, ORIGIN)])

    def _bronze(self, table: TableVersion, increment: Increment) -> DataFrame:
        """Compacted files also hold rows that were read before."""
        frame = table.read(self.engine, increment.files)
        tests = [ids.condition(str(table_number(table.name)), BRONZE_POSITION) for ids in increment.named]
        if increment.after_batch is not None:
            tests.append(f"{BATCH} > {increment.after_batch}")
        if tests:
            frame = frame.filter(" OR ".join(tests))
            if frame.count() != increment.rows:
                raise SourceRewritten(f"rows of {table.name} were added or removed by another tool")
        return frame


def _arrival(table: TableVersion, file: DataFile) -> int:
    """In nanoseconds. All rows of a recomputed table count as made by its last update, also those that it left."""
    if state_of(table).kind_name == "recomputed":
        return state_of(table).epoch or 0
    return file.update or file.modified * 10**6


def _origin(table: TableVersion) -> list[Column]:
    """The rows of a table that no pipeline keeps come from no bronze table."""
    return [F.col(name) for name in ORIGIN] if state_of(table).kind else [F.lit(NO_BRONZE), F.lit(0)]


def _only_named(rows: DataFrame, increment: Increment) -> DataFrame:
    return rows.filter(" OR ".join(ids.condition(*ORIGIN) for ids in increment.named)) if increment.named else rows


def _as_given(rows: DataFrame, table: TableVersion) -> DataFrame:
    """The table's rows, with its columns named as its query named them."""
    given = state_of(table).progress.given_names
    return rows.withColumnsRenamed(given) if given else rows


def read_all_rows(engine: Engine, table: TableVersion, files: Sequence[DataFile] | None = None) -> DataFrame:
    """The columns that users see, of these files or of all."""
    return table.read(engine, files).select(*map(identifier, shown(table.schema).names))
