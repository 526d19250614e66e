"""From inputs, through views, to a flow's rows: converted, and ready to be judged.

A flow is evaluated once for each place where rows enter it, with its other streams empty. That is sound because an
incremental query treats each new row on its own, and it keeps one kind of source row in each branch.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from medallion_assets.lineage.branches import OUTPUT, Branch, Part, prepare
from medallion_assets.lineage.plans import PlanEffects, effects_of, mark
from medallion_assets.lineage.trace import TRACE, traced
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.graph import Node, Read, batch_dependent
from medallion_assets.model.tables import FileTypes, Flow, Probe, View
from medallion_assets.refresh import file_types
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Rule
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.increments import Increment

NO_ROWS = Increment([], 0)


class Surroundings(Protocol):
    """What differs between an update, which has data, and `medallion check`, which has only columns."""

    @property
    def spark(self) -> SparkSession: ...

    def whole(self, name: str) -> DataFrame: ...

    def followed(self, name: str, increment: Increment | None = None) -> DataFrame:
        """Some rows or all, traced."""

    @property
    def resolver(self) -> Resolver: ...

    def file_types(self, spec: FileTypes, bronze: str) -> dict[str, Any]:
        """The type of each column of the files, as JSON."""

    def judge_view(self, part: Part, rules: Sequence[Rule]) -> DataFrame:
        """The rows that the view keeps."""


@dataclass(frozen=True)
class Entry:
    """Traced rows that stand for the read with this `key` or, as `output`, for what its query returned."""

    key: str
    frame: DataFrame
    output: bool = False


@dataclass(frozen=True)
class _Rows:
    frame: DataFrame
    so_far: PlanEffects = field(default_factory=PlanEffects)


class Evaluation:
    def __init__(self, node: Node, surroundings: Surroundings) -> None:
        self._node = node
        self._around = surroundings
        self._numbers = itertools.count()
        self._whole_views: dict[str, DataFrame] = {}
        self.probes: list[Probe] = []
        self.volatile = False
        self.unprobed_join = False

    def of_whole_inputs(self, flow: Flow) -> Part:
        reads = self._node.reads[flow]
        rows = self._run(flow, self._first_followed(reads), streaming=False)
        return self._table_part(flow, rows, reads[0].key if reads else None)

    def of_entry(self, flow: Flow, entry: Entry) -> Part:
        if entry.key == OUTPUT:
            return self._table_part(flow, _Rows(entry.frame), None)
        inputs = [self._enter(flow, read, entry) for read in self._node.reads[flow]]
        rows = self._run(flow, inputs, streaming=not flow.once)
        return self._table_part(flow, rows, None if entry.output else entry.key)

    def of_nothing(self, flow: Flow) -> Part:
        """No rows, in the columns that the flow gives."""
        streams, probes = self._node.streams(flow), len(self.probes)
        if streams:
            part = self.of_entry(flow, Entry(streams[0].key, self._around.followed(streams[0].name, NO_ROWS)))
        else:
            part = self.of_whole_inputs(flow)
        del self.probes[probes:]
        return replace(part, frame=part.frame.filter(F.lit(False)))

    def _table_part(self, flow: Flow, rows: _Rows, source_key: str | None) -> Part:
        table = self._node.table
        branch = Branch(next(self._numbers), flow.name, source_key, OUTPUT, rows.so_far)
        return prepare(rows.frame, branch, table.contract, self._around.resolver, keep_others=bool(table.versions))

    def _enter(self, flow: Flow, read: Read, entry: Entry) -> _Rows:
        if read.key == entry.key and not entry.output:
            return _Rows(mark(entry.frame, followed=True))
        if not read.stream and read.key != entry.key:
            return _Rows(mark(self._whole(read), followed=False))
        if read.view is None:
            empty = self._around.whole(read.name).filter(F.lit(False))
            return _Rows(
                mark(empty.withColumn(TRACE, F.lit(None).cast(entry.frame.schema[TRACE].dataType)), followed=True)
            )
        if read.key == entry.key:
            rows = _Rows(entry.frame)
        else:
            rows = self._run(read.view.flow, [self._enter(flow, each, entry) for each in read.inputs], streaming=True)
        branch = Branch(next(self._numbers), flow.name, None if entry.output else entry.key, read.key, rows.so_far)
        entered = any(each.key == entry.key for each in read.walk())
        return _Rows(mark(self._judged(read, read.view, rows.frame, branch, entered), followed=True), rows.so_far)

    def _whole(self, read: Read) -> DataFrame:
        if read.view is None:
            return self._around.whole(read.name)
        if read.name not in self._whole_views:
            rows = self._run(read.view.flow, self._first_followed(read.inputs), streaming=False)
            source_key = read.inputs[0].key if read.inputs else None
            branch = Branch(next(self._numbers), read.name, source_key, read.key, rows.so_far, whole=True)
            self._whole_views[read.name] = self._judged(read, read.view, rows.frame, branch, True).drop(TRACE)
        return self._whole_views[read.name]

    def _first_followed(self, reads: Sequence[Read]) -> list[_Rows]:
        first = [traced(self._whole(read)) if read.view else self._around.followed(read.name) for read in reads[:1]]
        frames = [*first, *map(self._whole, reads[1:])]
        return [_Rows(mark(frame, followed=n == 0)) for n, frame in enumerate(frames)]

    def _judged(self, read: Read, view: View, frame: DataFrame, branch: Branch, has_rows: bool) -> DataFrame:
        contract, rules = view.contract, self._node.view_rules[view]
        if isinstance(contract, FileTypes):
            contract = file_types.contract(contract, self._around.file_types(contract, read.inputs[0].name), rules[0])
            rules = contract.rules
        if not rules and not contract:
            return frame
        part = prepare(frame, branch, contract, self._around.resolver)
        kept = self._around.judge_view(part, rules) if has_rows and rules else part.frame
        return kept.select(*map(identifier, visible(kept.columns)), *([TRACE] if TRACE in kept.columns else []))

    def _run(self, flow: Flow, inputs: Sequence[_Rows], streaming: bool) -> _Rows:
        frames = [rows.frame for rows in inputs]
        derived = flow.query.run(self._around.spark, frames, self._around.resolver)
        found = effects_of(derived.frame)
        if streaming and found.batch_dependent:
            raise batch_dependent(self._node.table, found.batch_dependent)
        self.volatile |= found.volatile
        self.probes += [probe for probe in derived.probes if streaming or probe.check != UNMATCHED]
        self.unprobed_join |= streaming and found.inner_joins and all(p.check != UNMATCHED for p in derived.probes)
        for rows in inputs:
            found |= rows.so_far
        return _Rows(derived.frame, found)
