"""Step 1 of the update pipeline: read the rows in the work's scope.

The *scope* (see `work.py`) is the rows that the update is about: new rows, changed groups, some partitions, or rows
from quarantine. Reading gives DataFrames. The engine does not look at their rows until step 3 validates them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import functions as F

from medallion_assets.catalog.layout.quarantine_columns import SCHEMA_NUMBER
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.tables import Flow
from medallion_assets.update.flows.evaluation import Entry
from medallion_assets.update.flows.replayed_rows import replayed_entry
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.groups.narrowing import OnlyTouched
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import Inputs, StoredInputs
from medallion_assets.update.work import HeldRows, Partitions, PlannedRows, Work
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.streams.change_feed import (
    FeedIncrement,
)
from medallion_resources.delta.table_version import TableVersion


@dataclass(frozen=True)
class Batch:
    """The rows that one update reads, and the stored rows that it takes out."""

    # The table's inputs, for its rules to look rows up in.
    inputs: StoredInputs
    # The inputs as its queries get them. For changed groups, one of them has only those groups' rows.
    query_inputs: Inputs
    # The new or replayed rows, each with the place where it enters a flow.
    entries: Sequence[Entry]
    # The flows that run on all rows of their inputs.
    static_flows: Sequence[Flow]
    rows_read: int
    removal: Removal


def read(work: Work) -> Batch:
    """The rows to transform, and the stored rows that they replace or that a retraction takes out."""
    update, plan, scope = work.update, work.plan, work.scope
    inputs = StoredInputs(work.run, plan, ActiveCorrections(update, work.run.engine, work.node, work.decisions))
    match scope:
        case PlannedRows():
            retracted = Removal.stage(update, plan)
            entries = _new_rows(work, inputs)
            return Batch(inputs, inputs, entries, plan.static_flows, plan.rows_read, retracted)
        case ChangedGroups() if scope.narrows_input:
            narrowed = OnlyTouched(inputs, scope.changed, scope.touched)
            rows_read = plan.rows_read - scope.changed.table.rows + narrowed.files_read.rows
            return Batch(inputs, narrowed, [], plan.static_flows, rows_read, Removal(scope.delete_of_old_rows))
        case ChangedGroups():
            return Batch(inputs, inputs, [], plan.static_flows, plan.rows_read, Removal(scope.delete_of_old_rows))
        case Partitions():
            replaced = Removal(_without_partitions(plan.stored, scope))
            return Batch(inputs, inputs, [], plan.static_flows, plan.rows_read, replaced)
        case HeldRows():
            entries = []
            for number in sorted(scope.counts):
                rows = scope.chosen.filter(F.col(SCHEMA_NUMBER) == number)
                entries.append(replayed_entry(work.node, inputs, plan.kept.quarantine_schemas[number], rows))
            return Batch(inputs, inputs, entries, [], sum(scope.counts.values()), Removal())


def _new_rows(work: Work, inputs: StoredInputs) -> list[Entry]:
    """The rows that each stream has gained."""
    entries = []
    for (flow, stream), increment in work.plan.increments.items():
        if increment.rows:
            if isinstance(increment, FeedIncrement):
                rows = inputs.changes(stream.name, increment)
            else:
                rows = inputs.followed(stream.name, increment)
            if UNMATCHED in work.node.checks:  # The rows that a join leaves unmatched are found by reading them again.
                rows = inputs.with_lasting_ids(work.update, stream.name, rows)
            entries.append(Entry(flow, stream.key, rows, rows=increment.rows))
    return entries


def _without_partitions(table: TableVersion | None, scope: Partitions) -> CopyOnWriteDelete | None:
    """The stored table without the files of the partitions that are made again."""
    if table is None or not table.rows:
        return None
    files = [file for file in table.files if scope.partitioning.key_of(file.partition, table.schema) in scope.keys]
    return CopyOnWriteDelete(table, files)
