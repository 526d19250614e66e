"""A table's inputs as its flows see them: without our bookkeeping, and with a trace when they are followed."""

import itertools
from abc import ABC, abstractmethod
from collections import ChainMap
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.lineage.trace import FILE, LANDED, POSITION, SOURCE_ID, TRACE, traced
from medallion_assets.refresh import file_types
from medallion_assets.refresh.columns import shown
from medallion_assets.refresh.outcome import Run
from medallion_assets.refresh.progress import Plan
from medallion_assets.refresh.state import state_of
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import identifier
from medallion_resources.delta.increments import BATCH, ROW, Increment
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Update
from medallion_resources.engine import Engine
from medallion_resources.errors import SourceRewritten
from medallion_resources.frames import union
from medallion_resources.landing.names import FILE_DETAILS, FILE_PATH, INGESTED_AT, clean_name

NO_ROWS = Increment([], 0)
_FILE_FIELD = T.StructField(FILE, T.StringType())


class Inputs(ABC):
    """The tables that one table reads. An update has their rows, and `medallion check` only their columns."""

    engine: Engine
    resolver: Resolver
    # The table that reads them, as it is stored.
    stored: Snapshot | None
    # For each bronze table behind `read_files`, the type of each column, as JSON.
    file_types: dict[str, dict[str, Any]]
    # Whether any of them was made by a query that reads the clock.
    stamped_by_clock: bool = False
    # Whether a unique rule or a keyed table needs the order in which rows arrived.
    ordered: bool = False
    # Whether another table streams from the one that reads them, and so needs to know each row's landed file.
    passes_on_files: bool = False

    @abstractmethod
    def whole(self, name: str) -> DataFrame:
        """All rows."""

    @abstractmethod
    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """Some rows or all, traced."""


class StoredInputs(Inputs):
    """The inputs at the versions that a plan was made for."""

    def __init__(self, run: Run, plan: Plan) -> None:
        self._tables = plan.inputs
        self.engine, self.stored = run.engine, plan.stored
        self.resolver = Resolver(ChainMap(*(state_of(each).loads.headers for each in plan.inputs.values())), clean_name)
        self.ordered = run.pipeline.needs_arrival_order(plan.node.name)
        self.passes_on_files = bool(run.pipeline.stream_readers(plan.node.name))
        self.stamped_by_clock = any(state_of(each).progress.volatile for each in plan.inputs.values())
        self._detailed = {bronze for bronze, spec in plan.node.typed_files.items() if spec.details}
        self.file_types = dict(plan.kept.file_types)
        for bronze, spec in plan.node.typed_files.items():
            self.file_types[bronze] = file_types.infer(spec, plan.inputs[bronze], self.file_types.get(bronze, {}))

    def whole(self, name: str) -> DataFrame:
        return _as_given(read_whole(self.engine, self._tables[name]), self._tables[name])

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """Bronze knows the order of its rows; for any other table, keeping it costs a scan per commit."""
        table = self._tables[name]
        increment = increment or Increment.of(table.files)
        names = [state_of(table).progress.given_names.get(name, name) for name in shown(table.schema).names]
        if self.is_bronze(name):
            rows = self._bronze(table, increment)
            if name in self._detailed:
                rows, names = file_types.with_details(rows, table), [*names, *FILE_DETAILS]
            position = F.expr(f"shiftleft({BATCH}, 36) | {ROW}")
            return traced(rows, names, position, position, F.unix_micros(F.col(INGESTED_AT)), F.col(FILE_PATH))
        if not (self.ordered and increment.files):
            return traced(
                _as_given(table.read(self.engine, increment.files, [_FILE_FIELD]), table), names, file=F.col(FILE)
            )
        frames = []
        for nanoseconds, files in itertools.groupby(increment.files, lambda file: file.update or file.modified * 10**6):
            rows = table.read(self.engine, list(files), [T.StructField(POSITION, T.LongType()), _FILE_FIELD])
            frames.append(rows.withColumn(LANDED, F.lit(nanoseconds // 1000).cast("long")))
        position = F.coalesce(F.col(POSITION), F.monotonically_increasing_id())
        return traced(_as_given(union(frames), table), names, position=position, landed=F.col(LANDED), file=F.col(FILE))

    def is_bronze(self, name: str) -> bool:
        return state_of(self._tables[name]).kind_name == "bronze"

    def with_lasting_ids(self, update: Update, name: str, rows: DataFrame) -> DataFrame:
        """Followed rows that have the same ids each time they are read. Outside bronze, that takes a copy."""
        if self.is_bronze(name):
            return rows
        names, trace = rows.drop(TRACE).columns, F.col(TRACE)
        labels = {SOURCE_ID: trace["id"], POSITION: trace["position"], LANDED: trace["landed"], FILE: trace["file"]}
        flat = rows.withColumns(labels).drop(TRACE)
        copy = self.engine.read([file.location for file in update.stage(self.engine, flat)], flat.schema)
        return traced(copy, names, F.col(SOURCE_ID), F.col(POSITION), F.col(LANDED), F.col(FILE))

    def _bronze(self, table: Snapshot, increment: Increment) -> DataFrame:
        """Compacted files also hold rows that were read before."""
        frame = table.read(self.engine, increment.files)
        if increment.after_batch is not None:
            frame = frame.filter(F.col(BATCH) > increment.after_batch)
            if frame.count() != increment.rows:
                raise SourceRewritten(f"rows of {table.name} were added or removed by another tool")
        return frame


def _as_given(rows: DataFrame, table: Snapshot) -> DataFrame:
    """The table's rows, with its columns named as its query named them."""
    given = state_of(table).progress.given_names
    return rows.withColumnsRenamed(given) if given else rows


def read_whole(engine: Engine, table: Snapshot) -> DataFrame:
    return table.read(engine).select(*map(identifier, shown(table.schema).names))
