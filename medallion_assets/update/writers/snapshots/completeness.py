"""Why a snapshot may not be whole: some of its records or files were stopped before their keys could be known."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT, SHAPE
from medallion_assets.catalog.layout.state_fields import KnownSnapshot, QuarantineSchema
from medallion_assets.catalog.quarantine import is_quarantine
from medallion_assets.catalog.quarantine_counts import counts_of
from medallion_assets.catalog.state import state_of
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.update.planning.plan import Plan, streamed_by
from medallion_assets.update.writers.snapshots.series import UNTRACED, by_delivery, delivery_name
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ORIGIN, table_number
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import unsettled
from medallion_resources.sources.files.listing import modified_at


@dataclass(frozen=True)
class Doubt:
    """A landed file of a `bronze` table, of which something is missing. It has no `delivery` if it is held back."""

    reason: str
    delivery: str | None
    bronze: str = ""
    path: str = ""
    modified: int = 0


def digest(lake: Lake, plan: Plan) -> str:
    """It changes when a doubt may have come or gone although the table has no new row to read."""
    own = counts_of(lake, lake.open(plan.node.quarantine_name))
    upstream = _upstream(lake, plan)
    quarantines = [(each.id, each.version) for name in upstream for each in _quarantine(lake, name)]
    files = [(file.key, file.stamp) for name in upstream for file in last_failure.held_files(lake, name)]
    decisions = lake.open(plan.node.fixes_name)
    return Fingerprint.of(repr([own.released, decisions and decisions.version, quarantines, files])).digest


def incomplete_quarantines(lake: Lake, plan: Plan) -> list[str]:
    """Those upstream that are still owed their table's last update, and so may lack a row that casts doubt."""
    return [f"{name}_quarantine" for name in _upstream(lake, plan) if (table := lake.open(name)) and unsettled(table)]


def doubts_of(lake: Lake, plan: Plan, unplaced: set[str]) -> list[Doubt]:
    """`unplaced` are the deliveries whose rows in the table's own quarantine may stand for any key."""
    holding = dict.fromkeys(unplaced, f"rows in {plan.node.quarantine_name} whose key or snapshot is in doubt")
    doubts = []
    for name in _upstream(lake, plan):
        for quarantine in _quarantine(lake, name):
            aside = of_lookups(plan.node, state_of(lake.open(name)).progress.quarantine_schemas)
            holding |= dict.fromkeys(_deliveries_held(quarantine, name, aside), f"rows in {quarantine.name}")
        for file in last_failure.held_files(lake, name):
            doubts.append(Doubt(f"{file.file} is held back", None, name, file.file, modified_at(file.stamp)))
    ledger = _ledger(lake, plan)
    for delivery, rows in holding.items():
        if delivery in ledger:
            bronze, path, modified = ledger[delivery]
            doubts.append(Doubt(f"{path} has {rows}", delivery, bronze, path, modified))
        else:
            doubts.append(Doubt(f"there are {rows}", delivery))
    return doubts


def in_doubt(
    lake: Lake,
    plan: Plan,
    snapshots: Mapping[str, KnownSnapshot],
    doubts: Sequence[Doubt],
    named_by_path: Callable[[Sequence[Doubt]], Mapping[str, str]],
) -> dict[str, str]:
    """The snapshots that these doubts fall on, each with a reason.

    A file that has given no snapshot a row belongs to the one that is `named_by_path`. Where its path names none, it
    may belong with the file that landed before it, or with the one after.
    """
    of_delivery: dict[str, list[str]] = {}
    for name, snapshot in snapshots.items():
        for delivery in snapshot.rows:
            of_delivery.setdefault(delivery, []).append(name)
    landings: dict[str, list[tuple[int, str]]] = {}
    for delivery, (bronze, _, modified) in _ledger(lake, plan).items():
        if delivery in of_delivery:
            bisect.insort(landings.setdefault(bronze, []), (modified, delivery))
    loose = [each for each in doubts if each.delivery not in of_delivery and each.bronze in landings]
    named = named_by_path(loose) if loose else {}

    reasons: dict[str, str] = {}
    for doubt in doubts:
        deliveries = list(of_delivery) if doubt.delivery == UNTRACED else [doubt.delivery or "", UNTRACED]
        if doubt in loose and doubt.path not in named:
            deliveries += _neighbours(landings[doubt.bronze], doubt.modified)
        names = [name for delivery in deliveries for name in of_delivery.get(delivery, ())]
        for name in [*names, *([named[doubt.path]] if doubt.path in named else [])]:
            reasons.setdefault(name, doubt.reason)
    return reasons


def _neighbours(landings: Sequence[tuple[int, str]], modified: int) -> list[str]:
    """The deliveries that landed at this time, just before it and just after."""
    times = [time for time, _ in landings]
    before = times[max(0, bisect.bisect_left(times, modified) - 1)]
    after = times[min(len(times) - 1, bisect.bisect_right(times, modified))]
    return [delivery for time, delivery in landings if before <= time <= after]


def of_lookups(node: Node, quarantine_schemas: Sequence[QuarantineSchema]) -> list[int]:
    """The shapes, in a quarantine on the way to this table, whose rows are a joined view's and no snapshot's."""
    return [number for number, shape in enumerate(quarantine_schemas) if shape.is_static and node.streams()]


def _upstream(lake: Lake, plan: Plan) -> list[str]:
    """The tables that its rows have come through. Those that a stream only joins on its way are not among them."""
    reached = {read.name for read in plan.node.streams()}
    if not reached:
        return plan.upstream.tables
    while more := {name for each in reached for name in streamed_by(state_of(lake.open(each)))} - reached:
        reached |= more
    return sorted(reached)


def _quarantine(lake: Lake, table: str) -> Iterator[TableVersion]:
    name = f"{table}_quarantine"
    while (found := lake.open(name)) and not is_quarantine(found):
        name += "_auto"
    yield from [found] if found else []


def _ledger(lake: Lake, plan: Plan) -> dict[str, tuple[str, str, int]]:
    """For each delivery upstream: its bronze table, its path, and when its file was last changed."""
    return {
        delivery_name(table_number(name), each.batch): (name, each.shown, modified_at(each.stamp))
        for name in _upstream(lake, plan)
        for each in state_of(lake.open(name)).loads.deliveries
    }


def _deliveries_held(quarantine: TableVersion, table: str, aside: Sequence[int]) -> set[str]:
    """Those of its rows that are neither released nor dismissed, nor of a shape that is set `aside`."""
    found = set()
    for file in (StagedFile.at(quarantine.locate(each)) for each in quarantine.files):
        ends = [name for name in (RELEASED_AT, DISMISSED_AT) if file.has([name])]
        for rows in file.batches([*ends, *(name for name in (*ORIGIN, BATCH, SHAPE) if file.has([name]))]):
            for name in ends:
                rows = rows.filter(rows[name].is_null())
            if aside:
                rows = rows.filter(pc.invert(pc.is_in(rows[SHAPE], pa.array(aside, pa.int32()))))
            if file.has(ORIGIN):
                found |= {each for _, each in by_delivery(pa.nulls(len(rows), pa.int8()), *(rows[n] for n in ORIGIN))}
            elif file.has([BATCH]):
                found |= {delivery_name(table_number(table), batch) for batch in pc.unique(rows[BATCH]).to_pylist()}
            elif len(rows):
                found.add(UNTRACED)
    return found
