"""The part of step 4 (write) of the update pipeline that works out the table's next state.

The state is committed together with the rows. Its *progress* says how far the table has read each input, and with which
definition. Its *epoch* is the id of the update that last built the table from scratch.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.layout.state_fields import Groups, Progress, State, StoredKind, Stream
from medallion_assets.catalog.state import state_of
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.groups.changed_groups import ChangedGroups
from medallion_assets.update.planning.plan import Plan, stream_key
from medallion_assets.update.read import Batch
from medallion_assets.update.validation import counts
from medallion_assets.update.work import HeldRows, Partitions, PlannedRows, Work
from medallion_assets.update.write_quarantine import QuarantineUpdate
from medallion_assets.update.writers.writer import Written
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.increments import Cursor


def next_state(
    work: Work,
    batch: Batch,
    transformed: Transformed,
    quarantine: QuarantineUpdate,
    written: Written,
    results: Sequence[CheckResult],
) -> State:
    """The table's state after this update. Only a refresh moves its progress through its inputs."""
    match work.scope:
        case PlannedRows() | ChangedGroups():
            state = _after_refresh(work, transformed, written, results)
        case Partitions():
            state = _after_backfill(work, transformed, results)
        case HeldRows():
            state = _after_replay(work.plan, results)
    progress = replace(
        state.progress,
        quarantine_schemas=list(quarantine.staged.schemas),
        file_types=batch.inputs.file_types,
        snapshots=written.snapshots,
        completeness_digest=work.plan.completeness_digest,
    )
    return replace(state, progress=progress)


def _after_refresh(work: Work, transformed: Transformed, written: Written, results: Sequence[CheckResult]) -> State:
    plan, stored = work.plan, work.plan.state
    progress = replace(
        _progress_through_inputs(plan),
        groups=written.groups,
        volatile=transformed.volatile,
        has_mixed_rows=plan.kept.has_mixed_rows or transformed.has_mixed_rows,
        given_names=transformed.given_names,
        last_snapshot=transformed.last_snapshot,
    )
    # When the table's newest data arrived, for its freshness check. New input counts only if it has changed the table.
    newest = stored.newest
    has_other_rows = written.rows_written or plan.from_scratch or plan.retractions
    if has_other_rows and progress.inputs_newest != stored.progress.inputs_newest:
        newest = max(filter(None, progress.inputs_newest.values()), default=None)
    # The earlier results may have examples of rows that the table no longer has.
    earlier_results = [] if plan.from_scratch or plan.loses_rows else stored.results
    return State(
        kind=StoredKind.of(plan.node.table.kind),
        epoch=work.update.id if plan.from_scratch else stored.epoch,
        retractions=[*stored.retractions, *plan.retractions],
        alterations=stored.alterations,
        newest=newest,
        results=counts.latest(earlier_results, results),
        progress=progress,
    )


def _progress_through_inputs(plan: Plan) -> Progress:
    """The progress of a table that has read its inputs up to the versions in the plan."""
    node, kept = plan.node, plan.kept
    states = {name: state_of(table) for name, table in plan.inputs.items()}
    cursors = {name: Cursor.at(plan.inputs[name], state.loads.last_batch or None) for name, state in states.items()}
    streams = {
        stream_key(flow, read): Stream(cursors[read.name], states[read.name].epoch) for flow, read in plan.increments
    }
    # A table is as fresh as its streams or, if it has none, as all its inputs.
    timed_reads = node.streams() or [read for read in node.all_reads() if not read.view]
    return replace(
        kept.also_validated_by(plan.definition) if plan.rows_read or node.has_snapshot_function else kept,
        definition=plan.definition,
        upstream_assets=plan.request.upstream_assets,
        inputs=cursors,
        upstream=sorted({*kept.upstream, *plan.upstream.tables}),
        inputs_newest={read.name: _newest_data(plan, read.name) for read in timed_reads},
        streams=kept.streams | streams,
        backfilled=sorted({*kept.backfilled, *(flow.name for flow in node.reads if flow.once)}),
    )


def _newest_data(plan: Plan, name: str) -> int | None:
    """When an input's newest data arrived. For a table that no pipeline keeps, that is the time of its newest file."""
    table = plan.inputs[name]
    if state_of(table).kind:
        return state_of(table).newest
    if plan.input_changed(name):
        return max((file.modified * 1000 for file in table.files), default=None)
    return plan.state.progress.inputs_newest.get(name)


def _after_backfill(work: Work, transformed: Transformed, results: Sequence[CheckResult]) -> State:
    """The state after some partitions were recomputed. The table's progress through its inputs stays as it was.

    If the partitions now differ in their inputs or their definition, the next refresh recomputes all of them.
    """
    plan, stored = work.plan, work.plan.state
    progress = replace(stored.progress, given_names=transformed.given_names)
    if plan.due:
        progress = replace(progress, groups=Groups(), definition={} if plan.redefined else progress.definition)
    return replace(
        stored,
        kind=StoredKind.of(plan.node.table.kind),
        epoch=stored.epoch or work.update.id,
        # That a rule has passed in these partitions says nothing about the others.
        results=counts.latest(stored.results, [result for result in results if result.failed]),
        progress=progress,
    )


def _after_replay(plan: Plan, results: Sequence[CheckResult]) -> State:
    """The result of each drop rule becomes that of the rows that are still held."""
    of_drop_rules = [result for result in results if result.action == "drop"]
    return replace(
        plan.state,
        progress=plan.kept.also_validated_by(plan.definition),
        results=counts.latest(plan.state.results, of_drop_rules),
    )
