"""Dismissing quarantined rows, and undoing that.

A dismissed row stays in quarantine with the time of its dismissal, but it is no longer replayed or counted as held.
"""

from dataclasses import replace

from pyspark.sql import functions as F

from medallion_assets.catalog.decisions import Decision, Signature, listed_rows
from medallion_assets.catalog.layout.quarantine_columns import DISMISSED_AT
from medallion_assets.catalog.quarantine import is_held
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections.open_quarantine import Quarantine, operate_on_quarantine
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change, commit_change, with_decisions
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.update import Update
from medallion_resources.sources.column_names import FILE_PATH


def dismiss(
    run: Run, node: Node, where: str, signature: Signature, undo: bool = False, picked: Picked = NOTHING_PICKED
) -> Outcome:
    """Dismiss the `picked` rows, or else the held rows that meet the SQL condition `where`.

    With `undo`, make dismissed rows held again.
    """

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        can_change = F.col(DISMISSED_AT).isNotNull() if undo else is_held()
        if picked.undoes:
            decisions = [each.undone(signature) for each in picked.decisions_to_undo(quarantine.decisions, "dismiss")]
            rows = quarantine.select(can_change, ids=[each.subject for each in decisions])
        elif undo:
            rows = quarantine.select(can_change & quarantine.where(where))
            decisions = [row.decision("undo_dismiss", signature) for row in rows]
            decisions += [each.undone(signature) for each in _dismissals_without_rows(quarantine, where)]
        else:
            rows = quarantine.held_rows(where, picked)
            decisions = [row.decision("dismiss", signature) for row in rows]
        if not decisions:
            message = f"no {'dismissed' if undo else 'held'} row matches"
            notes = [] if undo else quarantine.why_none_is_held(where)
            return Outcome(node.name, "unchanged", "dismiss", message=message, notes=notes)
        dismissed_at = None if undo else decisions[0].decided_at
        write = quarantine.marked([row.id for row in rows], DISMISSED_AT, dismissed_at, can_change)
        message = f"rows {'held again' if undo else 'dismissed'}: {len(rows):,}"
        if len(decisions) > len(rows):
            message += f", and dismissals undone that have no row: {len(decisions) - len(rows):,}"
        outcome = Outcome(
            node.name,
            "updated",
            "dismiss",
            rows_decided=len(decisions),
            listed_rows=listed_rows(decisions),
            matched=picked.require_same_matches((each.subject for each in decisions), "rows"),
            message=message,
        )
        state = state_of(update.before)
        if undo and state.kind_name == "recomputed":  # Today's rules may let the rows through.
            state = replace(state, progress=replace(state.progress, has_reopened_rows=True))
        change = Change(outcome, state=state, companions=[write])
        return commit_change(update, run, node, with_decisions(update, node, change, decisions))

    return operate_on_quarantine(run, node, "dismiss", operate, is_undo=undo)


def _dismissals_without_rows(quarantine: Quarantine, where: str) -> list[Decision]:
    """The dismissals whose rows are not in quarantine, and that meet `where` by their row ids and files alone."""
    dismissals = quarantine.decisions.dismissals
    present = set(quarantine.rows.filter(F.col(DISMISSED_AT).isNotNull()).select(ROW_ID).toArrow()[ROW_ID].to_pylist())
    without_rows = {row_id: {FILE_PATH: each.file} for row_id, each in dismissals.items() if row_id not in present}
    return [dismissals[row_id] for row_id in quarantine.matching(without_rows, where)] if without_rows else []
