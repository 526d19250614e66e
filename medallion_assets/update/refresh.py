"""Refreshing a silver or gold table: plan it, choose the smallest scope that gives the right rows, and update it."""

import contextlib
from dataclasses import replace

from pyspark.errors import PySparkException

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.quarantine_columns import key_column_name
from medallion_assets.model.errors import Refused
from medallion_assets.model.kinds import Recomputed
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.model.source_location import raised_at
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.groups.changed_groups import find_changed_groups, why_not_exact
from medallion_assets.update.groups.choice import FullRecompute, changed_input
from medallion_assets.update.inputs.active_corrections import ActiveCorrections
from medallion_assets.update.inputs.event_logs import stage_event_logs
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.marks.recording import record_lineage_before_update
from medallion_assets.update.pipeline import update_table
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.work import Partitions, Work
from medallion_quality.changes.snapshot_versions import (
    NoNewSnapshot,
)
from medallion_quality.errors import QualityError
from medallion_quality.spelling import counted
from medallion_resources.delta.update import Update


def refresh_table(update: Update, run: Run, node: Node, request: RefreshRequest) -> Outcome:
    """Bring one table up to date with its inputs. It is skipped if it has to wait for another table."""
    plan = plan_update(run.lake, node, update.before, request, stage_event_logs(update, run, node))
    if plan.has_to_wait:
        return _waiting(plan)
    record_lineage_before_update(update, run, plan)
    outcome = None
    if plan.due or plan.volatile or plan.operation == "backfill":
        work = Work(update, run, plan, decisions=_decisions_to_apply(run, plan))
        with contextlib.suppress(NoNewSnapshot):
            outcome = _recompute(work) if isinstance(node.table.kind, Recomputed) else update_table(work).outcome
        if outcome is None and plan.stored is None:
            return Outcome(node.name, "skipped", message="waiting for its function to return a first snapshot")
    if outcome is None:
        # There are no rows to commit, but the table's comments or properties may have been edited.
        outcome = commit_change(update, run, node, Change(Outcome(node.name, "unchanged", plan.operation)))
    notes = [f"The newest rows of {name} wait for {gate} to check them." for name, gate in plan.limited_by.items()]
    return replace(outcome, notes=[*outcome.notes, *plan.notes, *notes])


def _decisions_to_apply(run: Run, plan: Plan) -> Decisions:
    """Fixes and dismissals concern rows that were read before. So new rows need only those that are lost."""
    if plan.from_scratch or plan.retractions:
        return Decisions.of(run.lake, plan.node)
    return Decisions.about_rows(run.lake, plan.node, plan.state.lost_decisions)


def _waiting(plan: Plan) -> Outcome:
    """The outcome of a table that is skipped, with what it waits for."""
    name = plan.node.name
    if plan.waiting:
        return Outcome(name, "skipped", message=f"waiting for {', '.join(plan.waiting)} to be loaded")
    if plan.behind:
        message = f"waiting for {', '.join(plan.behind)} to apply a withdrawal, an erasure or a fix"
        return Outcome(name, "skipped", message=message)
    message = f"waiting for {plan.waits_for_gate} to check the newest rows"
    return Outcome(name, "skipped", message=message, is_held_back=True)


def _recompute(work: Work) -> Outcome:
    """Recompute only some partitions or groups of a recomputed table if that is possible, and otherwise all of it."""
    plan = work.plan
    if plan.operation == "backfill":
        partial = _backfill(work)
        plan = replace(plan, operation="refresh")
    else:
        partial = _recompute_changed_groups(work)
    if isinstance(partial, Outcome):
        return partial
    outcome = update_table(replace(work, plan=plan)).outcome
    return replace(outcome, refresh_reason=f"recomputed in full, because {partial.reason}" if plan.stored else "")


def _backfill(work: Work) -> Outcome | FullRecompute:
    """Recompute the Dagster partitions that the run is for, if the stored rows can be told apart by partition."""
    node, plan, keys = work.node, work.plan, work.plan.request.partitions
    partitioning, quarantine = node.table.partitioning, work.run.lake.open(node.quarantine_name)
    assert partitioning
    if plan.stored and plan.state.kind_name != "recomputed":
        return FullRecompute("it was another kind of table")
    partition_columns = {key_column_name(column) for column in partitioning.dimensions}
    if quarantine and quarantine.rows and not partition_columns <= set(quarantine.schema.names):
        return FullRecompute("its quarantine does not say which partition each row is of")
    outcome = update_table(replace(work, scope=Partitions(partitioning, keys))).outcome
    return replace(outcome, refresh_reason=f"recomputed only the {counted(len(keys), 'partition')} that the run is for")


def _recompute_changed_groups(work: Work) -> Outcome | FullRecompute:
    """Recompute the groups that a change of one input has touched, and commit if that gives the exact result."""
    update, run, plan = work.update, work.run, work.plan
    changed = changed_input(plan, work.decisions)
    if isinstance(changed, FullRecompute):
        return changed
    inputs = StoredInputs(run, plan, ActiveCorrections(update, run.engine, work.node, work.decisions))
    try:
        groups = find_changed_groups(update, plan, inputs, changed)
        if isinstance(groups, FullRecompute):
            return groups
        result = update_table(replace(work, scope=groups, commits=False))
    except Exception as error:
        if not (isinstance(error, Refused | QualityError | PySparkException) or raised_at(error)):
            raise
        # A query or a rule may fail on some rows and pass on all. If it fails there too, that is the error to show.
        return FullRecompute("recomputing only the changed groups failed")

    assert result.change.write
    if reason := why_not_exact(plan, groups, result.transformed, result.change.write.schema.names, result.outcome):
        return FullRecompute(reason)
    outcome = commit_change(update, run, work.node, result.change)
    columns = " and ".join(key.column for key in groups.touched.values)
    reason = f"recomputed only for the values of {columns} that changes of {changed.name} touched"
    return replace(outcome, refresh_reason=reason)
