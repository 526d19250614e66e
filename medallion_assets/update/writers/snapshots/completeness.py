"""The completeness check of snapshots, which are full extracts of a source.

A snapshot that may be incomplete does not delete any keys. It may be incomplete when one of its files is held back, or
when one of its rows is in a quarantine and that row's key is not known. Each such cause is a *gap*.

A gap is tied to snapshots through its *delivery*, which is one load of one landed file into a bronze table.
"""

import bisect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT, RELEASED_AT, SCHEMA_NUMBER
from medallion_assets.catalog.layout.state_fields import KnownSnapshot, QuarantineSchema
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.snapshot_inputs import quarantine_of, tables_upstream
from medallion_assets.update.writers.snapshots.deliveries import UNTRACED, count_by_delivery, delivery_name
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, SOURCE_ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.files.listing import modified_at


@dataclass(frozen=True)
class Gap:
    """Rows that are missing from some snapshot: all or a part of the file at `path`, which landed for `bronze`.

    `delivery` names that file's load, and is None if the file is held back. `modified` is when it was last changed.
    """

    reason: str
    delivery: str | None
    bronze: str = ""
    path: str = ""
    modified: int = 0


def find_gaps(lake: Lake, plan: Plan, unplaced: set[str], filtering: Collection[str] = ()) -> list[Gap]:
    """The gaps that the quarantines and the held-back files upstream make, and those in the table's own quarantine.

    `unplaced` are the deliveries that have a row in the table's own quarantine which may stand for any key.
    `filtering` are tables upstream whose rules decide what belongs in a snapshot, so their quarantines make no gap.
    """
    # For each delivery that has held rows: the words that say where they are.
    held_rows = dict.fromkeys(unplaced, f"rows in {plan.node.quarantine_name} whose key or snapshot is not known")
    gaps = []
    for name in tables_upstream(lake, plan):
        if name not in filtering and (quarantine := quarantine_of(lake, name)):
            state = state_of(lake.open(name))
            lookups = schemas_of_lookups(plan.node, state.progress.quarantine_schemas)
            held_rows |= dict.fromkeys(
                _deliveries_with_held_rows(quarantine, state.loads.table_number, lookups), f"rows in {quarantine.name}"
            )
        for file in last_failure.held_back_files(lake, name):
            gaps.append(Gap(f"{file.file} is held back", None, name, file.file, modified_at(file.stamp)))
    files = _delivery_files(lake, plan)
    for delivery, description in held_rows.items():
        if delivery in files:
            bronze, path, modified = files[delivery]
            gaps.append(Gap(f"{path} has {description}", delivery, bronze, path, modified))
        else:
            gaps.append(Gap(f"there are {description}", delivery))
    return gaps


class SnapshotDeliveries:
    """Which deliveries have given rows to which snapshots, and so which snapshots a gap may belong to."""

    def __init__(self, lake: Lake, plan: Plan, snapshots: Mapping[str, KnownSnapshot]) -> None:
        self._snapshots_of: dict[str, list[str]] = {}
        for name, snapshot in snapshots.items():
            for delivery in snapshot.rows:
                self._snapshots_of.setdefault(delivery, []).append(name)
        # For each bronze table: its deliveries that are in a snapshot, as (modification time, delivery), in order.
        self._landings: dict[str, list[tuple[int, str]]] = {}
        for delivery, (bronze, _, modified) in _delivery_files(lake, plan).items():
            if delivery in self._snapshots_of:
                bisect.insort(self._landings.setdefault(bronze, []), (modified, delivery))

    def is_unassigned(self, gap: Gap) -> bool:
        """Whether the gap's file has given no snapshot a row, although other files of its source have."""
        return gap.delivery not in self._snapshots_of and gap.bronze in self._landings

    def snapshots_with(self, gaps: Sequence[Gap], named_by_path: Mapping[str, str]) -> dict[str, str]:
        """The snapshots that these gaps may belong to, each with the reason of the first such gap.

        An unassigned file belongs to the snapshot that its path names. If its path names none, it may belong with the
        file that landed before it, or with the one after it.
        """
        reasons: dict[str, str] = {}
        for gap in gaps:
            # An untraced gap may belong to any snapshot, and any gap may belong to a snapshot with untraced rows.
            deliveries = list(self._snapshots_of) if gap.delivery == UNTRACED else [gap.delivery or "", UNTRACED]
            if self.is_unassigned(gap) and gap.path not in named_by_path:
                deliveries += _neighbours(self._landings[gap.bronze], gap.modified)
            names = [name for delivery in deliveries for name in self._snapshots_of.get(delivery, ())]
            if gap.path in named_by_path:
                names.append(named_by_path[gap.path])
            for name in names:
                reasons.setdefault(name, gap.reason)
        return reasons


def schemas_of_lookups(node: Node, schemas: Sequence[QuarantineSchema]) -> list[int]:
    """The numbers of a quarantine's schemas whose rows come from a joined view, and so belong to no snapshot."""
    return [number for number, schema in enumerate(schemas) if schema.is_static and node.streams()]


def _neighbours(landings: Sequence[tuple[int, str]], modified: int) -> list[str]:
    """The deliveries that landed at this time, just before it and just after."""
    times = [time for time, _ in landings]
    before = times[max(0, bisect.bisect_left(times, modified) - 1)]
    after = times[min(len(times) - 1, bisect.bisect_right(times, modified))]
    return [delivery for time, delivery in landings if before <= time <= after]


def _delivery_files(lake: Lake, plan: Plan) -> dict[str, tuple[str, str, int]]:
    """For each delivery upstream: its bronze table, its path, and when its file was last changed."""
    ledgers = {name: state_of(lake.open(name)).loads for name in tables_upstream(lake, plan)}
    return {
        delivery_name(loads.table_number, each.batch): (name, each.shown, modified_at(each.stamp))
        for name, loads in ledgers.items()
        for each in loads.deliveries
    }


def _deliveries_with_held_rows(quarantine: TableVersion, table_number: int, ignored_schemas: Sequence[int]) -> set[str]:
    """The deliveries that have a held row in this quarantine, not counting rows of `ignored_schemas`."""
    found = set()
    for data_file in quarantine.files:
        file = StagedFile.at(quarantine.locate(data_file))
        status_columns = [name for name in (RELEASED_AT, DISMISSED_AT) if file.has([name])]
        other_columns = [name for name in (*SOURCE_ROW, BATCH, SCHEMA_NUMBER) if file.has([name])]
        for rows in file.batches([*status_columns, *other_columns]):
            for name in status_columns:  # A row is held while both are NULL.
                rows = rows.filter(rows[name].is_null())
            if ignored_schemas:
                rows = rows.filter(pc.invert(pc.is_in(rows[SCHEMA_NUMBER], pa.array(ignored_schemas, pa.int32()))))
            if file.has(SOURCE_ROW):
                no_snapshot = pa.nulls(len(rows), pa.int8())
                counts = count_by_delivery(no_snapshot, *(rows[name] for name in SOURCE_ROW))
                found |= {delivery for _, delivery in counts}
            elif file.has([BATCH]):  # The malformed records of a bronze table.
                found |= {delivery_name(table_number, batch) for batch in pc.unique(rows[BATCH]).to_pylist()}
            elif len(rows):
                found.add(UNTRACED)
    return found
