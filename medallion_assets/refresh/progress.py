"""What a silver or gold table has to do, decided from the lake's logs alone."""

from dataclasses import asdict, dataclass, field
from typing import Any

from medallion_assets.fingerprint import Fingerprint
from medallion_assets.pipeline import Node, Read
from medallion_assets.refresh.outcome import Refused, rebuild_remedy
from medallion_assets.tables import Flow, Table
from medallion_resources.delta.increments import Cursor, Increment, changed, unread
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot


@dataclass
class Plan:
    """`kept` is the stored state that still holds: none of it when the table starts from scratch."""

    node: Node
    stored: dict[str, Any]
    outside: str
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    from_scratch: bool = False
    increments: dict[tuple[Flow, Read], Increment] = field(default_factory=dict)
    due: bool = False

    @property
    def kept(self) -> dict[str, Any]:
        return {} if self.from_scratch else self.stored

    @property
    def rebuilds(self) -> bool:
        return self.from_scratch and self.node.table.incremental and bool(self.stored)

    @property
    def volatile(self) -> bool:
        """Whether recomputing could give other rows although nothing that we can see has changed."""
        return not self.node.table.incremental and (
            self.node.fingerprint.volatile or self.stored.get("volatile", False)
        )

    def reads_whole(self, flow: Flow) -> bool:
        """Whether this update runs the flow on whole inputs."""
        return not self.node.table.incremental or (flow.once and flow.name not in self.kept.get("backfilled", ()))

    @property
    def rows_read(self) -> int:
        flows = [flow for flow in self.node.reads if self.reads_whole(flow)]
        names = {read.name for flow in flows for read in self.node.all_reads(flow) if not read.view}
        return sum(self.snapshots[name].rows for name in names) + sum(each.rows for each in self.increments.values())

    def next_state(self, update: int, rows_written: int) -> dict[str, Any]:
        node, kept = self.node, self.kept
        cursors = {name: asdict(Cursor.at(snapshot)) for name, snapshot in self.snapshots.items()}
        arrived = {name: self._arrived(name) for name in dict.fromkeys(r.name for r in _timed_reads(node))}
        newer = arrived != self.stored.get("arrived") and (
            rows_written or not node.table.incremental or self.from_scratch
        )
        judged = [*kept.get("judged_by", ()), *([node.fingerprint.digest] if self.rows_read else [])]
        return kept | {
            "kind": kind_of(node.table),
            "fingerprint": node.fingerprint.digest,
            "outside": self.outside,
            "judged_by": list(dict.fromkeys(judged)),
            "inputs": cursors,
            "streams": kept.get("streams", {})
            | {
                _stream_key(flow, read): {
                    "cursor": cursors[read.name],
                    "epoch": self.snapshots[read.name].state.get("epoch"),
                }
                for flow, read in self.increments
            },
            "backfilled": sorted({*kept.get("backfilled", ()), *(flow.name for flow in node.reads if flow.once)}),
            "epoch": kept.get("epoch", update),
            "purged": update if _lost_a_delivery(self) else self.stored.get("purged"),
            "inputs_purged": {name: snapshot.state.get("purged") for name, snapshot in self.snapshots.items()},
            "arrived": arrived,
            "newest": max(filter(None, arrived.values()), default=None) if newer else self.stored.get("newest"),
        }

    def input_changed(self, name: str) -> bool:
        cursor = self.stored.get("inputs", {}).get(name)
        return changed(self.snapshots[name], cursor and Cursor(**cursor))

    def _arrived(self, name: str) -> int | None:
        snapshot = self.snapshots[name]
        if "newest" in snapshot.state:
            newest: int | None = snapshot.state["newest"]
        elif self.input_changed(name):
            newest = max((file.modified * 1000 for file in snapshot.files), default=None)
        else:
            newest = self.stored.get("arrived", {}).get(name)
        return newest


def kind_of(table: Table) -> str:
    """Stored rows cannot follow a change of this."""
    if versions := table.versions:
        keys, sequence = ", ".join(versions.keys), ", ".join(versions.sequence_by)
        tracked = f", tracking {'all but ' * versions.tracked.excluded}{', '.join(versions.tracked.names)}"
        return f"keyed by {keys} as SCD type {versions.scd_type} in order of {sequence}" + tracked * bool(
            versions.tracked.names
        )
    return "bronze" if table.source else "incremental" if table.incremental else "recomputed"


def plan(lake: Lake, node: Node, stored: dict[str, Any], full_refresh: bool = False, outside: str = "") -> Plan:
    """`outside` changes when one of the user's own assets that the table depends on does."""
    result = Plan(node, stored, outside)
    for name in node.inputs:
        if snapshot := lake.open(name):
            result.snapshots[name] = snapshot
        else:
            result.waiting.append(name)
    if result.waiting:
        return result
    redefined = stored.get("fingerprint") != node.fingerprint.digest
    if not node.table.incremental:
        result.from_scratch = True
        moved = any(map(result.input_changed, node.inputs)) or _lost_a_delivery(result)
        result.due = full_refresh or redefined or moved or outside != stored.get("outside")
        return result
    result.from_scratch = full_refresh or stored.get("kind") in (None, "recomputed") or _follows_a_rebuild(result)
    for flow in node.reads:
        for read in node.streams(flow):
            stream = result.kept.get("streams", {}).get(_stream_key(flow, read))
            if stream is None:
                _require_independent(result, flow, read)
            result.increments[flow, read] = unread(result.snapshots[read.name], stream and Cursor(**stream["cursor"]))
    result.due = (
        result.from_scratch or redefined or result.rows_read > 0 or any(map(result.input_changed, node.compared))
    )
    return result


def signature(lake: Lake, node: Node, outside: str = "") -> str:
    """Changes when the table's definition or any of its inputs does."""
    inputs = [lake.open(name) for name in node.inputs]
    return Fingerprint.of(node.fingerprint, outside, repr([each and (each.id, each.version) for each in inputs])).digest


def _timed_reads(node: Node) -> list[Read]:
    return node.streams() or [read for read in node.all_reads() if not read.view]


def _stream_key(flow: Flow, read: Read) -> str:
    return f"{flow.name}\n{read.key}"


def _lost_a_delivery(plan: Plan) -> bool:
    """Whether an input has been rebuilt without a withdrawn file since we read it. Each may be at another time."""
    return any(
        plan.snapshots[name].state.get("purged") not in (seen, None)
        for name, seen in plan.stored.get("inputs_purged", {}).items()
        if name in plan.snapshots
    )


def _follows_a_rebuild(plan: Plan) -> bool:
    node = plan.node
    rebuilt = "a delivery upstream was withdrawn" if _lost_a_delivery(plan) else None
    for flow in node.reads:
        for read in node.streams(flow):
            stream, source = plan.stored["streams"].get(_stream_key(flow, read)), plan.snapshots[read.name]
            if stream and stream["cursor"]["table"] != source.id:
                return False  # Its history may be gone, so only a person can decide to rebuild from it.
            if stream and stream["epoch"] != source.state.get("epoch"):
                rebuilt = f"{read.name} was rebuilt"
    if rebuilt and not node.table.allow_full_refresh:
        raise Refused(f"cannot go on: {rebuilt}, and it forbids a full refresh. Allow one, and run again.")
    return rebuilt is not None


def _require_independent(plan: Plan, flow: Flow, read: Read) -> None:
    """A stream without progress is read from its start. If it only replaces another, that would double rows."""
    current = {_stream_key(each, stream) for each in plan.node.reads for stream in plan.node.streams(each)}
    for key in plan.kept.get("streams", {}):
        old_flow, _, old_read = key.rpartition("\n")
        same = [old_flow == flow.name, old_read.rpartition("#")[0] == read.name]
        if all(same) or (any(same) and key not in current):
            raise Refused(
                f"has rows that its flow {old_flow!r} took from {old_read.rpartition('#')[0]}, and its flow "
                f"{flow.name!r} would now read {read.name} from the start, which could double them. "
                + rebuild_remedy(plan.node.name)
            )
