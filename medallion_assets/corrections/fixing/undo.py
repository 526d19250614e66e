"""Undoing fixes: the rows get back the values that they came with, and are validated again.

If a fix had released its row, that row is now in the table and maybe in tables downstream. A *retraction* takes it out:
a record in the table's state that names bronze rows. Each table downstream removes the rows that it made from those.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.decisions import Decision, Decisions, Signature, listed_rows
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.quarantine import is_held
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.fixing import fix_malformed
from medallion_assets.corrections.fixing.committing import (
    commit_with_decisions,
    plan_fix,
    row_ids,
    update_with_decisions,
)
from medallion_assets.corrections.open_quarantine import Quarantine, operate_on_quarantine
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.corrections.reach import require_downstream_can_apply
from medallion_assets.corrections.replay import replay_work
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node, Read
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.model.tables import Flow
from medallion_assets.update.altering.alter import awaits_full_refresh
from medallion_assets.update.commit import Change
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.planning.traceability import why_untraceable
from medallion_assets.update.work import Work
from medallion_resources.delta.increments import Increment, rows_named
from medallion_resources.delta.protocol.row_ids import (
    BATCH,
    NO_BRONZE,
    ROW,
    SOURCE_ROW,
    RowIds,
)
from medallion_resources.delta.update import Update


def undo_fix(
    run: Run, node: Node, where: str, signature: Signature, rebuild: bool = False, picked: Picked = NOTHING_PICKED
) -> Outcome:
    """Undo the fixes of the rows that meet the SQL condition `where`, and validate the rows again.

    `where` sees the values that the rows had before they were fixed. A row that its fix had released is taken out of
    the table, and of the tables downstream. With `rebuild`, a table that cannot find such rows may be rebuilt.
    If one update's fixes are `picked`, just those are undone, and earlier fixes of their rows stay.
    """

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        fixes = quarantine.decisions.fixes
        if picked.undoes:
            last_fixes = picked.decisions_to_undo(quarantine.decisions, "fix")
            new = [_undo_of_last(each, quarantine.decisions, signature) for each in last_fixes]
        else:
            rows_as_held = {row_id: each.detail for row_id, each in fixes.items()}
            new = [fixes[row_id].undone(signature) for row_id in quarantine.matching(rows_as_held, where)]
        ids = row_ids(new)
        if not ids:
            return Outcome(node.name, "unchanged", "fix", message="no fixed row matches")
        matched = picked.require_same_matches(ids, "rows")
        held_ids = {row.id for row in quarantine.select(is_held())}
        still_held = [fixes[each] for each in ids if each in held_ids]
        without_effect = held_ids | set(state_of(update.before).lost_decisions)
        released = [
            fixes[each] for each in ids if each not in without_effect and quarantine.bronze_ids.rows_of(fixes[each])
        ]
        outcome = _undo_fixes(update, run, node, quarantine, new, released, still_held, rebuild)
        return replace(
            outcome,
            rows_decided=len(new),
            listed_rows=listed_rows(new),
            matched=matched,
            message=f"fixes undone: {len(new):,}",
        )

    outcome = operate_on_quarantine(run, node, "fix", operate, is_undo=True)
    # A row that was taken out may have had a unique key, which a held row can now get.
    return post_commit.run_pending_tasks(run, node, outcome)


def _undo_of_last(fix: Decision, decisions: Decisions, signature: Signature) -> Decision:
    """The decision that takes back a row's last fix, and no earlier one."""
    has_earlier_fixes = sum(each.action == "fix" for each in decisions.standing[fix.subject]) > 1
    return replace(fix.undone(signature), undoes=fix.update if has_earlier_fixes else None)


def _undo_fixes(
    update: Update,
    run: Run,
    node: Node,
    quarantine: Quarantine,
    undone: Sequence[Decision],
    released: Sequence[Decision],
    still_held: Sequence[Decision],
    rebuild: bool,
) -> Outcome:
    """Record that fixes are `undone`, and take the rows that those had `released` out of the table again."""
    decisions = quarantine.decisions + undone
    if not node.table.kind.is_incremental:
        return update_with_decisions(Work(update, run, plan_fix(update, run, node), decisions=decisions), undone)
    if awaits_full_refresh(update, run, node):
        # The fixed rows stay until that refresh. The state insists on it, even if the code is changed back.
        state = state_of(update.before)
        state = replace(state, progress=replace(state.progress, has_reopened_rows=True))
        return commit_with_decisions(update, run, node, Change(Outcome(node.name, "updated"), state=state), undone)
    # A row that its fix had left held has the reasons of its fixed values, so it is validated again too.
    held = [] if quarantine.is_bronze else still_held
    if not released:
        if held and (work := replay_work(update, run, node, decisions, ids=row_ids(held))):
            return update_with_decisions(work, undone)
        return commit_with_decisions(update, run, node, Change(Outcome(node.name, "updated")), undone)
    in_bronze = [each for each in held if quarantine.bronze_ids.rows_of(each)]
    retraction = _retraction(update, node, quarantine, [*released, *in_bronze], rebuild)
    if quarantine.is_bronze:
        notes = require_downstream_can_apply(run, retraction)
        change = fix_malformed.stage_undo(update, node, quarantine, retraction, row_ids(undone))
        outcome = commit_with_decisions(update, run, node, change, undone)
    else:
        # The rows stay in bronze, and in other tables that read bronze. That is what makes a retraction local.
        plan, notes = _plan_to_validate_again(run, plan_fix(update, run, node), replace(retraction, is_local=True))
        outcome = update_with_decisions(Work(update, run, plan, decisions=decisions), undone)
    return replace(outcome, notes=[*outcome.notes, *notes])


def _retraction(
    update: Update, node: Node, quarantine: Quarantine, fixes: Sequence[Decision], rebuild: bool
) -> Retraction:
    """The retraction that takes out every row which was made from the bronze rows of these fixes."""
    bronze_rows = {row for fix in fixes for row in quarantine.bronze_ids.rows_of(fix)}
    tables = {table for table, _ in bronze_rows}
    if len(tables) > 1:
        raise Refused("is left as it was: these rows come from several sources. Undo the fixes of one at a time.")
    ids = RowIds(tables.pop(), positions=sorted(position for _, position in bronze_rows))
    # No table can have had these rows before the first fix, so older files need not be able to say where theirs are.
    since = int(min(each.decided_at for each in fixes).timestamp() * 10**6)
    return Retraction(node.name, update.id, since, removed=ids, may_rebuild=rebuild)


def _plan_to_validate_again(run: Run, plan: Plan, retraction: Retraction) -> tuple[Plan, list[str]]:
    """A plan that takes the retraction's rows out and reads them from the table's streams again, and notes for users.

    If the rows cannot be found, or cannot be read again, the plan is a full refresh.
    """
    node = plan.node
    why_rebuild = _why_not_readable_again(run, node, retraction)
    increments = {} if why_rebuild else _rows_in_streams(plan, retraction.removed)
    is_found = any(each.rows for each in increments.values())
    if not why_rebuild and not is_found and _is_still_in_bronze(run, retraction):
        why_rebuild = "its inputs no longer say which landed row each of theirs came from"
    notes = require_downstream_can_apply(run, retraction, {node.name: why_rebuild} if why_rebuild else None)
    if why_rebuild:
        return plan_update(run.lake, node, plan.stored, replace(plan.request, full_refresh=True)), notes
    return replace(plan, increments=increments, retractions=[retraction]), notes


def _why_not_readable_again(run: Run, node: Node, retraction: Retraction) -> str | None:
    """Why the table cannot take just these rows out and read them again, or None if it can."""
    comes_from_outside = retraction.removed.table == NO_BRONZE
    if comes_from_outside or any(flow.once for flow in node.table.flows):
        return "these rows cannot be read from a bronze table's stream again"
    # This table reads the rows again from all its streams. So for itself, the retraction is like one made in bronze.
    streams = {read.name for read in node.streams()}
    return why_untraceable(run.lake, node, replace(retraction, is_local=False), streams)


def _rows_in_streams(plan: Plan, ids: RowIds) -> dict[tuple[Flow, Read], Increment]:
    """For each of the table's streams, the rows that were made from the bronze rows with these ids."""
    increments = {}
    for flow, read in plan.increments:
        # Bronze has a row's id in its own two columns. A table downstream has it in the `SOURCE_ROW` columns.
        id_columns = (BATCH, ROW) if table_number(plan.inputs[read.name]) == ids.table else SOURCE_ROW
        increments[flow, read] = rows_named(plan.inputs[read.name], ids, id_columns)
    return increments


def _is_still_in_bronze(run: Run, retraction: Retraction) -> bool:
    """Whether bronze still has any of the retraction's rows. It has none if their files have been withdrawn."""
    tables = [
        each for each in map(run.lake.open, run.pipeline.bronze) if table_number(each) == retraction.removed.table
    ]
    return any(table and rows_named(table, retraction.removed, (BATCH, ROW)).rows for table in tables)
