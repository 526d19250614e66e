"""What a silver or gold table has to do, decided from the lake's logs alone."""

from dataclasses import dataclass, field, replace

from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Node, Read
from medallion_assets.model.tables import Flow
from medallion_assets.refresh.outcome import Refused, rebuild_remedy
from medallion_assets.refresh.state import Definition, Progress, State, StoredKind, Stream, state_of
from medallion_resources.delta.increments import Cursor, Increment, changed, unread
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot


@dataclass
class Plan:
    """The work that a table has to do. `stored` is its state, and `snapshots` are its inputs as they are now."""

    node: Node
    stored: State
    upstream_assets: str
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    from_scratch: bool = False
    increments: dict[tuple[Flow, Read], Increment] = field(default_factory=dict)
    due: bool = False

    @property
    def kept(self) -> Progress:
        """The stored progress that still holds: none of it when the table starts from scratch."""
        return Progress() if self.from_scratch else self.stored.progress

    @property
    def rebuilds(self) -> bool:
        return self.from_scratch and self.node.table.incremental and self.stored.kind is not None

    @property
    def volatile(self) -> bool:
        """Whether recomputing could give other rows although nothing that we can see has changed."""
        return not self.node.table.incremental and (self.node.fingerprint.volatile or self.stored.progress.volatile)

    def reads_whole(self, flow: Flow) -> bool:
        """Whether this update runs the flow on whole inputs."""
        return not self.node.table.incremental or (flow.once and flow.name not in self.kept.backfilled)

    @property
    def rows_read(self) -> int:
        flows = [flow for flow in self.node.reads if self.reads_whole(flow)]
        names = {read.name for flow in flows for read in self.node.all_reads(flow) if not read.view}
        return sum(self.snapshots[name].rows for name in names) + sum(each.rows for each in self.increments.values())

    def next_state(self, update: int, rows_written: int) -> State:
        node, kept, stored = self.node, self.kept, self.stored
        states = {name: state_of(snapshot) for name, snapshot in self.snapshots.items()}
        cursors = {name: Cursor.at(self.snapshots[name], states[name].loads.last_batch or None) for name in states}
        streams = {
            _stream_key(flow, read): Stream(cursors[read.name], states[read.name].epoch)
            for flow, read in self.increments
        }
        inputs_newest = {read.name: self._newest(read.name) for read in _timed_reads(node)}
        progress = replace(
            kept,
            definition=node.definition,
            judged_by=with_definition(kept.judged_by, node) if self.rows_read else kept.judged_by,
            upstream_assets=self.upstream_assets,
            inputs=cursors,
            inputs_purged={name: state.purged for name, state in states.items()},
            inputs_newest=inputs_newest,
            streams=kept.streams | streams,
            backfilled=sorted({*kept.backfilled, *(flow.name for flow in node.reads if flow.once)}),
        )
        newest = stored.newest
        if inputs_newest != stored.progress.inputs_newest and (rows_written or self.from_scratch):
            newest = max(filter(None, inputs_newest.values()), default=None)
        return State(
            kind=StoredKind.of(node.table),
            epoch=update if self.from_scratch else stored.epoch,
            purged=update if _lost_a_delivery(self) else stored.purged,
            newest=newest,
            results=[] if self.from_scratch else stored.results,
            progress=progress,
        )

    def input_changed(self, name: str) -> bool:
        return changed(self.snapshots[name], self.stored.progress.inputs.get(name))

    def _newest(self, name: str) -> int | None:
        """When an input's newest data arrived. For a table that no pipeline keeps, its files have to tell."""
        snapshot = self.snapshots[name]
        if state_of(snapshot).kind:
            return state_of(snapshot).newest
        if self.input_changed(name):
            return max((file.modified * 1000 for file in snapshot.files), default=None)
        return self.stored.progress.inputs_newest.get(name)


def with_definition(judged_by: list[Definition], node: Node) -> list[Definition]:
    return judged_by if node.definition in judged_by else [*judged_by, node.definition]


def edited_parts(earlier: Definition, node: Node) -> list[str]:
    """The parts in which an earlier definition differs. One that it does not record is not known to."""
    return [part for part, digest in earlier.items() if node.definition.get(part) != digest]


def plan(lake: Lake, node: Node, stored: State, full_refresh: bool = False, upstream_assets: str = "") -> Plan:
    """`upstream_assets` changes when one of the user's own assets that the table depends on does."""
    result = Plan(node, stored, upstream_assets)
    for name in node.inputs:
        if snapshot := lake.open(name):
            result.snapshots[name] = snapshot
        else:
            result.waiting.append(name)
    if result.waiting:
        return result
    redefined = stored.progress.definition != node.definition
    if not node.table.incremental:
        result.from_scratch = True
        moved = any(map(result.input_changed, node.inputs)) or _lost_a_delivery(result)
        result.due = full_refresh or redefined or moved or upstream_assets != stored.progress.upstream_assets
        return result
    result.from_scratch = full_refresh or stored.kind_name in (None, "recomputed") or _follows_a_rebuild(result)
    for flow in node.reads:
        for read in node.streams(flow):
            stream = result.kept.streams.get(_stream_key(flow, read))
            if stream is None:
                _require_independent(result, flow, read)
            result.increments[flow, read] = unread(result.snapshots[read.name], stream.cursor if stream else None)
    result.due = (
        result.from_scratch or redefined or result.rows_read > 0 or any(map(result.input_changed, node.compared))
    )
    return result


def signature(lake: Lake, node: Node, upstream_assets: str = "") -> str:
    """Changes when the table's definition or any of its inputs does."""
    inputs = [lake.open(name) for name in node.inputs]
    return Fingerprint.of(
        node.fingerprint, upstream_assets, repr([each and (each.id, each.version) for each in inputs])
    ).digest


def _timed_reads(node: Node) -> list[Read]:
    return node.streams() or [read for read in node.all_reads() if not read.view]


def _stream_key(flow: Flow, read: Read) -> str:
    return f"{flow.name}\n{read.key}"


def _lost_a_delivery(plan: Plan) -> bool:
    """Whether an input has been rebuilt without a withdrawn file since we read it. Each may be at another time."""
    return any(
        state_of(plan.snapshots[name]).purged not in (seen, None)
        for name, seen in plan.stored.progress.inputs_purged.items()
        if name in plan.snapshots
    )


def _follows_a_rebuild(plan: Plan) -> bool:
    node = plan.node
    rebuilt = "a delivery upstream was withdrawn" if _lost_a_delivery(plan) else None
    for flow in node.reads:
        for read in node.streams(flow):
            stream, source = plan.stored.progress.streams.get(_stream_key(flow, read)), plan.snapshots[read.name]
            if stream and stream.cursor.table != source.id:
                return False  # Its history may be gone, so only a person can decide to rebuild from it.
            if stream and stream.epoch != state_of(source).epoch:
                rebuilt = f"{read.name} was rebuilt"
    if rebuilt and not node.table.allow_full_refresh:
        raise Refused(f"cannot go on: {rebuilt}, and it forbids a full refresh. Allow one, and run again.")
    return rebuilt is not None


def _require_independent(plan: Plan, flow: Flow, read: Read) -> None:
    """A stream without progress is read from its start. If it only replaces another, that would double rows."""
    current = {_stream_key(each, stream) for each in plan.node.reads for stream in plan.node.streams(each)}
    for key in plan.kept.streams:
        old_flow, _, old_read = key.rpartition("\n")
        same = [old_flow == flow.name, old_read.rpartition("#")[0] == read.name]
        if all(same) or (any(same) and key not in current):
            raise Refused(
                f"has rows that its flow {old_flow!r} took from {old_read.rpartition('#')[0]}, and its flow "
                f"{flow.name!r} would now read {read.name} from the start, which could double them. "
                + rebuild_remedy(plan.node.name)
            )
