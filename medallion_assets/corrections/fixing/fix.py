"""Fixing quarantined rows: giving them other values, and validating them again.

A fix changes neither the input table nor the row in quarantine. It is recorded as a *decision* in `<table>_fixes`, and
applied whenever the row is read again. An incremental table replays the fixed rows, a recomputed table is recomputed,
and a bronze table parses the fixed text of its malformed records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.catalog.decisions import Decision, Decisions, Signature, listed_rows
from medallion_assets.catalog.quarantine import is_held, still_held
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.fixing import fix_malformed, sheets
from medallion_assets.corrections.fixing.committing import (
    commit_with_decisions,
    plan_fix,
    row_ids,
    update_with_decisions,
)
from medallion_assets.corrections.open_quarantine import HeldRow, Quarantine, operate_on_quarantine
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.corrections.replay import replay_work
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change
from medallion_assets.update.work import Work
from medallion_quality.errors import DefinitionError
from medallion_quality.masking import MASK, Mask
from medallion_resources.delta.update import Update
from medallion_resources.storage.location import Location

_NO_SOURCE_ROW = (
    "is left as it was: some of these rows are held as a query's result, with no single source row to fix. "
    "Dismiss them, or correct the transform and replay them."
)


@dataclass(frozen=True)
class Fix:
    """A user's request to fix held rows.

    It is either `assignments` such as "town='Moss'" for the rows that meet the SQL condition `where`, or the path of a
    corrected `sheet` that `export` has written, or `picked` rows with their new values.
    """

    where: str = ""
    assignments: Sequence[str] = ()
    sheet: str = ""
    # Who makes the fix, and why.
    signature: Signature = field(default_factory=Signature)
    picked: Picked = NOTHING_PICKED


def fix(run: Run, node: Node, request: Fix) -> Outcome:
    """Fix held rows, and release those that then pass the rules.

    A fix is recorded even if its row still breaks a rule, and the next fix of that row builds on it.
    """

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        notes: list[str] = []
        if request.sheet:
            rows, notes = sheets.read(Location.parse(request.sheet), quarantine.select(is_held()), quarantine.decisions)
        else:
            rows = quarantine.held_rows(request.where, request.picked, request.assignments)
        new = []
        for row in rows:
            if decision := _fix_decision(row, quarantine.decisions, request.signature):
                new.append(quarantine.with_offsets(decision, row))
        request.picked.require_no_decision_since(run, node, [row.id for row in rows if row.new])
        matched = request.picked.require_same_matches(row_ids(new), "rows")
        if not new:
            if rows:
                message = "no value differs from what the rows have"
            elif request.sheet:
                message = "it holds none of the sheet's rows"
            else:
                message, notes = "no held row matches", quarantine.why_none_is_held(request.where)
            return Outcome(node.name, "unchanged", "fix", message=message, notes=notes)

        quarantine.require_types(rows)
        outcome = _apply_fixes(update, run, node, quarantine, new)
        message = f"rows fixed: {len(new):,}"
        if node.table.kind.is_incremental:
            message += f", of which released: {outcome.rows_released:,}"
        return replace(
            outcome,
            rows_decided=len(new),
            listed_rows=listed_rows(new),
            still_held=still_held(run.lake, node, row_ids(new)),
            matched=matched,
            message=message,
            notes=[*outcome.notes, *notes],
        )

    outcome = operate_on_quarantine(run, node, "fix", operate)
    # A recomputed table may have applied an erasure in the same update, and then has old versions to delete.
    return post_commit.run_pending_tasks(run, node, outcome)


def export(run: Run, node: Node, file: str, where: str, mask: Mask) -> Outcome:
    """Write the held rows that can be fixed to a sheet, with the values that they have now."""

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        rows = quarantine.select(is_held() & quarantine.where(where or "TRUE"))
        fixable = [row for row in rows if row.fixable_columns]
        if not run.is_dry:
            sheets.write(Location.parse(file), fixable, quarantine.decisions, mask)
        notes = (
            [
                "Rows not exported, because they are a query's result and have no source row to fix: "
                f"{len(rows) - len(fixable):,}."
            ]
            if fixable != rows
            else []
        )
        if masked := dict.fromkeys(name for row in fixable for name in row.fixable_columns if mask.covers(name)):
            notes.append(
                f"The sheet has {MASK} for the values of {', '.join(masked)}. Type over it to fix a value, or "
                "export with --show-sensitive."
            )
        return Outcome(node.name, "unchanged", "fix", message=f"rows written to {file}: {len(fixable):,}", notes=notes)

    return operate_on_quarantine(run, node, "fix", operate, only_reads=True)


def _apply_fixes(update: Update, run: Run, node: Node, quarantine: Quarantine, fixes: Sequence[Decision]) -> Outcome:
    """Validate the fixed rows again, and record the fixes in the same commit."""
    if quarantine.is_bronze:
        return commit_with_decisions(
            update, run, node, fix_malformed.stage(update, run, node, quarantine, fixes), fixes
        )
    decisions = quarantine.decisions + fixes
    if not node.table.kind.is_incremental:
        return update_with_decisions(Work(update, run, plan_fix(update, run, node), decisions=decisions), fixes)
    if work := replay_work(update, run, node, decisions, ids=row_ids(fixes)):
        return update_with_decisions(work, fixes)
    return commit_with_decisions(update, run, node, Change(Outcome(node.name, "updated")), fixes)


def _fix_decision(row: HeldRow, decisions: Decisions, signature: Signature) -> Decision | None:
    """The decision that gives the row its `new` values, or None if it has those values already."""
    if not row.fixable_columns:
        raise Refused(_NO_SOURCE_ROW)
    current = row.current(decisions)
    old_values, new_values = {}, {}
    for name, value in row.new.items():
        if name in current and value == current[name]:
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
    return row.decision("fix", signature, old_values=old_values, new_values=new_values, detail=row.values)
