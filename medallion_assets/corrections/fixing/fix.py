"""Fixing quarantined rows: giving them other values, and validating them again.

A fix changes neither the input table nor the row in quarantine. It is recorded as a *decision* in `<table>_fixes`, and
applied whenever the row is read again. An incremental table replays the fixed rows, a recomputed table is recomputed,
and a bronze table parses the fixed text of its malformed records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.catalog.decisions import Decision, Decisions, Signature, listed_rows
from medallion_assets.catalog.quarantine import still_held
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.fixing import fix_malformed
from medallion_assets.corrections.fixing.committing import (
    commit_with_decisions,
    plan_fix,
    row_ids,
    update_with_decisions,
)
from medallion_assets.corrections.open_quarantine import HeldRow, Quarantine, operate_on_quarantine
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked, RowChoice
from medallion_assets.corrections.replay import replay_work
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change
from medallion_assets.update.work import HeldRows, Work
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.update import Update

_NO_SOURCE_ROW = (
    "is left as it was: some of these rows are held as a query's result, with no single source row to fix. "
    "Dismiss them, or correct the transform and replay them."
)


@dataclass(frozen=True)
class Fix:
    """A user's request to fix held rows.

    It is either `assignments` such as "town='Moss'" for the rows that meet the SQL condition `where`, or `picked` rows
    with their new values.
    """

    where: str = ""
    assignments: Sequence[str] = ()
    # Who makes the fix, and why.
    signature: Signature = field(default_factory=Signature)
    picked: Picked = NOTHING_PICKED


def fix(run: Run, node: Node, request: Fix) -> Outcome:
    """Fix held rows, and release those that then pass the rules.

    A fix is recorded even if its row still breaks a rule, and the next fix of that row builds on it.
    """

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        return fix_in_update(update, run, node, quarantine, request)

    outcome = operate_on_quarantine(run, node, "fix", operate)
    # A recomputed table may have applied an erasure in the same update, and then has old versions to delete.
    return post_commit.run_pending_tasks(run, node, outcome)


def fix_in_update(update: Update, run: Run, node: Node, quarantine: Quarantine, request: Fix) -> Outcome:
    """Make the request's decisions, and commit the update. A sheet may dismiss some rows while it fixes others."""
    choices = request.picked.choices
    rows = quarantine.held_rows(request.where, request.picked, request.assignments)
    fixes, dismissals = [], []
    for row in rows:
        choice = choices.get(row.id, RowChoice())
        if choice.dismisses:
            dismissals.append(row.decision("dismiss", request.signature, comment=choice.comment))
        elif decision := _fix_decision(row, quarantine.decisions, request):
            fixes.append(replace(quarantine.with_offsets(decision, row), comment=choice.comment))
    new = [*fixes, *dismissals]
    matched = request.picked.require_same_matches(row_ids(new), "rows")
    if not rows:
        notes = quarantine.why_none_is_held(request.where)
        return Outcome(node.name, "unchanged", "fix", message="no held row matches", notes=notes)
    if not new:
        return Outcome(node.name, "unchanged", "fix", message="no value differs from what the rows have")

    quarantine.require_types(rows, {row_id: choice.place for row_id, choice in choices.items()})
    outcome = _commit(update, run, node, quarantine, fixes, dismissals)
    message = f"rows fixed: {len(fixes):,}"
    if node.table.kind.is_incremental:
        message += f", of which released: {outcome.rows_released:,}"
    if dismissals:
        message += f"; rows dismissed: {len(dismissals):,}"
    return replace(
        outcome,
        rows_decided=len(new),
        listed_rows=listed_rows(new),
        still_held=still_held(run.lake, node, row_ids(fixes)),
        matched=matched,
        message=message,
    )


def _commit(
    update: Update,
    run: Run,
    node: Node,
    quarantine: Quarantine,
    fixes: Sequence[Decision],
    dismissals: Sequence[Decision],
) -> Outcome:
    """Validate the fixed rows again, mark the dismissed rows, and record all these decisions, in one commit."""
    new = [*fixes, *dismissals]
    decisions = quarantine.decisions + new
    if dismissals:
        quarantine.mark_dismissed(dismissals)
    change = Change(Outcome(node.name, "updated"))
    if fixes and quarantine.is_bronze:
        change = fix_malformed.stage(update, run, node, quarantine, fixes)
    elif fixes and not node.table.kind.is_incremental:
        return update_with_decisions(Work(update, run, plan_fix(update, run, node), decisions=decisions), new)
    elif fixes and (work := replay_work(update, run, node, decisions, ids=row_ids(fixes))):
        assert isinstance(work.scope, HeldRows)
        return update_with_decisions(replace(work, scope=replace(work.scope, quarantine=quarantine.rows)), new)
    if dismissals and not change.companions:
        change = replace(change, companions=[quarantine.rewritten()])
    return commit_with_decisions(update, run, node, change, new)


def _fix_decision(row: HeldRow, decisions: Decisions, request: Fix) -> Decision | None:
    """The decision that gives the row its `new` values, or None if it has those values already."""
    if not row.fixable_columns:
        raise Refused(_NO_SOURCE_ROW)
    current = row.current(decisions)
    old_values, new_values = {}, {}
    for name, value in row.new.items():
        if name in current and value == current[name] and not request.picked.may_replace_masked:
            continue
        if name not in row.fixable_columns:
            raise DefinitionError(f"{name} cannot be fixed. The columns that can are {', '.join(row.fixable_columns)}.")
        # The fix is applied to the input's rows. Quarantine has a column under another name where two would clash.
        input_name = row.fixable_columns[name]
        old_values[input_name] = current[name]
        new_values[input_name] = value
    if not new_values:
        return None
    # The record keeps the whole row as it was held, for the condition of an undo to be tested on.
    return row.decision("fix", request.signature, old_values=old_values, new_values=new_values, detail=row.values)
