"""Fixing quarantined rows: giving them other values, and validating them again.

A fix changes neither the input table nor the row in quarantine. It is recorded as a *decision* in `<table>_fixes`, and
applied whenever the row is read again. An incremental table replays the fixed rows, a recomputed table is recomputed,
and a bronze table parses the fixed text of its malformed records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.catalog.decisions import Decision, Decisions, Signature
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.quarantine import is_held
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections import fix_malformed, post_commit, sheets
from medallion_assets.corrections.open_quarantine import HeldRow, Quarantine, operate_on_quarantine
from medallion_assets.corrections.reach import require_downstream_can_apply
from medallion_assets.corrections.replay import replay_work
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.commit import Change, commit_change, with_decisions
from medallion_assets.update.pipeline import update_table
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.planning.traceability import why_untraceable
from medallion_assets.update.work import Work
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.increments import rows_named
from medallion_resources.delta.protocol.row_ids import (
    BATCH,
    NO_BRONZE,
    ROW,
    SOURCE_ROW,
    RowIds,
    parse_row_id,
    position,
    table_number,
)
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
    corrected `sheet` that `export` has written.
    """

    where: str = ""
    assignments: Sequence[str] = ()
    sheet: str = ""
    signature: Signature = field(default_factory=Signature)


def fix(run: Run, node: Node, request: Fix) -> Outcome:
    """Fix held rows, and release those that then pass the rules.

    A fix is recorded even if its row still breaks a rule, and the next fix of that row builds on it.
    """

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        notes: list[str] = []
        if request.sheet:
            rows, notes = sheets.read(Location.parse(request.sheet), quarantine.select(is_held()), quarantine.decisions)
        else:
            rows = quarantine.select(is_held() & quarantine.where(request.where), request.assignments)
        new = []
        for row in rows:
            if decision := _fix_decision(row, quarantine.decisions, request.signature):
                new.append(decision)
        if not new:
            if rows:
                message = "no value differs from what the rows have"
            elif request.sheet:
                message = "it holds none of the sheet's rows"
            else:
                message = "no held row matches"
            return Outcome(node.name, "unchanged", "fix", message=message, notes=notes)

        quarantine.require_types(rows)
        outcome = _apply_fixes(update, run, node, quarantine, new)
        message = f"rows fixed: {len(new):,}"
        if node.table.kind.is_incremental:
            message += f", of which released: {outcome.rows_released:,}"
        return replace(outcome, rows_decided=len(new), message=message, notes=[*outcome.notes, *notes])

    return post_commit.run_pending_tasks(run, node, operate_on_quarantine(run, node, "fix", operate))


def export(run: Run, node: Node, file: str, where: str = "") -> Outcome:
    """Write the held rows that can be fixed to a sheet, with the values that they have now."""

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        rows = quarantine.select(is_held() & quarantine.where(where or "TRUE"))
        fixable = [row for row in rows if row.fixable]
        if not run.is_dry:
            sheets.write(Location.parse(file), fixable, quarantine.decisions)
        notes = (
            [
                "Rows not exported, because they are a query's result and have no source row to fix: "
                f"{len(rows) - len(fixable):,}."
            ]
            if fixable != rows
            else []
        )
        return Outcome(node.name, "unchanged", "fix", message=f"rows written to {file}: {len(fixable):,}", notes=notes)

    return operate_on_quarantine(run, node, "fix", operate)


def undo_fix(run: Run, node: Node, where: str, signature: Signature, rebuild: bool = False) -> Outcome:
    """Undo the fixes of the rows that meet the SQL condition `where`, and validate the rows again.

    `where` sees the values that the rows had before they were fixed. A row that its fix had released is taken out of
    the table, and of the tables downstream. With `rebuild`, a table that cannot find such rows may be rebuilt.
    """

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        fixes = quarantine.decisions.fixes
        ids = quarantine.matching({row_id: each.detail for row_id, each in fixes.items()}, where)
        if not ids:
            return Outcome(node.name, "unchanged", "fix", message="no fixed row matches")
        new = []
        for row_id in ids:
            made = fixes[row_id]
            new.append(
                signature.on("undo_fix", row_id, made.file, old_values=made.new_values, new_values=made.old_values)
            )
        held = {row.id for row in quarantine.select(is_held())}
        released = [fixes[row_id] for row_id in ids if row_id not in held]
        outcome = _undo_fixes(update, run, node, quarantine, new, released, rebuild)
        return replace(outcome, rows_decided=len(new), message=f"fixes undone: {len(new):,}")

    return post_commit.run_pending_tasks(run, node, operate_on_quarantine(run, node, "fix", operate))


def _apply_fixes(update: Update, run: Run, node: Node, quarantine: Quarantine, fixes: Sequence[Decision]) -> Outcome:
    """Validate the fixed rows again, and record the fixes in the same commit."""
    if quarantine.is_bronze:
        return _commit_with_decisions(
            update, run, node, fix_malformed.stage(update, run, node, quarantine, fixes), fixes
        )
    decisions = quarantine.decisions + fixes
    if not node.table.kind.is_incremental:
        return _update_with_decisions(Work(update, run, _plan_fix(update, run, node), decisions=decisions), fixes)
    if work := replay_work(update, run, node, decisions, ids=[each.row_id or "" for each in fixes]):
        return _update_with_decisions(work, fixes)
    return _commit_with_decisions(update, run, node, Change(Outcome(node.name, "updated")), fixes)


def _undo_fixes(
    update: Update,
    run: Run,
    node: Node,
    quarantine: Quarantine,
    undone: Sequence[Decision],
    released: Sequence[Decision],
    rebuild: bool,
) -> Outcome:
    """Record that fixes are `undone`, and take the rows that those had `released` out of the table again."""
    decisions = quarantine.decisions + undone
    if not node.table.kind.is_incremental:
        return _update_with_decisions(Work(update, run, _plan_fix(update, run, node), decisions=decisions), undone)
    if not released:
        return _commit_with_decisions(update, run, node, Change(Outcome(node.name, "updated")), undone)
    retraction = _retraction(update, node, released, rebuild)
    if quarantine.is_bronze:
        notes = require_downstream_can_apply(run, retraction)
        change = fix_malformed.stage_undo(update, node, quarantine, retraction, [each.row_id or "" for each in undone])
        outcome = _commit_with_decisions(update, run, node, change, undone)
    else:
        plan, notes = _plan_to_validate_again(run, _plan_fix(update, run, node), replace(retraction, is_local=True))
        outcome = _update_with_decisions(Work(update, run, plan, decisions=decisions), undone)
    return replace(outcome, notes=[*outcome.notes, *notes])


def _update_with_decisions(work: Work, new_decisions: Sequence[Decision]) -> Outcome:
    """Run the update pipeline as a fix."""
    return update_table(replace(work, plan=replace(work.plan, operation="fix"), new_decisions=new_decisions)).outcome


def _commit_with_decisions(
    update: Update, run: Run, node: Node, change: Change, new_decisions: Sequence[Decision]
) -> Outcome:
    """Commit a fix that has no rows to transform or validate."""
    change = replace(change, outcome=replace(change.outcome, operation="fix"))
    return commit_change(update, run, node, with_decisions(update, node, change, new_decisions))


def _fix_decision(row: HeldRow, decisions: Decisions, signature: Signature) -> Decision | None:
    """The decision that gives the row its `new` values, or None if it has those values already."""
    if not row.fixable:
        raise Refused(_NO_SOURCE_ROW)
    current = row.current(decisions)
    old_values, new_values = {}, {}
    for name, value in row.new.items():
        if name in current and value == current[name]:
            continue
        if name not in row.fixable:
            raise DefinitionError(f"{name} cannot be fixed. The columns that can are {', '.join(row.fixable)}.")
        input_name = row.fixable[name]
        old_values[input_name] = current[name]
        new_values[input_name] = value
    if not new_values:
        return None
    return signature.on("fix", row.id, row.file, old_values=old_values, new_values=new_values, detail=row.values)


def _plan_fix(update: Update, run: Run, node: Node) -> Plan:
    """Plan the update for a fix. Raises `Refused` if the table has to wait, or is incremental and not up to date."""
    # Only Dagster knows whether the user's own assets have changed.
    request = RefreshRequest(run.engine, upstream_assets=state_of(update.before).progress.upstream_assets or "")
    plan = plan_update(run.lake, node, update.before, request)
    has_new_rows = node.table.kind.is_incremental and (plan.rows_read or plan.from_scratch or plan.retractions)
    if plan.has_to_wait or has_new_rows:
        raise Refused("has to be brought up to date for this. Run the pipeline first.")
    return plan


def _retraction(update: Update, node: Node, fixes: Sequence[Decision], rebuild: bool) -> Retraction:
    """The retraction that takes out every row which was made from the bronze rows of these fixes."""
    bronze_rows = [parse_row_id(each.row_id or "") for each in fixes]
    tables = {table for table, _, _ in bronze_rows}
    if len(tables) > 1:
        raise Refused("is left as it was: these rows come from several sources. Undo the fixes of one at a time.")
    ids = RowIds(tables.pop(), positions=sorted({position(batch, place) for _, batch, place in bronze_rows}))
    since = int(min(each.decided_at for each in fixes).timestamp() * 10**6)
    return Retraction(node.name, update.id, since, removed=ids, may_rebuild=rebuild)


def _plan_to_validate_again(run: Run, plan: Plan, retraction: Retraction) -> tuple[Plan, list[str]]:
    """A plan that takes the retraction's rows out and reads them from the table's streams again, and notes for users.

    If the rows cannot be found, or cannot be read again, the plan is a full refresh.
    """
    node, ids = plan.node, retraction.removed
    streams = {read.name for read in node.streams()}
    why_rebuild = why_untraceable(run.lake, node, replace(retraction, is_local=False), streams)
    if ids.table == NO_BRONZE or any(flow.once for flow in node.reads):
        why_rebuild = "these rows cannot be read from a bronze table's stream again"
    increments = {}
    if not why_rebuild:
        for flow, read in plan.increments:
            # Bronze has a row's id in its own two columns. A table downstream has it in the `SOURCE_ROW` columns.
            id_columns = (BATCH, ROW) if table_number(read.name) == ids.table else SOURCE_ROW
            increments[flow, read] = rows_named(plan.inputs[read.name], ids, id_columns)
        if not any(each.rows for each in increments.values()) and _is_still_in_bronze(run, retraction):
            why_rebuild = "the rows of its inputs can no longer be traced to their bronze rows"
    notes = require_downstream_can_apply(run, retraction, {node.name: why_rebuild} if why_rebuild else None)
    if why_rebuild:
        return plan_update(run.lake, node, plan.stored, replace(plan.request, full_refresh=True)), notes
    return replace(plan, increments=increments, retractions=[retraction]), notes


def _is_still_in_bronze(run: Run, retraction: Retraction) -> bool:
    """Whether bronze still has any of the retraction's rows. It has none if their files have been withdrawn."""
    tables = [run.lake.open(name) for name in run.pipeline.bronze if table_number(name) == retraction.removed.table]
    return any(table and rows_named(table, retraction.removed, (BATCH, ROW)).rows for table in tables)
