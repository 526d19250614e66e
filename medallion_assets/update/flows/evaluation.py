"""From inputs, through views, to a flow's rows: converted, and ready to be judged.

A flow is evaluated once for each place where rows enter it, with its other streams empty. That is sound because an
incremental query treats each new row on its own, and it keeps one kind of source row in each branch.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.analysis.actions import ActionOnNewRows, noting_actions, refusing_actions
from medallion_assets.analysis.branches import OUTPUT, Branch, Part, prepare
from medallion_assets.analysis.groups import Grouping, groupings_of, key_text
from medallion_assets.analysis.plan_tree import mark
from medallion_assets.analysis.plans import PlanEffects, effects_of
from medallion_assets.analysis.trace import TRACE, traced_anew
from medallion_assets.model.graph import batch_dependent
from medallion_assets.model.kinds import Keyed, Recomputed
from medallion_assets.model.node import Node, Read
from medallion_assets.model.tables import FileTypes, Flow, Probe, View
from medallion_assets.update.flows.stored_names import stored_names
from medallion_assets.update.inputs import file_types
from medallion_assets.update.inputs.tables import NO_ROWS, Inputs
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.validation.staging import stage_validated
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_quality import sail
from medallion_quality.contracts.column_patterns import with_matching_columns
from medallion_quality.contracts.local_time_rules import is_about_local_times
from medallion_quality.errors import DefinitionError
from medallion_quality.rules import conditions
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.update import Update


@dataclass(frozen=True)
class Entry:
    """Traced rows that enter a flow: for the read with this `key` or, as `output`, for what its query returned."""

    flow: Flow
    key: str
    frame: DataFrame
    output: bool = False
    rows: int = 0


@dataclass(frozen=True)
class Passage:
    """The way of an entry's rows, or of whole inputs, to the end of their flow, where they are `branch`.

    `unmatched` has, for each inner join on the way, the traced rows that it drops. It is None if some are not known.
    """

    entry: Entry | None
    branch: Branch
    unmatched: Sequence[DataFrame] | None = None


@dataclass(frozen=True)
class Transformed:
    """The rows at the end of each flow. `views` are the rows that views judged on the way."""

    parts: Sequence[Part]
    views: Sequence[StagedRows]
    passages: Sequence[Passage]
    probes: Sequence[Probe]
    # Whether a query read the clock, or anything else that is not one of its inputs.
    volatile: bool
    # What the queries called each column that is stored under another name.
    given_names: dict[str, str]
    # For each input of a recomputed table, how its rows follow a change there. They have each key as a hidden column.
    groupings: dict[str, Grouping]
    # The inputs that each flow's query was given, also those of the views.
    given_inputs: dict[Flow, Sequence[DataFrame]]


def evaluate(
    node: Node, inputs: Inputs, update: Update | None, entries: Sequence[Entry], static_flows: Collection[Flow] = ()
) -> Transformed:
    """Run every flow, also those with no rows, so that the table's columns do not depend on which have any.

    A view's rows are staged in `update`, to be judged only once. With none, its rules are just analysed.
    """
    walk, parts = _Walk(node, inputs, update), []
    for flow in node.reads:
        own = [entry for entry in entries if entry.flow is flow]
        if flow in static_flows:
            parts.append(walk.of_whole_inputs(flow))
            walk.passages.append(Passage(None, parts[-1].branch))
        elif own:
            parts += map(walk.in_order_of_arrival, own)
        else:
            parts.append(walk.of_nothing(flow))
    return Transformed(
        parts,
        walk.views,
        walk.passages,
        walk.probes,
        walk.volatile,
        walk.given_names,
        walk.groupings,
        walk.given_inputs,
    )


def output_columns(node: Node, inputs: Inputs, flow: Flow) -> StructType:
    """The columns of a flow's query, if quarantine may hold its rows in them."""
    part = _Walk(node, inputs, None).of_nothing(flow)
    return part.frame.select(f"{part.branch.output}.*").schema if part.branch.may_hold_output else StructType()


@dataclass(frozen=True)
class _Rows:
    """Rows on their way through a flow, and what the queries so far have done to them."""

    frame: DataFrame
    so_far: PlanEffects = field(default_factory=PlanEffects)


class _Walk:
    """Follows the reads of a table's flows down to its inputs, and gathers what it meets on the way back up."""

    def __init__(self, node: Node, inputs: Inputs, update: Update | None) -> None:
        self._node, self._inputs, self._update = node, inputs, update
        self._numbers = itertools.count()
        self._whole_views: dict[str, DataFrame] = {}
        self.views: list[StagedRows] = []
        self.probes: list[Probe] = []
        self.volatile = False
        self.given_names: dict[str, str] = {}
        self.groupings: dict[str, Grouping] = {}
        self.given_inputs: dict[Flow, Sequence[DataFrame]] = {}
        self.passages: list[Passage] = []
        # By their numbers among the table's inputs: the columns of those read whole, and what looked at their rows.
        self._columns: dict[int, StructType] = {}
        self._actions: dict[int | None, str] = {}
        self._unmatched: list[DataFrame | None] = []

    def in_order_of_arrival(self, entry: Entry) -> Part:
        views, probes, self._unmatched = len(self.views), len(self.probes), []
        part = self.of_entry(entry)
        if not part.branch.traced and self._inputs.ordered:
            # The trace is lost, so only the order of the input can tell which row came first.
            self.views[views:] = [stage for stage in self.views[views:] if stage.validated.branches[0].is_static]
            del self.probes[probes:]
            part = self.of_entry(replace(entry, frame=entry.frame.orderBy(f"{TRACE}.landed", f"{TRACE}.position")))
        known = [rows for rows in self._unmatched if rows is not None]
        self.passages.append(Passage(entry, part.branch, known if len(known) == len(self._unmatched) else None))
        return part

    def of_whole_inputs(self, flow: Flow) -> Part:
        reads = self._node.reads[flow]
        rows = self._run(flow, self._first_followed(reads), streaming=False)
        if isinstance(self._node.table.kind, Recomputed):
            rows = replace(rows, frame=self._with_keys(rows.frame))
        return self._table_part(flow, rows, reads[0].key if reads else None)

    def _with_keys(self, frame: DataFrame) -> DataFrame:
        """The rows with their keys as hidden columns. A column that the contract leaves out must not be stored so."""
        names, contract = self._node.inputs, self._node.table.contract
        stored: Collection[str] = frame.columns
        if contract:
            contract = with_matching_columns(contract, visible(frame.columns))
            stored = contract.sources(frame.columns, self._inputs.resolver)
        self.groupings = groupings_of(frame, [(n, names[n], columns) for n, columns in self._columns.items()], stored)
        for number in (number for number in self._columns if number in self._actions):
            because = f"its function calls {self._actions[number]} on the rows of {names[number]}"
            self.groupings[names[number]] = Grouping(whole_because=because)
        keys = {key.hidden: key for grouping in self.groupings.values() for key in grouping.keys}
        if not keys or len(set(map(str.lower, frame.columns))) < len(frame.columns):
            return frame
        return frame.withColumns({name: key_text(frame.schema[key.column]) for name, key in keys.items()})

    def of_entry(self, entry: Entry) -> Part:
        flow = entry.flow
        if entry.key == OUTPUT:
            return self._table_part(flow, _Rows(entry.frame), None)
        inputs = [self._enter(flow, read, entry) for read in self._node.reads[flow]]
        rows = self._run(flow, inputs, streaming=not flow.once)
        return self._table_part(flow, rows, None if entry.output else entry.key)

    def of_nothing(self, flow: Flow) -> Part:
        """No rows, in the columns that the flow gives."""
        streams, probes = self._node.streams(flow), len(self.probes)
        if streams:
            part = self.of_entry(Entry(flow, streams[0].key, self._inputs.followed(streams[0].name, NO_ROWS)))
        else:
            part = self.of_whole_inputs(flow)
        del self.probes[probes:]
        return replace(part, frame=part.frame.filter(F.lit(False)))

    def _table_part(self, flow: Flow, rows: _Rows, source_key: str | None) -> Part:
        table, frame = self._node.table, rows.frame
        if renamed := stored_names(table, frame.columns, self._inputs.stored):
            frame = frame.withColumnsRenamed(renamed)
            self.given_names |= {stored: given for given, stored in renamed.items()}
        branch = Branch(next(self._numbers), flow.name, source_key, OUTPUT, rows.so_far)
        contract = table.contract.with_32_bits(self._inputs.float_columns) if table.contract else None
        return prepare(frame, branch, contract, self._inputs.resolver, keep_others=isinstance(table.kind, Keyed))

    def _enter(self, flow: Flow, read: Read, entry: Entry) -> _Rows:
        if read.key == entry.key and not entry.output:
            return _Rows(mark(self._inputs.fixed(read.name, entry.frame), followed=True))
        if not read.stream and read.key != entry.key:
            return _Rows(mark(self._whole(read), followed=False))
        if read.view is None:
            empty = self._inputs.all_rows(read.name).filter(F.lit(False))
            return _Rows(
                mark(empty.withColumn(TRACE, F.lit(None).cast(entry.frame.schema[TRACE].dataType)), followed=True)
            )
        if read.key == entry.key:
            rows = _Rows(entry.frame)
        else:
            rows = self._run(read.view.flow, [self._enter(flow, each, entry) for each in read.inputs], streaming=True)
        branch = Branch(next(self._numbers), flow.name, None if entry.output else entry.key, read.key, rows.so_far)
        entered = any(each.key == entry.key for each in read.walk())
        is_last_step = flow.keeps_values and read in self._node.reads[flow]
        kept = self._judged(read, read.view, rows.frame, branch, entered, is_last_step)
        return _Rows(mark(kept, followed=True), rows.so_far)

    def _whole(self, read: Read) -> DataFrame:
        if read.view is None:
            return self._inputs.all_rows(read.name)
        return self._whole_view(read, read.view).drop(TRACE)

    def _whole_view(self, read: Read, view: View) -> DataFrame:
        """Its rows, with the trace of its own first input if that has come through."""
        if read.name not in self._whole_views:
            rows = self._run(view.flow, self._first_followed(read.inputs), streaming=False)
            source_key = read.inputs[0].key if read.inputs else None
            branch = Branch(next(self._numbers), read.name, source_key, read.key, rows.so_far, is_static=True)
            self._whole_views[read.name] = self._judged(read, view, rows.frame, branch, True)
        return self._whole_views[read.name]

    def _first_followed(self, reads: Sequence[Read]) -> list[_Rows]:
        frames = [*map(self._followed, reads[:1]), *map(self._whole, reads[1:])]
        marked = []
        for position, (read, frame) in enumerate(zip(reads, frames, strict=True)):
            number = None if read.view else self._node.inputs.index(read.name)
            marked.append(_Rows(mark(frame, position == 0, number)))
            if number is not None:
                self._columns.setdefault(number, frame.schema)
        return marked

    def _followed(self, read: Read) -> DataFrame:
        if read.view:
            return traced_anew(self._whole_view(read, read.view))
        return self._inputs.fixed(read.name, self._inputs.followed(read.name))

    def _judged(
        self, read: Read, view: View, frame: DataFrame, branch: Branch, has_rows: bool, is_last_step: bool = False
    ) -> DataFrame:
        """The rows that the view's rules keep. After the `is_last_step`, their values reach the table as they are."""
        contract, rules = view.contract, self._node.view_rules[view]
        if isinstance(contract, FileTypes):
            spec = contract
            contract = file_types.contract(spec, self._inputs.file_types[read.inputs[0].name], rules[0].name)
            frame = file_types.with_rescued(frame, spec, contract, self._inputs.resolver)
            rules = (*contract.rules, *[rule for rule in rules if is_about_local_times(rule)])
        elif contract:
            contract = contract.with_32_bits(self._inputs.float_columns)
        if not rules and not contract:
            return frame
        part = prepare(frame, branch, contract, self._inputs.resolver)
        kept = part.frame
        if has_rows and rules:
            is_delete = self._is_delete(part.frame) if is_last_step else None
            judged = apply_rules([part], rules, self._inputs, is_delete=is_delete)
            if self._update:
                stage = stage_validated(self._update, self._inputs.engine, judged, (), [TRACE, part.branch.row_id])
                self.views.append(stage)
                kept = stage.read(self._inputs.engine, stage.kept)
        return kept.select(*map(identifier, visible(kept.columns)), *([TRACE] if TRACE in kept.columns else []))

    def _is_delete(self, rows: DataFrame) -> Column | None:
        """Which of a view's rows a keyed table takes for deletes. None if that depends on a column that it converts."""
        table = self._node.table
        if not isinstance(table.kind, Keyed) or not table.kind.versions.conditions:
            return None
        declared = {column.name.lower(): column.kind for column in table.contract.columns} if table.contract else {}
        converted = [
            each.name for each in rows.schema if declared.get(each.name.lower(), each.dataType) != each.dataType
        ]
        deletes = table.kind.versions.conditions
        try:
            conditions.require_valid(rows.drop(*converted), deletes)
        except DefinitionError:
            return None
        return sail.expression(rows, " OR ".join(f"({each.condition}\n)" for each in deletes))

    def _run(self, flow: Flow, inputs: Sequence[_Rows], streaming: bool) -> _Rows:
        frames = [rows.frame for rows in inputs]
        self.given_inputs[flow] = frames
        spark = self._inputs.engine.spark
        try:
            with refusing_actions(type(frames[0])) if streaming else noting_actions(frames, self._actions):
                derived = flow.query.run(spark, frames, self._inputs.resolver)
        except ActionOnNewRows as action:
            raise batch_dependent(self._node.table, f"calls {action} on the new rows") from None
        found = effects_of(derived.frame)
        if found.names_input_file:
            raise DefinitionError(
                "input_file_name() would name one of the lake's own files. Use bronze's column source_file_path, "
                "or _metadata.file_path beside read_files."
            )
        if streaming and found.batch_dependent:
            raise batch_dependent(self._node.table, found.batch_dependent)
        self.volatile |= found.volatile
        self.probes += derived.probes
        if streaming and found.inner_joins:
            self._unmatched += derived.unmatched if len(derived.unmatched) >= found.inner_joins else [None]
        for rows in inputs:
            found |= rows.so_far
        return _Rows(derived.frame, found)
