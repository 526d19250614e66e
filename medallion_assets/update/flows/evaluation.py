"""Running a table's flows on their inputs, through any views, to get rows that are ready to be validated.

A flow is evaluated once for each place where rows enter it, with its other streams empty. For a union of two streams,
that is once with the new rows of the first and once with those of the second. This is sound because an incremental
query treats each new row on its own. It keeps one kind of source row in each branch, as the result of one evaluation is
called.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.analysis.actions import ActionOnNewRows, noting_actions, refusing_actions
from medallion_assets.analysis.branches import OUTPUT, Branch, Part, prepare
from medallion_assets.analysis.clock_columns import clock_use, with_stamps_marked
from medallion_assets.analysis.groups import Grouping, groupings_of, key_text
from medallion_assets.analysis.plan_effects import PlanEffects, effects_of, is_row_wise
from medallion_assets.analysis.plan_tree import mark
from medallion_assets.analysis.trace import TRACE, traced_anew
from medallion_assets.model.graph import batch_dependent
from medallion_assets.model.kinds import Keyed, Recomputed
from medallion_assets.model.node import Node, Read
from medallion_assets.model.tables import Derived, FileTypes, Flow, Probe, SnapshotQuery, View
from medallion_assets.update.flows.stamps import OTHER_USE_OF_CLOCK, with_stored_stamps
from medallion_assets.update.flows.stored_names import stored_names
from medallion_assets.update.inputs import file_types
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.validation.row_rules import apply_rules
from medallion_assets.update.validation.staging import stage_validated
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_quality import sail
from medallion_quality.changes.snapshot_versions import (
    NoNewSnapshot,
)
from medallion_quality.contracts.column_patterns import with_matching_columns
from medallion_quality.contracts.local_time_rules import is_about_local_times
from medallion_quality.contracts.lossless import lossless_columns
from medallion_quality.errors import DefinitionError
from medallion_quality.rules import conditions
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.update import Update
from medallion_resources.sources.spark_rules import RECORD_TEXT


@dataclass(frozen=True)
class Entry:
    """Rows that enter a flow, such as the new rows of a stream or rows that are replayed from quarantine.

    They stand for the input of the read with this `key`. With `output`, they stand instead for what a query returned:
    that of the view that is read there, or the flow's own if the key is `OUTPUT`. `rows` is how many there are.
    """

    flow: Flow
    key: str
    frame: DataFrame
    output: bool = False
    rows: int = 0


@dataclass(frozen=True)
class Passage:
    """One evaluation of a flow: the `entry` that it was given, and the `branch` that came out.

    There is no entry if the flow read only static inputs. `unmatched` has, for each inner join on the way, the traced
    rows that the join drops. It is None if those are not known for every join.
    """

    entry: Entry | None
    branch: Branch
    unmatched: Sequence[DataFrame] | None = None


@dataclass(frozen=True)
class Transformed:
    """What a table's flows have made of their inputs."""

    # The rows at the end of each branch, converted by the contract but not yet validated.
    parts: Sequence[Part]
    # The rows that views with rules have validated on the way.
    views: Sequence[StagedRows]
    passages: Sequence[Passage]
    # Side queries for what the queries' own checks look for, such as values that try_cast turned into NULL.
    probes: Sequence[Probe]
    # Whether a query read the clock, or anything else that is not one of its inputs.
    volatile: bool
    # What the queries called each column that is stored under another name.
    given_names: dict[str, str]
    # For each input of a recomputed table, the keys by which its rows follow a change of that input. The rows in
    # `parts` have each key as a hidden column.
    groupings: dict[str, Grouping]
    # The inputs that each flow's query was given, also those of the views.
    given_inputs: dict[Flow, Sequence[DataFrame]]
    # Whether a flow that runs once may have given a row values of other rows.
    has_mixed_rows: bool
    notes: Sequence[str] = ()
    # If a function gives the table's snapshots: the version of the last one.
    last_snapshot: str | None = None
    # The actions, such as `count`, that the user's functions ran on the rows of their inputs.
    actions: Sequence[str] = ()


def evaluate(
    node: Node, inputs: Inputs, update: Update | None, entries: Sequence[Entry], static_flows: Collection[Flow] = ()
) -> Transformed:
    """Run every flow, also those with no rows, so that the table's columns do not depend on which have any.

    `static_flows` read their inputs in full, and the other flows get the rows of their `entries`. A view's rows are
    staged in `update`, so that they are validated only once. With no update, a view's rules are analysed but not run.
    """
    evaluation, parts = _Evaluation(node, inputs, update), []
    for flow in node.reads:
        flow_entries = [entry for entry in entries if entry.flow is flow]
        if flow in static_flows:
            parts.append(evaluation.of_static_inputs(flow))
            evaluation.passages.append(Passage(None, parts[-1].branch))
        elif flow_entries:
            parts += map(evaluation.in_order_of_arrival, flow_entries)
        else:
            parts.append(evaluation.of_nothing(flow))
    return Transformed(
        parts,
        evaluation.views,
        evaluation.passages,
        evaluation.probes,
        evaluation.volatile,
        evaluation.given_names,
        evaluation.groupings,
        evaluation.given_inputs,
        evaluation.has_mixed_rows,
        list(dict.fromkeys(evaluation.notes)),
        evaluation.last_snapshot,
        list(evaluation.actions.values()),
    )


def transform_no_rows(node: Node, inputs: Inputs) -> Transformed:
    """Build every flow of the table as a refresh would, with no rows in its streams."""
    entries = [
        Entry(flow, read.key, inputs.no_followed_rows(read)) for flow in node.reads for read in node.streams(flow)
    ]
    static_flows = node.reads if isinstance(node.table.kind, Recomputed) else ()
    return evaluate(node, inputs, None, entries, static_flows)


def output_columns(node: Node, inputs: Inputs, flow: Flow, key: str) -> StructType:
    """Return the columns that the query of the view with this `key` gives, or the flow's own if the key is `OUTPUT`.

    A flow has none if quarantine only ever stores its source rows.
    """
    evaluation = _Evaluation(node, inputs, None)
    part = evaluation.of_nothing(flow)
    if key != OUTPUT:
        columns = evaluation.view_outputs[key].schema
        return StructType([columns[name] for name in visible(columns.names)])
    return part.frame.select(f"{part.branch.output}.*").schema if part.branch.may_hold_output else StructType()


@dataclass(frozen=True)
class _Rows:
    """Rows on their way through a flow, and what the queries so far have done to them."""

    frame: DataFrame
    effects: PlanEffects = field(default_factory=PlanEffects)


class _Evaluation:
    """Follows the reads of a table's flows down to the inputs, and runs each view and query on the way back up.

    Its public attributes, but for `view_outputs`, gather the fields of `Transformed`.
    """

    def __init__(self, node: Node, inputs: Inputs, update: Update | None) -> None:
        self._node, self._inputs, self._update = node, inputs, update
        self._branch_numbers = itertools.count()
        self._static_views: dict[str, DataFrame] = {}
        self.views: list[StagedRows] = []
        self.probes: list[Probe] = []
        self.volatile = False
        self.has_mixed_rows = False
        self.notes: list[str] = []
        self.last_snapshot = inputs.last_snapshot
        self.given_names: dict[str, str] = {}
        self.groupings: dict[str, Grouping] = {}
        self.given_inputs: dict[Flow, Sequence[DataFrame]] = {}
        self.passages: list[Passage] = []
        # By the key of each view's read: the rows that its query gives.
        self.view_outputs: dict[str, DataFrame] = {}
        # By their numbers among the table's inputs: the columns of each static input, and any action run on its rows.
        self._input_columns: dict[int, StructType] = {}
        self.actions: dict[int | None, str] = {}
        # For each inner join of the current entry, the rows that it drops. None stands for rows that are not known.
        self._unmatched: list[DataFrame | None] = []

    def in_order_of_arrival(self, entry: Entry) -> Part:
        """Evaluate an entry and note its passage. If the order of arrival matters, the result does not lose it."""
        views_before, probes_before = len(self.views), len(self.probes)
        self._unmatched = []
        part = self.of_entry(entry)
        if not part.branch.traced and self._inputs.ordered:
            # The trace is lost, so only the order of the input can tell which row came first. Evaluate again with
            # sorted rows, and forget the first attempt, except for its static views, which are not run a second time.
            static_views = [stage for stage in self.views[views_before:] if stage.validated.branches[0].is_static]
            self.views[views_before:] = static_views
            del self.probes[probes_before:]
            part = self.of_entry(replace(entry, frame=entry.frame.orderBy(f"{TRACE}.landed", f"{TRACE}.position")))
        known = [rows for rows in self._unmatched if rows is not None]
        self.passages.append(Passage(entry, part.branch, known if len(known) == len(self._unmatched) else None))
        return part

    def of_static_inputs(self, flow: Flow) -> Part:
        """Evaluate a flow on all rows of its inputs."""
        reads = self._node.reads[flow]
        rows = self._run_query(flow, self._static_inputs(reads), streaming=False)
        stamps = self._stamps(rows.frame)
        if isinstance(self._node.table.kind, Recomputed):
            rows = replace(rows, frame=self._with_keys(rows.frame))
        part = self._table_part(flow, rows, reads[0].key if reads else None)
        if stamps and self._inputs.stored and not self._inputs.is_full_refresh:
            stamps += [stored for stored, given in self.given_names.items() if given in stamps]
            stored_rows = self._inputs.stored.read(self._inputs.engine)
            part = replace(part, frame=with_stored_stamps(part.frame, stored_rows, stamps))
        return part

    def _stamps(self, frame: DataFrame) -> list[str]:
        """The columns whose stored values stay when a streaming table is recomputed. Note other uses of the clock."""
        kind = self._node.table.kind
        if not (self.volatile and kind.stands_for_stream):
            return []
        use = clock_use(frame)
        if use.has_other_uses or isinstance(kind, Keyed):
            self.notes.append(OTHER_USE_OF_CLOCK)
        return [] if isinstance(kind, Keyed) else list(use.stamps)

    def _with_keys(self, frame: DataFrame) -> DataFrame:
        """Note a recomputed table's grouping keys, and return its rows with each key as a hidden column.

        A hidden column has the key as the query returned it. So a column that the contract leaves out, rounds or may
        store as NULL cannot be a key: the table's files would have values that the table does not publish.
        """
        names, contract = self._node.inputs, self._node.table.contract
        stored: Collection[str] = frame.columns
        if contract:
            contract = with_matching_columns(contract, visible(frame.columns))
            stored = lossless_columns(contract, frame.schema, self._inputs.resolver)
        self.groupings = groupings_of(
            frame, [(n, names[n], columns) for n, columns in self._input_columns.items()], stored
        )
        for number in (number for number in self._input_columns if number in self.actions):
            because = f"its function calls {self.actions[number]} on the rows of {names[number]}"
            self.groupings[names[number]] = Grouping(full_refresh_because=because)
        keys = {key.hidden_column: key for grouping in self.groupings.values() for key in grouping.keys}
        if not keys or _has_repeated_column(frame):  # `prepare` reports a repeated name.
            return frame
        return frame.withColumns({name: key_text(frame.schema[key.column]) for name, key in keys.items()})

    def of_entry(self, entry: Entry) -> Part:
        """Evaluate a flow with the entry's rows in their place, and no rows in its other streams."""
        flow = entry.flow
        if entry.key == OUTPUT:
            return self._table_part(flow, _Rows(entry.frame), None)
        inputs = [self._rows_of_read(flow, read, entry) for read in self._node.reads[flow]]
        rows = self._run_query(flow, inputs, streaming=not flow.once)
        return self._table_part(flow, rows, None if entry.output else entry.key)

    def of_nothing(self, flow: Flow) -> Part:
        """Evaluate a flow only for its columns, and return no rows."""
        streams, probes_before = self._node.streams(flow), len(self.probes)
        if streams:
            part = self.of_entry(Entry(flow, streams[0].key, self._inputs.no_followed_rows(streams[0])))
        else:
            part = self.of_static_inputs(flow)
        del self.probes[probes_before:]
        return replace(part, frame=part.frame.filter(F.lit(False)))

    def _table_part(self, flow: Flow, rows: _Rows, source_key: str | None) -> Part:
        """Return the result of a flow's query under the table's column names, converted by the table's contract."""
        table, frame = self._node.table, rows.frame
        if renamed := stored_names(table, frame.columns, self._inputs.stored):
            frame = frame.withColumnsRenamed(renamed)
            self.given_names |= {stored: given for given, stored in renamed.items()}
        branch = Branch(next(self._branch_numbers), flow.name, source_key, OUTPUT, rows.effects)
        contract = table.contract.with_32_bit_floats(self._inputs.float_columns) if table.contract else None
        part = prepare(frame, branch, contract, self._inputs.resolver, keep_others=isinstance(table.kind, Keyed))
        return replace(part, versions=flow.versions)

    def _rows_of_read(self, flow: Flow, read: Read, entry: Entry) -> _Rows:
        """Return the rows that one read gives while this entry is evaluated."""
        is_entry_point = read.key == entry.key
        if is_entry_point and not entry.output:
            return _Rows(mark(self._inputs.fixed(read.name, entry.frame), followed=True))
        if not read.stream and not is_entry_point:
            return _Rows(mark(self._static_input(read), followed=False))
        if read.view is None:
            # Another stream. It is empty, but needs a trace of the entry's type, so that the two can be unioned.
            empty = self._inputs.no_rows(read)
            no_trace = F.lit(None).cast(entry.frame.schema[TRACE].dataType)
            return _Rows(mark(empty.withColumn(TRACE, no_trace), followed=True))

        if is_entry_point:
            rows = _Rows(entry.frame)
        else:
            rows = self._run_query(
                read.view.flow, [self._rows_of_read(flow, each, entry) for each in read.inputs], streaming=True
            )
        branch = Branch(
            next(self._branch_numbers), flow.name, None if entry.output else entry.key, read.key, rows.effects
        )
        has_rows = any(each.key == entry.key for each in read.walk())
        is_last_step = flow.keeps_values and read in self._node.reads[flow]
        kept = self._validated_view(read, read.view, rows.frame, branch, has_rows, is_last_step)
        return _Rows(mark(kept, followed=True), rows.effects)

    def _static_input(self, read: Read) -> DataFrame:
        """Return all rows of a table or a view, with no trace."""
        if read.view is None:
            return self._inputs.all_rows(read.name)
        return self._static_view(read, read.view).drop(TRACE)

    def _static_view(self, read: Read, view: View) -> DataFrame:
        """Return a view's valid rows, computed only once, with its first input's trace if that came through."""
        if read.name not in self._static_views:
            rows = self._run_query(view.flow, self._static_inputs(read.inputs), streaming=False)
            source_key = read.inputs[0].key if read.inputs else None
            branch = Branch(next(self._branch_numbers), read.name, source_key, read.key, rows.effects, is_static=True)
            valid = self._validated_view(read, view, rows.frame, branch, has_rows=True)
            self._static_views[read.name] = with_stamps_marked(valid, self._stamps(rows.frame))
        return self._static_views[read.name]

    def _static_inputs(self, reads: Sequence[Read]) -> list[_Rows]:
        """Return all rows of each read, marked for the plan. Only the first read is traced and followed."""
        frames = [*map(self._traced_input, reads[:1]), *map(self._static_input, reads[1:])]
        marked = []
        for position, (read, frame) in enumerate(zip(reads, frames, strict=True)):
            number = None if read.view else self._node.inputs.index(read.name)
            marked.append(_Rows(mark(frame, position == 0, number)))
            if number is not None:
                self._input_columns.setdefault(number, frame.schema)
        return marked

    def _traced_input(self, read: Read) -> DataFrame:
        """Return all rows of a table or a view, with a trace."""
        if read.view:
            return traced_anew(self._static_view(read, read.view))
        return self._inputs.fixed(read.name, self._inputs.followed(read.name))

    def _validated_view(
        self, read: Read, view: View, frame: DataFrame, branch: Branch, has_rows: bool, is_last_step: bool = False
    ) -> DataFrame:
        """Convert and validate the result of a view's query, and return the rows that its rules keep.

        Unless the view `has_rows` in this evaluation, it is only converted. It `is_last_step` if the flow passes its
        values to the table as they are, so that the table's condition for a delete can be tested here.
        """
        self.view_outputs[read.key] = frame
        contract, rules = view.contract, self._node.view_rules[view]
        if isinstance(contract, FileTypes):
            spec, bronze = contract, read.inputs[0].name
            types, from_folders = self._inputs.file_types[bronze], self._inputs.folder_columns[bronze]
            contract = file_types.contract(spec, types, from_folders, rules[0].name)
            frame = file_types.with_left_out(frame, spec, contract, self._inputs.resolver)
            rules = (*contract.rules, *[rule for rule in rules if is_about_local_times(rule)])
        elif contract:
            contract = contract.with_32_bit_floats(self._inputs.float_columns)
        if not rules and not contract:
            return frame
        part = prepare(frame, branch, contract, self._inputs.resolver)
        if contract and isinstance(view.contract, FileTypes):
            rescued = file_types.with_rescued(part.frame, view.contract, contract, self._inputs.resolver)
            part = replace(part, frame=file_types.with_corrupt_records(rescued, view.contract, contract))
        kept = part.frame
        if has_rows and rules:
            is_delete = self._is_delete(part.frame, branch.flow) if is_last_step else None
            validated = apply_rules([part], rules, self._inputs, is_delete=is_delete)
            if self._update:
                stage = stage_validated(self._update, self._inputs.engine, validated, (), [TRACE, part.branch.row_id])
                self.views.append(stage)
                kept = stage.read(self._inputs.engine, stage.kept)
        if isinstance(view.contract, FileTypes) and view.contract.corrupt_in:
            kept = kept.drop(RECORD_TEXT)
        return kept.select(*map(identifier, visible(kept.columns)), *([TRACE] if TRACE in kept.columns else []))

    def _is_delete(self, rows: DataFrame, flow_name: str) -> Column | None:
        """Return the condition by which a keyed table takes a view's row for a delete.

        Return None if the table has no deletes, or if the condition uses a column that the table has yet to convert.
        """
        table = self._node.table
        versions = next(flow.versions for flow in table.flows if flow.name == flow_name) or self._node.versions
        if not versions or not versions.conditions:
            return None
        declared = {column.name.lower(): column.kind for column in table.contract.columns} if table.contract else {}
        converted = [
            each.name for each in rows.schema if declared.get(each.name.lower(), each.dataType) != each.dataType
        ]
        deletes = versions.conditions
        try:
            conditions.require_valid(rows.drop(*converted), deletes)
        except DefinitionError:
            return None
        return sail.expression(rows, " OR ".join(f"({each.condition}\n)" for each in deletes))

    def _run_query(self, flow: Flow, inputs: Sequence[_Rows], streaming: bool) -> _Rows:
        """Run the query of a flow or a view. If it is `streaming`, raise `DefinitionError` unless it is incremental."""
        frames = [rows.frame for rows in inputs]
        self.given_inputs[flow] = frames
        spark = self._inputs.engine.spark
        query = flow.query.after(self._inputs.last_snapshot) if isinstance(flow.query, SnapshotQuery) else flow.query
        try:
            with refusing_actions(type(frames[0]), self.actions) if streaming else noting_actions(frames, self.actions):
                derived = query.run(spark, frames, self._inputs.resolver)
        except ActionOnNewRows as action:
            raise batch_dependent(self._node.table, f"calls {action} on the new rows") from None
        except NoNewSnapshot:
            if self._inputs.snapshot_columns is None:
                raise
            derived = Derived(self._inputs.engine.read([], self._inputs.snapshot_columns))
        self.last_snapshot = derived.last_snapshot or self.last_snapshot
        found = effects_of(derived.frame)
        if found.names_input_file:
            raise DefinitionError(
                "input_file_name() would name one of the lake's own files. Use bronze's column source_file_path, "
                "or _metadata.file_path beside read_files."
            )
        if streaming and found.batch_dependent:
            raise batch_dependent(self._node.table, found.batch_dependent)
        self.volatile |= found.volatile
        if not streaming and any(each.once for each in self._node.reads):
            self.has_mixed_rows |= not is_row_wise(derived.frame)
        self.probes += derived.probes
        if streaming and found.inner_joins:
            knows_each_join = len(derived.unmatched) >= found.inner_joins
            self._unmatched += derived.unmatched if knows_each_join else [None]
        for rows in inputs:
            found |= rows.effects
        return _Rows(derived.frame, found)


def _has_repeated_column(frame: DataFrame) -> bool:
    return len({name.lower() for name in frame.columns}) < len(frame.columns)
