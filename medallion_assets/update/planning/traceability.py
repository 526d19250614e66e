"""Whether a table can tell which of its rows a retraction takes out, or has to be rebuilt to apply it."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.layout.quarantine_columns import QUARANTINED_AT, SHAPE
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_quality.changes.versions import ARRIVAL
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.row_ids import ORIGIN_TABLE
from medallion_resources.delta.table_version import TableVersion

# Rows that were written before a delivery came cannot be its rows. This much allows for clocks that disagree.
_CLOCK_MICROSECONDS = 3600 * 10**6


def why_untraceable(lake: Lake, node: Node, retraction: Retraction, through: Collection[str]) -> str | None:
    """Why a stored table has to be rebuilt to apply a retraction that comes `through` these inputs, or None."""
    streamed = [read.name for read in node.streams() if read.name in through]
    whole = [read.name for read in node.all_reads() if read.name in through and not read.stream]
    once = [read.name for flow in node.reads if flow.once for read in node.all_reads(flow) if read.name in through]
    if retraction.erases and retraction.removed and whole:
        return f"it may have taken values from {whole[0]}, which it reads whole"
    if once and (retraction.returned.deliveries or retraction.is_local):
        return f"a flow that runs only once has read {once[0]}"
    if streamed and retraction.is_local and retraction.removed and len(node.streams()) > 1:
        return "the same rows may have come by another of its streams"
    if (streamed or once) and retraction.removed and _has_untraced_rows(lake, node, retraction.since):
        return "some of its rows do not say which landed row they came from"
    return None


def _has_untraced_rows(lake: Lake, node: Node, since: int) -> bool:
    accepted, held = lake.open(node.accepted_store), lake.open(node.quarantine_name)
    # These rows are of tables that it joins.
    joined = [
        number
        for number, shape in enumerate(state_of(lake.open(node.name)).progress.quarantine_schemas)
        if shape.is_static
    ]
    return bool(
        (accepted and _any_untraced(accepted, since, ARRIVAL[0]))
        or (held and _any_untraced(held, since, QUARANTINED_AT, joined))
    )


def _any_untraced(table: TableVersion, since: int, written_at: str, shapes_aside: Sequence[int] = ()) -> bool:
    """A file that was written again is younger than its rows, so a row's own time counts where it has one."""
    for file in (StagedFile.at(table.locate(each)) for each in _written_since(table, since)):
        if not file.nulls(ORIGIN_TABLE):
            continue
        if not file.has([written_at]):
            return True
        for rows in file.batches([name for name in (ORIGIN_TABLE, written_at, SHAPE) if file.has([name])]):
            suspect = pc.greater_equal(rows[written_at].cast(pa.int64()), since - _CLOCK_MICROSECONDS).fill_null(True)
            if file.has([ORIGIN_TABLE]):
                suspect = pc.and_(suspect, rows[ORIGIN_TABLE].is_null())
            if shapes_aside:
                suspect = pc.and_not(suspect, pc.is_in(rows[SHAPE], pa.array(shapes_aside, pa.int32())))
            if suspect.true_count:
                return True
    return False


def _written_since(table: TableVersion, since: int) -> list[DataFile]:
    return [file for file in table.files if file.modified * 1000 >= since - _CLOCK_MICROSECONDS]
