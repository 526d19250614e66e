"""Updating a table for a fix, or for the undoing of one, with the decisions recorded in the same commit."""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.decisions import Decision
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change, commit_change, with_decisions
from medallion_assets.update.pipeline import update_table
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.work import Work
from medallion_resources.delta.update import Update

IS_BEHIND = "has to be brought up to date for this. Run the pipeline first."


def plan_fix(update: Update, run: Run, node: Node) -> Plan:
    """Plan the update for a fix.

    Raises `Refused` if an input or a gate has to be updated first, or if an incremental table is not up to date.
    """
    # Only Dagster knows the present versions of the user's own assets upstream. Passing on the stored ones leaves any
    # change of theirs for the next refresh to notice.
    request = RefreshRequest(run.engine, upstream_assets=state_of(update.before).progress.upstream_assets or "")
    plan = plan_update(run.lake, node, update.before, request)
    is_behind = node.table.kind.is_incremental and (plan.rows_read or plan.from_scratch or plan.retractions)
    if plan.has_to_wait or is_behind:
        raise Refused(IS_BEHIND)
    return plan


def row_ids(fixes: Sequence[Decision]) -> list[str]:
    """The ids of the rows that these decisions are about. Only a decision about a whole file has none."""
    return [each.row_id for each in fixes if each.row_id]


def update_with_decisions(work: Work, new_decisions: Sequence[Decision]) -> Outcome:
    """Run the update pipeline as a fix."""
    return update_table(replace(work, plan=replace(work.plan, operation="fix"), new_decisions=new_decisions)).outcome


def commit_with_decisions(
    update: Update, run: Run, node: Node, change: Change, new_decisions: Sequence[Decision]
) -> Outcome:
    """Commit a fix that has no rows to transform or validate."""
    change = replace(change, outcome=replace(change.outcome, operation="fix"))
    return commit_change(update, run, node, with_decisions(update, node, change, new_decisions))
