"""Opening a table's quarantine to fix or dismiss its rows.

The rows that a user picks are read into this process with their values as text. A *held* row is one in quarantine that
has been neither released nor dismissed.
"""

import contextlib
import datetime as dt
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import is_plain
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.catalog.decisions import Action, Decision, Decisions, RowKey, Signature, Values
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    DISMISSED_AT,
    LANDED_FILE,
    REJECT_FIELDS,
    SCHEMA_NUMBER,
    own_fields,
)
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.migrations.quarantine_format_1 import may_lack_ids, with_missing_ids
from medallion_assets.catalog.quarantine import is_held, read_quarantine, replacing_write
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.corrections import selecting
from medallion_assets.corrections.picked import Picked, why_not_held
from medallion_assets.corrections.selecting import CHOSEN_ID, id_frame
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Operation, Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.altering.alter import after_altering, awaits_full_refresh
from medallion_assets.update.commit import commit_write
from medallion_assets.update.inputs.bronze_ids import BronzeIds, SourceRow
from medallion_assets.update.inputs.decided_rows import as_frame
from medallion_assets.update.inputs.row_keys import RowKeys
from medallion_assets.update.retries import with_retries
from medallion_assets.update.writers import evolution
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import INTERNAL, type_name
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.update import Update, Write
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.column_names import FILE_DETAILS, FILE_PATH, PROVENANCE, RAW_TEXT, REASON

_NEW = f"{INTERNAL}new_"


@dataclass(frozen=True)
class HeldRow:
    """One row of a quarantine. Its values are text, by the names that the columns have in quarantine."""

    id: str
    # The landed file that it came from, if that is known.
    file: str | None
    # The rules that it broke or, for a malformed record, why it could not be read.
    reasons: str
    # The values that it was quarantined with.
    values: Values
    # For each column that a fix can change: its name in the input table, which may differ from that in quarantine.
    fixable_columns: Mapping[str, str]
    # The values that the user now asks for.
    new: Values
    # Its bronze row's table number and position, and how a decision finds it again.
    source_row: SourceRow
    key: RowKey

    def decision(self, action: Action, signature: Signature, **more: Any) -> Decision:
        """A decision about this row. `more` are further fields of `Decision`."""
        return signature.decide(action, self.id, self.file, source_row=self.source_row, row_key=self.key, **more)

    def current(self, decisions: Decisions) -> Values:
        """The row's values, with those that earlier fixes have given it."""
        fixed = decisions.fixes[self.id].new_values if self.id in decisions.fixes else {}
        values = dict(self.values)
        for stored_name, input_name in self.fixable_columns.items():
            if input_name in fixed:
                values[stored_name] = fixed[input_name]
        return values


class Quarantine:
    """A table's quarantine and its recorded decisions, as they are at the start of an update of the table."""

    def __init__(self, update: Update, run: Run, node: Node) -> None:
        stored = run.lake.open(node.quarantine_name)
        if update.before is None or stored is None or BROKEN_RULES not in stored.schema.names:
            raise Refused("has no quarantine yet." if node.quarantine else "has no drop rule, and so no quarantine.")
        self._update, self._engine, self._node, self._stored = update, run.engine, node, stored
        self._run = run
        self.is_bronze = node.name in run.pipeline.bronze
        self.rows = read_quarantine(run.engine, stored)
        hidden = {field.name for field in own_fields(stored)} - set(shown(T.StructType(own_fields(stored))).names)
        self._visible_rows = self.rows.drop(*hidden)
        self.decisions, self.bronze_ids = Decisions.of(run.lake, node), BronzeIds(run.lake, node)
        self._timestamp_columns = {field.name for field in self.rows.schema if field.dataType == T.TimestampType()}
        self._keys = RowKeys(run, self.rows, state_of(update.before), self.bronze_ids)
        # A user may name a column by the header that it has in the landed files.
        headers: dict[str, str] = {}
        for name in node.inputs:
            headers |= state_of(run.lake.open(name)).loads.headers
        self.resolver = resolver_for(headers)

    def where(self, condition: str) -> Column:
        """The user's SQL condition on the quarantine's rows. Raises `DefinitionError` if it is not valid."""
        return selecting.condition(self._visible_rows, condition, self.resolver)

    def held_rows(self, where: str, picked: Picked, assignments: Sequence[str] = ()) -> list[HeldRow]:
        """The picked rows, with their `new` values, or else the held rows that meet the SQL condition `where`."""
        if not picked.row_ids:
            return self.select(is_held() & self.where(where), assignments)
        columns = self.resolver.require(list(picked.new_values), self._visible_rows.columns, "The fix")
        new = dict(zip(columns, picked.new_values.values(), strict=True))
        rows = self.select(is_held(), ids=picked.row_ids)
        picked.require_all_held(self._run, self._node, [row.id for row in rows])
        if picked.choices:
            return [replace(row, new=dict(picked.choices[row.id].new_values)) for row in rows]
        return [replace(row, new=new) for row in rows]

    def why_none_is_held(self, where: str) -> list[str]:
        """A note on the rows that meet the SQL condition `where` and are no longer held, if there are any."""
        ids = set(self.rows.filter(self.where(where)).select(ROW_ID).dropna().toArrow()[ROW_ID].to_pylist())
        if not ids:
            return []
        return [f"Rows that match, and are no longer held: {len(ids):,}. {why_not_held(self._run, self._node, ids)}"]

    def select(
        self, which: Column, assignments: Sequence[str] = (), ids: Collection[str] | None = None
    ) -> list[HeldRow]:
        """The rows that meet the condition `which` and have one of any given `ids`, in order of their ids.

        Rows that share an id count as one. `assignments`, such as "town='Moss'", give each row its `new` values.
        """
        new = selecting.assignments(self._visible_rows, assignments, self.resolver)
        own = {field.name for field in REJECT_FIELDS}
        names = [name for name in self.rows.columns if name not in own]
        columns = selecting.texts(self.rows, names) | {_NEW + name: value for name, value in new.items()}
        columns |= {
            name: F.col(name)
            for name in (ROW_ID, BROKEN_RULES, SCHEMA_NUMBER, LANDED_FILE)
            if name in self.rows.columns
        }
        quarantine_schemas = state_of(self._update.before).progress.quarantine_schemas
        # By the number of each quarantine schema. A malformed record in bronze has none, and only its text to fix.
        fixable_columns: dict[int | None, dict[str, str]] = {None: {RAW_TEXT: RAW_TEXT}}
        for number, schema in enumerate(quarantine_schemas):
            fixable_columns[number] = fixable_columns_of(self._node, schema)
        found = {}
        chosen = self.rows if ids is None else selecting.with_ids(self._update, self._engine, self.rows, ids)
        rows = selecting.collect(chosen.filter(which), columns | self._keys.columns)
        for row, (source_row, key) in zip(rows, self._keys.of(rows), strict=True):
            found[row[ROW_ID]] = HeldRow(
                row[ROW_ID],
                row.get(FILE_PATH) or row.get(LANDED_FILE),
                row[REASON] if self.is_bronze else ", ".join(row[BROKEN_RULES]),
                {name: row[name] for name in names},
                fixable_columns[row.get(SCHEMA_NUMBER)],
                {name: row[_NEW + name] for name in new},
                source_row,
                key,
            )
        return sorted(found.values(), key=lambda row: [part.zfill(20) for part in row.id.split("-")])

    def require_types(self, rows: Sequence[HeldRow], places: Mapping[str, str]) -> None:
        """Raise `DefinitionError` if one of the rows' `new` values cannot be cast to the type of its column.

        `places` says where a sheet has each row, by the row's id.
        """
        for field in self.rows.schema:
            if field.dataType == T.StringType():
                continue
            texts = list({row.new[field.name] for row in rows if row.new.get(field.name) is not None})
            if not texts:
                continue
            values = as_frame(self._update, self._engine, pa.table({"text": texts}))
            if invalid := values.filter(F.col("text").try_cast(field.dataType).isNull()).first():
                value = repr(invalid[0])
                problem = f"{field.name} is {type_name(field.dataType)} here, and {value} is not."
                place = next(places.get(row.id) for row in rows if row.new.get(field.name) == invalid[0])
                raise DefinitionError(f"{place}: {problem}" if place else problem, quotes=[value])

    def with_offsets(self, fix: Decision, row: HeldRow) -> Decision:
        """The fix with an offset from UTC in each new timestamp, so that it is the same instant in any time zone."""
        new_values = dict(fix.new_values)
        for stored_name, input_name in row.fixable_columns.items():
            if (text := new_values.get(input_name)) and stored_name in self._timestamp_columns:
                with contextlib.suppress(ValueError, ZoneInfoNotFoundError):  # The engine takes more forms than Python.
                    time = dt.datetime.fromisoformat(text)
                    time = time if time.tzinfo else time.replace(tzinfo=ZoneInfo(self._engine.timezone))
                    new_values[input_name] = time.isoformat(sep=" ")
        return replace(fix, new_values=new_values)

    def matching(self, rows: Mapping[str, Values], condition: str) -> list[str]:
        """The ids of the given rows that meet the user's SQL condition.

        `rows` has each row's values as text, by its id. The rows need not be in quarantine any longer. A value that
        is not given is NULL.
        """
        self.where(condition)  # Raises if the condition is not valid.
        own = {field.name for field in REJECT_FIELDS}
        fields = [field for field in self.rows.schema if field.name not in own and is_plain(field.dataType)]
        texts = {
            f"c{n}": pa.array([row.get(f.name) for row in rows.values()], pa.string()) for n, f in enumerate(fields)
        }
        frame = as_frame(self._update, self._engine, pa.table(texts | {ROW_ID: pa.array(list(rows), pa.string())}))
        typed = [F.col(f"c{n}").cast(field.dataType).alias(field.name) for n, field in enumerate(fields)]
        others = [field for field in self._visible_rows.schema if field not in fields and field.name != ROW_ID]
        frame = frame.select(*typed, *[F.lit(None).cast(field.dataType).alias(field.name) for field in others], ROW_ID)
        frame = frame.filter(selecting.condition(frame, condition, self.resolver))
        return [row[ROW_ID] for row in selecting.collect(frame, {ROW_ID: F.col(ROW_ID)})]

    def marked(self, ids: Collection[str], column: str, time: dt.datetime | None, among: Column) -> Write:
        """The write that sets a timestamp `column` to `time` in the rows with these `ids` that also meet `among`."""
        rows = self._with_time(ids, column, time, among)
        return replacing_write(self._update, self._engine, self._stored, rows)

    def mark_dismissed(self, dismissals: Sequence[Decision]) -> None:
        """Mark the rows of these new dismissals in `rows`, so that any write that is made from those has the marks."""
        ids = [each.subject for each in dismissals]
        self.rows = self._with_time(ids, DISMISSED_AT, dismissals[0].decided_at, is_held())

    def rewritten(self) -> Write:
        """The write that stores `rows` as they are now."""
        return replacing_write(self._update, self._engine, self._stored, self.rows)

    def _with_time(self, ids: Collection[str], column: str, time: dt.datetime | None, among: Column) -> DataFrame:
        rows = self.rows.join(id_frame(self._update, self._engine, ids), F.col(ROW_ID) == F.col(CHOSEN_ID), "left")
        value = F.when(F.col(CHOSEN_ID).isNotNull() & among, F.lit(time).cast("timestamp")).otherwise(F.col(column))
        return rows.withColumn(column, value).drop(CHOSEN_ID)


def fixable_columns_of(node: Node, schema: QuarantineSchema) -> dict[str, str]:
    """The columns that a fix can change in rows of this schema: each one's input name, by its stored name.

    A fix is applied when a row is read from an input table. So there are none for rows that are stored as a
    query's output, nor for the static input of an incremental table, whose rows are not replayed.
    """
    is_from_table = any(read.key == schema.key and not read.view for read in node.all_reads())
    if schema.output or not is_from_table or (schema.is_static and node.table.kind.is_incremental):
        return {}
    about_the_file = (*PROVENANCE, *FILE_DETAILS)
    fixable_columns = {}
    for input_name, stored_name, type_json in schema.columns:
        kind = T.StructField.fromJson({"name": stored_name, "type": type_json}).dataType
        if input_name not in about_the_file and is_plain(kind):
            fixable_columns[stored_name] = input_name
    return fixable_columns


def operate_on_quarantine(
    run: Run,
    node: Node,
    operation: Operation,
    operate: Callable[[Update, Quarantine], Outcome],
    only_reads: bool = False,
    is_undo: bool = False,
) -> Outcome:
    """Call `operate` with a new update of the table and its opened quarantine, and return the outcome.

    It is called again if another run commits first. Before that, rows that were stored without an id are given one,
    and the table's columns are renamed or widened if that is due. An operation that `only_reads` is then refused.
    """

    def migrate(update: Update) -> Outcome:
        if not is_undo:
            evolution.require_same_kind(node, update.before, full_refresh=False)
        _migrate_ids(update, run, node)
        return Outcome(node.name, "unchanged", operation)

    def alter_and_migrate(update: Update) -> Outcome:
        # A full refresh is refused until the decisions that it would lose are undone, so an undo cannot wait for it.
        if is_undo and awaits_full_refresh(update, run, node):
            return migrate(update)
        return after_altering(run, node, RefreshRequest(run.engine), migrate, dry_run=only_reads)(update)

    writes_nothing = only_reads and not _has_ids_to_store(run, node)
    if (migrated := with_retries(run, node, operation, alter_and_migrate, writes_nothing)).status == "failed":
        return migrated
    return with_retries(run, node, operation, lambda update: operate(update, Quarantine(update, run, node)), only_reads)


def _has_ids_to_store(run: Run, node: Node) -> bool:
    try:
        quarantine = run.lake.open(node.quarantine_name)
        return quarantine is not None and may_lack_ids(quarantine)
    except STORAGE_ERRORS:
        return False  # The operation meets the same error, and reports it.


def _migrate_ids(update: Update, run: Run, node: Node) -> None:
    """Store an id for each held row that lacks one, in a commit of its own. No other value changes."""
    stored, quarantine = update.before, run.lake.open(node.quarantine_name)
    if not (stored and quarantine and may_lack_ids(quarantine)):
        return
    state = state_of(stored)
    numbers = {name: table_number(run.lake.open(name)) for name in run.pipeline.bronze}
    rows = with_missing_ids(run, read_quarantine(run.engine, quarantine), state.progress.quarantine_schemas, numbers)
    if rows is not None:
        write = replacing_write(update, run.engine, quarantine, rows)
        commit_write(update, run.engine, Write(node.name, stored.schema), state, [write])
