"""Whether an incremental table can find the rows that a retraction takes out, or has to be rebuilt.

A *retraction* (a withdrawal, an erasure, or the undoing of a fix) names bronze rows. A stored row can be taken out only
if it is *traced*, which means that it carries the id of the bronze row that it came from.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.layout.quarantine_columns import QUARANTINED_AT, SCHEMA_NUMBER
from medallion_assets.catalog.layout.state_fields import Retraction, State
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.state import state_of
from medallion_assets.model.kinds import Snapshotted
from medallion_assets.model.node import Node, Read
from medallion_assets.update.planning.plan import streamed_by
from medallion_quality.changes.versions import ARRIVAL
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import SOURCE_TABLE
from medallion_resources.delta.table_version import TableVersion

# A row that was written before a file was loaded cannot come from that file. Clocks may disagree by this much.
_CLOCK_SKEW_MICROSECONDS = 3600 * 10**6


def why_untraceable(lake: Lake, node: Node, retraction: Retraction, inputs: Collection[str]) -> str | None:
    """Why a stored table has to be rebuilt to apply a retraction that comes through these `inputs`, or None.

    They may be former inputs, which the table has read and today's definition does not.
    """
    state, lineage, kind = state_of(lake.open(node.name)), Lineage(lake), node.table.kind
    # The table can have got the rows only from an input that it has read since it was last rebuilt.
    through = {name for name in inputs if name in {*state.progress.upstream, *streamed_by(state)}}
    for bronze in (retraction.table, *retraction.also_loaded_by) if retraction.erases else ():
        has_its_rows = bronze in state.progress.upstream or (through and bronze == retraction.table)
        if has_its_rows and lineage.entry(bronze).dropped_at > (state.epoch or 0):
            return f"it may have rows from before {bronze} was dropped"
    if not through:
        return None
    todays = [read for read in node.all_reads() if read.name in through]
    for read in todays if retraction.removed or retraction.erases else ():
        if not follows_retractions(read, state_of(lake.open(read.name))):
            return f"it has rows from earlier versions of {read.name}, which cannot be traced"
    streamed = [read.name for read in todays if read.stream]
    static = [read.name for read in todays if not read.stream]
    former = through - {*streamed, *static}
    read_once = [read.name for flow in node.reads if flow.once for read in node.all_reads(flow) if read.name in through]
    if retraction.erases and retraction.removed:
        if static:
            return f"it may have taken values from {static[0]}, which is a static input"
        if source := _source_of_copied_values(lineage, node, retraction, through, former):
            return f"it may have taken values from {source} that cannot be traced"
        if former and state.progress.has_mixed_rows:
            return f"a flow that ran once may have copied values between the rows of {min(former)}"
    if read_once and (retraction.returned.deliveries or retraction.is_local):
        return f"a flow that runs only once has read {read_once[0]}"
    if streamed and retraction.is_local and retraction.removed and len(node.streams()) > 1:
        return "the same rows may have come by another of its streams"
    keeps_versions_of_input = isinstance(kind, Snapshotted) and kind.input_is_one_snapshot
    has_rows_of_input = streamed or read_once or former or keeps_versions_of_input
    if has_rows_of_input and retraction.removed and _has_untraced_rows(lake, node, retraction.since):
        return "some of its rows cannot be traced to their bronze rows"
    return None


def follows_retractions(read: Read, source: State) -> bool:
    """Whether a retraction reaches this read by its rows' ids. A change feed has none, and nor has a keyed table."""
    return not (read.options.change_feed or (read.options.allows_changes and source.kind_name == "keyed"))


def _source_of_copied_values(
    lineage: Lineage, node: Node, erasure: Retraction, through: set[str], former: set[str]
) -> str | None:
    """A table from which erased values may have come into rows that do not name the erased bronze rows.

    That happens in a join, and in a table that `medallion sql` has made. One of today's inputs that has such rows is
    rebuilt, and the table with it. A `former` input may not be, so all tables on the way to it are looked at too.
    """
    on_the_way = {each for name in former for each in lineage.upstream(name) if erasure.table in lineage.upstream(each)}
    affected = through | on_the_way
    for reader in (node.name, *sorted(on_the_way)):
        for joined in lineage.joins(reader):
            if joined in affected or lineage.main_table(joined) in affected:
                return joined
    return next(filter(lineage.is_made_by_sql, sorted(affected)), None)


def _has_untraced_rows(lake: Lake, node: Node, since: int) -> bool:
    """Whether the table or its quarantine has an untraced row that was written at the time `since` or later."""
    accepted = lake.open(node.accepted_store)
    if accepted and _any_untraced(accepted, since, ARRIVAL[0]):
        return True
    quarantine = lake.open(node.quarantine_name)
    if not quarantine:
        return False
    # The rejected rows of a static input are rows of a joined table, and did not come by a stream.
    schemas = state_of(lake.open(node.name)).progress.quarantine_schemas
    of_static_inputs = [number for number, schema in enumerate(schemas) if schema.is_static]
    return _any_untraced(quarantine, since, QUARANTINED_AT, of_static_inputs)


def _any_untraced(table: TableVersion, since: int, written_at: str, ignored_schemas: Sequence[int] = ()) -> bool:
    """Whether this Delta table has an untraced row that was written at the time `since` or later.

    A rewritten file is younger than its rows, so a row's own time in the column `written_at` counts if the file has
    that column. Quarantine rows whose schema number is among `ignored_schemas` do not count.
    """
    earliest = since - _CLOCK_SKEW_MICROSECONDS
    for data_file in table.files:
        if data_file.modified * 1000 < earliest:
            continue
        file = StagedFile.at(table.locate(data_file))
        if not file.nulls(SOURCE_TABLE):
            continue
        if not file.has([written_at]):
            return True
        for rows in file.batches([name for name in (SOURCE_TABLE, written_at, SCHEMA_NUMBER) if file.has([name])]):
            suspect = pc.greater_equal(rows[written_at].cast(pa.int64()), earliest).fill_null(True)
            if file.has([SOURCE_TABLE]):
                suspect = pc.and_(suspect, rows[SOURCE_TABLE].is_null())
            if ignored_schemas:
                suspect = pc.and_not(suspect, pc.is_in(rows[SCHEMA_NUMBER], pa.array(ignored_schemas, pa.int32())))
            if suspect.true_count:
                return True
    return False
