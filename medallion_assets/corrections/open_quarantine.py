"""A table's quarantine, opened for people to decide about its rows."""

import datetime as dt
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import is_plain
from medallion_assets.catalog.decisions import Decisions, Values
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    LANDED_FILE,
    REJECT_FIELDS,
    SHAPE,
    own_fields,
)
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.migrations.quarantine_format_1 import may_lack_ids, with_missing_ids
from medallion_assets.catalog.quarantine import read_quarantine, replacing_write
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections import selecting
from medallion_assets.corrections.selecting import CHOSEN_ID, id_frame
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Operation, Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import commit_write
from medallion_assets.update.inputs.active_corrections import as_frame
from medallion_assets.update.retries import with_retries
from medallion_assets.update.writers import evolution
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import INTERNAL, type_name
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.update import Update, Write
from medallion_resources.sources.column_names import FILE_DETAILS, FILE_PATH, PROVENANCE, clean_name
from medallion_resources.sources.files.loading import RAW_TEXT, REASON

_NEW = f"{INTERNAL}new_"


@dataclass(frozen=True)
class HeldRow:
    """One row as it was quarantined, with its `values` as text by the quarantine's names for them.

    `fixable` has its source's own name for each column that a fix can change. `new` are the values that one asks for.
    """

    id: str
    file: str | None
    reasons: str
    values: Values
    fixable: Mapping[str, str]
    new: Values

    def current(self, decisions: Decisions) -> Values:
        """Its values with those that earlier fixes have given it."""
        fixed = decisions.fixes[self.id].new_values if self.id in decisions.fixes else {}
        return self.values | {stored: fixed[own] for stored, own in self.fixable.items() if own in fixed}


class Quarantine:
    """As it is at the start of an update of its table."""

    def __init__(self, update: Update, run: Run, node: Node) -> None:
        evolution.require_same_kind(node, update.before, full_refresh=False)
        stored = run.lake.open(node.quarantine_name)
        if update.before is None or stored is None or BROKEN_RULES not in stored.schema.names:
            raise Refused("has no quarantine yet." if node.quarantine else "has no drop rule, and so no quarantine.")
        self._update, self._engine, self._node, self._stored = update, run.engine, node, stored
        self.is_bronze = node.name in run.pipeline.bronze
        self.rows = read_quarantine(run.engine, stored)
        hidden = {field.name for field in own_fields(stored)} - set(shown(T.StructType(own_fields(stored))).names)
        self._shown = self.rows.drop(*hidden)
        self.decisions = Decisions.of(run.lake, node)
        inputs = [state_of(run.lake.open(name)).loads.headers for name in node.inputs]
        self.resolver = Resolver({header: name for headers in inputs for header, name in headers.items()}, clean_name)

    def where(self, condition: str) -> Column:
        return selecting.condition(self._shown, condition, self.resolver)

    def select(self, which: Column, assignments: Sequence[str] = ()) -> list[HeldRow]:
        """The rows, in order of their ids. Rows that are alike in all that makes an id count as one."""
        new = selecting.assignments(self._shown, assignments, self.resolver)
        own = {field.name for field in REJECT_FIELDS}
        names = [name for name in self.rows.columns if name not in own]
        columns = selecting.texts(self.rows, names) | {_NEW + name: value for name, value in new.items()}
        columns |= {
            name: F.col(name) for name in (ROW_ID, BROKEN_RULES, SHAPE, LANDED_FILE) if name in self.rows.columns
        }
        quarantine_schemas = state_of(self._update.before).progress.quarantine_schemas
        fixable = {None: {RAW_TEXT: RAW_TEXT}} | {
            number: self._fixable(shape) for number, shape in enumerate(quarantine_schemas)
        }
        found = {}
        for row in selecting.collect(self.rows.filter(which), columns):
            found[row[ROW_ID]] = HeldRow(
                row[ROW_ID],
                row.get(FILE_PATH) or row.get(LANDED_FILE),
                row[REASON] if self.is_bronze else ", ".join(row[BROKEN_RULES]),
                {name: row[name] for name in names},
                fixable[row.get(SHAPE)],
                {name: row[_NEW + name] for name in new},
            )
        return sorted(found.values(), key=lambda row: [part.zfill(20) for part in row.id.split("-")])

    def require_types(self, rows: Sequence[HeldRow]) -> None:
        """Rows from a table with types can only be given values of those types."""
        for field in (field for field in self.rows.schema if field.dataType != T.StringType()):
            if texts := list({row.new[field.name] for row in rows if row.new.get(field.name) is not None}):
                values = as_frame(self._update, self._engine, pa.table({"text": texts}))
                if odd := values.filter(F.col("text").try_cast(field.dataType).isNull()).first():
                    raise DefinitionError(f"{field.name} is {type_name(field.dataType)} here, and {odd[0]!r} is not.")

    def matching(self, rows: Mapping[str, Values], condition: str) -> list[str]:
        """The ids of those of these rows, which need not be in quarantine any longer, that meet the condition."""
        self.where(condition)
        own = {field.name for field in REJECT_FIELDS}
        fields = [field for field in self.rows.schema if field.name not in own and is_plain(field.dataType)]
        texts = {
            f"c{n}": pa.array([row.get(f.name) for row in rows.values()], pa.string()) for n, f in enumerate(fields)
        }
        frame = as_frame(self._update, self._engine, pa.table(texts | {ROW_ID: pa.array(list(rows), pa.string())}))
        typed = [F.col(f"c{n}").cast(field.dataType).alias(field.name) for n, field in enumerate(fields)]
        frame = frame.select(*typed, ROW_ID)
        frame = frame.filter(selecting.condition(frame, condition, self.resolver))
        return [row[ROW_ID] for row in selecting.collect(frame, {ROW_ID: F.col(ROW_ID)})]

    def marked(self, ids: Collection[str], column: str, time: dt.datetime | None, among: Column) -> Write:
        """The write that gives a time, or none, to the rows with these ids that are also `among` some others."""
        rows = self.rows.join(id_frame(self._update, self._engine, ids), F.col(ROW_ID) == F.col(CHOSEN_ID), "left")
        value = F.when(F.col(CHOSEN_ID).isNotNull() & among, F.lit(time).cast("timestamp")).otherwise(F.col(column))
        return replacing_write(self._update, self._engine, self._stored, rows.withColumn(column, value).drop(CHOSEN_ID))

    def _fixable(self, shape: QuarantineSchema) -> dict[str, str]:
        """Only the rows of an input table can be fixed, and only where they can be judged again from there."""
        reads = [read for read in self._node.all_reads() if read.key == shape.key and not read.view]
        if shape.output or not reads or (shape.is_static and self._node.table.kind.is_incremental):
            return {}
        kinds: dict[str, Any] = {field.name: field.dataType for field in self.rows.schema}
        landed = (*PROVENANCE, *FILE_DETAILS)
        return {stored: own for own, stored, _ in shape.columns if own not in landed and is_plain(kinds[stored])}


def deciding(run: Run, node: Node, operation: Operation, operate: Callable[[Update, Quarantine], Outcome]) -> Outcome:
    """Call `operate` with an update of the table and its quarantine, in which every held row has an id."""

    def prepare(update: Update) -> Outcome:
        _migrate_ids(update, run, node)
        return Outcome(node.name, "unchanged", operation)

    if (prepared := with_retries(run, node, operation, prepare)).status == "failed":
        return prepared
    return with_retries(run, node, operation, lambda update: operate(update, Quarantine(update, run, node)))


def _migrate_ids(update: Update, run: Run, node: Node) -> None:
    """Store an id for each held row that lacks one, in a commit of its own. No other value changes."""
    stored, quarantine = update.before, run.lake.open(node.quarantine_name)
    if not (stored and quarantine and may_lack_ids(quarantine)):
        return
    state = state_of(stored)
    rows = with_missing_ids(run, read_quarantine(run.engine, quarantine), state.progress.quarantine_schemas)
    if rows is not None:
        write = replacing_write(update, run.engine, quarantine, rows)
        commit_write(update, run.engine, Write(node.name, stored.schema), state, [write])
