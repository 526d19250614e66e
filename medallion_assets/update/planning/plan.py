"""The plan for one update of a table that is made by flows, and the progress that it leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.catalog.constraints import stored_checks
from medallion_assets.catalog.layout.state_fields import (
    Definition,
    Progress,
    Retraction,
    State,
    StoredKind,
    Stream,
    TakenOut,
)
from medallion_assets.catalog.state import own_state, state_of
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node, Read
from medallion_assets.model.outcome import Operation
from medallion_assets.model.run import RefreshRequest
from medallion_assets.model.tables import Flow
from medallion_assets.update.planning.code_versions import code_digest, with_code_versions
from medallion_assets.update.planning.gates import passed_inputs
from medallion_assets.update.planning.upstream import Upstream
from medallion_resources.delta.increments import Cursor, Increment, changed
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import STORAGE_ERRORS


@dataclass(frozen=True)
class Plan:
    """The work that a table has to do, decided from the lake's logs alone."""

    node: Node
    request: RefreshRequest
    operation: Operation
    stored: TableVersion | None
    state: State
    # Its inputs as they are now, or as its gates have passed them, and the names of those that do not exist yet.
    inputs: Mapping[str, TableVersion]
    waiting: Sequence[str]
    upstream: Upstream
    # The amendments that it has yet to take up.
    retractions: Sequence[Retraction]
    # The gate that has to run before the table can read its inputs.
    waits_for_gate: str | None = None
    # For each input that is read at an earlier version than its latest: the gate that has read no further.
    limited_by: Mapping[str, str] = field(default_factory=dict)
    # Whether its stored rows are to be replaced.
    from_scratch: bool = False
    # The new rows of each stream, and the flows that run on whole inputs.
    increments: Mapping[tuple[Flow, Read], Increment] = field(default_factory=dict)
    static_flows: Sequence[Flow] = ()
    # Whether something has changed, and whether its rows could change although nothing that we can see has.
    due: bool = False
    volatile: bool = False
    # For a table of snapshots, what `Progress.doubts` would be now.
    completeness_digest: str = ""
    # The version of its Python code, as a part of a definition.
    code: Definition = field(default_factory=dict)

    @classmethod
    def of(cls, lake: Lake, node: Node, stored: TableVersion | None, request: RefreshRequest) -> "Plan":
        """A plan with nothing to read yet."""
        opened = {name: lake.open(name) for name in node.inputs}
        inputs = {name: snapshot for name, snapshot in opened.items() if snapshot}
        waiting = [name for name in opened if name not in inputs]
        operation = request.operation_on(node.table.kind)
        state, code = with_code_versions(lake, node, own_state(node, stored))
        waits_for_gate = None
        limited_by: dict[str, str] = {}
        for gate in () if waiting else node.gates:
            passed = passed_inputs(lake, node, gate, inputs, state)
            if passed is None:
                waits_for_gate = gate.name
                break
            limited_by |= {name: gate.name for name in inputs if passed[name] is not inputs[name]}
            inputs = passed
        upstream = Upstream.of(lake, node, inputs)
        retractions = upstream.unseen_by(lake, node, state)
        plan = cls(node, request, operation, stored, state, inputs, waiting, upstream, retractions)
        return replace(plan, waits_for_gate=waits_for_gate, limited_by=limited_by, code=code)

    @property
    def has_to_wait(self) -> bool:
        """Whether another table has to be updated before this one can read anything."""
        return bool(self.waiting or self.behind or self.waits_for_gate)

    @property
    def behind(self) -> list[str]:
        """The inputs that an amendment has yet to reach, although it has reached another."""
        return sorted({name for each in self.retractions for name in self.upstream.lacking(each)})

    @property
    def kept(self) -> Progress:
        """The stored progress that still holds: none of it when the table starts from scratch."""
        return Progress() if self.from_scratch else self.state.progress

    @property
    def kept_rows(self) -> TableVersion | None:
        """The stored table, if its rows stay."""
        return None if self.from_scratch else self.stored

    @property
    def redefined(self) -> bool:
        return not self.state.progress.definition or bool(self.edited_since(self.state.progress.definition))

    @property
    def definition(self) -> Definition:
        """The table's own, with the engine's part in it. Stored rows stay right on another engine that takes them."""
        engine = self.request.engine
        parts = {"Spark settings": Fingerprint.of(repr(sorted(engine.result_settings.items()))).digest}
        if not self.node.table.kind.is_incremental:
            parts["engine"] = "sail" if engine.is_sail else "spark"
        return self.node.definition | self.code | parts

    def edited_since(self, earlier: Definition) -> list[str]:
        """The parts in which an earlier definition differs. One that it does not record is not known to."""
        today = self.definition
        return [part for part in earlier if today.get(part) != earlier[part]]

    @property
    def loses_rows(self) -> bool:
        return any(each.removed for each in self.retractions)

    @property
    def rows_read(self) -> int:
        names = {read.name for flow in self.static_flows for read in self.node.all_reads(flow) if not read.view}
        return sum(self.inputs[name].rows for name in names) + sum(each.rows for each in self.increments.values())

    def input_changed(self, name: str) -> bool:
        return changed(self.inputs[name], self.state.progress.inputs.get(name))

    def next_state(self, update: int, rows_written: int) -> State:
        node, kept, stored = self.node, self.kept, self.state
        states = {name: state_of(snapshot) for name, snapshot in self.inputs.items()}
        cursors = {name: Cursor.at(self.inputs[name], states[name].loads.last_batch or None) for name in states}
        streams = {
            stream_key(flow, read): Stream(cursors[read.name], states[read.name].epoch)
            for flow, read in self.increments
        }
        timed_reads = node.streams() or [read for read in node.all_reads() if not read.view]
        inputs_newest = {read.name: self._newest(read.name) for read in timed_reads}
        progress = replace(
            kept.also_validated_by(self.definition) if self.rows_read else kept,
            definition=self.definition,
            upstream_assets=self.request.upstream_assets,
            inputs=cursors,
            upstream=self.upstream.tables,
            inputs_newest=inputs_newest,
            streams=kept.streams | streams,
            backfilled=sorted({*kept.backfilled, *(flow.name for flow in node.reads if flow.once)}),
        )
        newest = stored.newest
        if inputs_newest != stored.progress.inputs_newest and (rows_written or self.from_scratch or self.retractions):
            newest = max(filter(None, inputs_newest.values()), default=None)
        return State(
            kind=StoredKind.of(node.table.kind),
            epoch=update if self.from_scratch else stored.epoch,
            retractions=[*stored.retractions, *self.retractions],
            taken_out=TakenOut() if self.from_scratch else stored.taken_out,
            newest=newest,
            results=[] if self.from_scratch or self.loses_rows else stored.results,
            progress=progress,
        )

    def _newest(self, name: str) -> int | None:
        """When an input's newest data arrived. For a table that no pipeline keeps, its files have to tell."""
        snapshot = self.inputs[name]
        if state_of(snapshot).kind:
            return state_of(snapshot).newest
        if self.input_changed(name):
            return max((file.modified * 1000 for file in snapshot.files), default=None)
        return self.state.progress.inputs_newest.get(name)


def stream_key(flow: Flow, read: Read) -> str:
    """What a stream's progress is stored under."""
    return f"{flow.name}\n{read.key}"


def streamed_by(state: State) -> set[str]:
    """The tables that a stored table has taken streams from."""
    return {key.rpartition("\n")[2].rpartition("#")[0] for key in state.progress.streams}


def failure_signature(lake: Lake, node: Node, upstream_assets: str = "") -> str:
    """A digest that changes when the table's definition, source files, constraints or inputs do."""
    try:
        inputs = [lake.open(name) for name in node.inputs]
        versions = repr([each and (each.id, each.version) for each in inputs])
        stored = lake.open(node.name)
        required = [column.name for column in stored.schema if not column.nullable] if stored else []
        versions += repr([sorted(stored_checks(stored).items()), required])
    except STORAGE_ERRORS as error:  # An update is going to report it.
        versions = type(error).__name__
    code = [code_digest(node)] if node.code else []
    return Fingerprint.of(node.fingerprint, upstream_assets, versions, *code).digest
