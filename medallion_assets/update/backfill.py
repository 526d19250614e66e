"""Recomputing some Dagster partitions of a table, and leaving the others and its progress as they are."""

from dataclasses import replace

from pyspark.sql import functions as F

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import key_column_name
from medallion_assets.catalog.layout.state_fields import Groups, QuarantineSchema, State, StoredKind
from medallion_assets.catalog.quarantine import quarantine_writes, read_quarantine
from medallion_assets.model.builtin_checks import WITHIN_TOLERANCE, within_tolerance
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change
from medallion_assets.update.flows.evaluation import evaluate
from medallion_assets.update.groups.choice import RecomputeWhole
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.removals import Removal
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.kinds.derived import DerivedStrategy
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.validation import counts
from medallion_assets.update.validation.quarantine_rows import QuarantineRows
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.spelling import counted
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete
from medallion_resources.delta.update import Update
from medallion_resources.engines.frames import union


def stage_backfill(strategy: DerivedStrategy, update: Update, run: Run, plan: Plan, decisions: Decisions) -> Change:
    """Raises `RecomputeWhole` if the stored rows cannot be told apart by partition."""
    node, stored, keys = plan.node, plan.stored, plan.request.partitions
    partitioning, held = node.table.partitioning, run.lake.open(node.quarantine_name)
    assert partitioning
    if stored and plan.state.kind_name != "recomputed":
        raise RecomputeWhole("it was another kind of table")
    if held and held.rows and not set(map(key_column_name, partitioning.dimensions)) <= set(held.schema.names):
        raise RecomputeWhole("its quarantine does not say which partition each row is of")

    inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, decisions))
    evaluated = evaluate(node, inputs, update, [], plan.static_flows)
    strategy.staged_partitions(evaluated.parts[0].frame.schema)  # Raises if it lacks a partition column.
    parts = [replace(p, frame=p.frame.filter(partitioning.condition(keys, p.frame.schema))) for p in evaluated.parts]
    pruned = None
    if stored and stored.rows:
        pruned = CopyOnWriteDelete(
            stored, [f for f in stored.files if partitioning.key_of(f.partition, stored.schema) in keys]
        )
    judged = strategy.judge(update, plan, inputs, replace(evaluated, parts=parts), pruned)
    results = counts.tally_all(judged)
    if rule := node.checks.get(WITHIN_TOLERANCE):
        results.append(within_tolerance(rule, judged.rows, judged.rejected))
    counts.require_passed(node, results, plan.rows_read)
    written = strategy.write(update, plan, inputs, judged, Removal(pruned))
    results = counts.require_passed(node, [*results, *written.results], plan.rows_read)

    rejects = QuarantineRows(
        run, inputs, update.id, plan.state.progress.quarantine_schemas, strategy.noted(judged.table)
    )
    frames = [rows] if node.quarantine and (rows := rejects.rows(judged, held)) is not None else []
    if node.quarantine and held and held.rows:
        is_replaced = F.expr(partitioning.condition(keys, written.write.schema, key_column_name))
        frames.append(rejects.complete(read_quarantine(run.engine, held).filter(~is_replaced.eqNullSafe(True))))
    files = update.stage(run.engine, union(frames)) if frames else []
    quarantine = quarantine_writes(update, node, rejects.schema, files, from_scratch=True) if node.quarantine else []

    outcome = Outcome(
        node.name,
        "updated",
        "backfill",
        rows_read=plan.rows_read,
        rows_written=written.rows_written,
        rows_quarantined=judged.rejected,
        rows_filtered=None,
        refresh="incremental",
        refresh_reason=f"recomputed only the {counted(len(keys), 'partition')} that the run is for",
        results=results,
    )
    return Change(outcome, written.write, _next_state(update, plan, results, rejects.quarantine_schemas), quarantine)


def _next_state(
    update: Update, plan: Plan, results: list[CheckResult], quarantine_schemas: list[QuarantineSchema]
) -> State:
    """If the partitions now differ in what they were made from or by, the next refresh recomputes them all."""
    state, progress = plan.state, replace(plan.state.progress, quarantine_schemas=quarantine_schemas)
    if plan.due:
        progress = replace(progress, groups=Groups(), definition={} if plan.redefined else progress.definition)
    return replace(
        state,
        kind=StoredKind.of(plan.node.table.kind),
        epoch=state.epoch or update.id,
        results=counts.latest(state.results, [result for result in results if result.failed]),
        progress=progress,
    )
