"""Post-commit tasks: what a table still has to do after it has applied a retraction.

A *retraction* takes rows out of a table: a file is withdrawn, rows are erased, or a fix is undone. Two tasks cannot be
part of that commit:

- Releasing the quarantined rows whose unique key is free again.
- After an erasure, deleting the old table versions and other files that still have the erased values.

A sidecar file lists the retractions whose tasks are done. If a run crashes before that is written, the next run does
the tasks again.
"""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import functions as F

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.decisions import Decisions, decision_writes, has_decisions
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_assets.catalog.layout.sidecar_fields import FinishedRetractions
from medallion_assets.catalog.layout.state_fields import Retraction, StoredKind
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.quarantine import is_quarantine
from medallion_assets.catalog.sidecars import FINISHED_RETRACTIONS
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections.replay import replay_work
from medallion_assets.corrections.stale_fixes import stale_fixes
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import commit_write
from medallion_assets.update.pipeline import update_table
from medallion_assets.update.retries import with_retries
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import DRY_RUNS_FOLDER, LOOKUPS_FOLDER
from medallion_resources.delta.maintenance.scrubbing import Leftovers
from medallion_resources.delta.update import Update, Write


def unfinished_retractions(lake: Lake, node: Node) -> list[Retraction]:
    """The retractions that the table has applied, and whose post-commit tasks are not done yet."""
    retractions = state_of(lake.open(node.name)).retractions
    finished = FINISHED_RETRACTIONS.read(lake, node.name) if retractions else None
    done = set(finished.done) if finished else set()
    return [each for each in retractions if each.update not in done]


def run_pending_tasks(run: Run, node: Node, outcome: Outcome) -> Outcome:
    """Run the table's pending post-commit tasks, after an operation that had this `outcome`.

    Returns the outcome, with any rows that the tasks have released. No task runs after a failed or skipped operation.
    """
    if outcome.status in ("failed", "skipped") or not unfinished_retractions(run.lake, node):
        return outcome
    return with_retries(run, node, outcome.operation, lambda update: _run_tasks(update, run, node, outcome))


def _run_tasks(update: Update, run: Run, node: Node, outcome: Outcome) -> Outcome:
    retractions = unfinished_retractions(run.lake, node)
    if any(retraction.removed for retraction in retractions):
        released = _release_rows_with_freed_keys(update, run, node)
        if released:
            note = f"Rows released from quarantine because their unique key is free again: {released:,}."
            outcome = replace(outcome, status="updated", rows_released=released, notes=[*outcome.notes, note])
    erasures = [retraction for retraction in retractions if retraction.erases]
    if erasures and (deleted := _delete_erased_values(run, node, erasures)):
        note = f"Fixes deleted because their rows are gone, and may have had erased values: {deleted:,}."
        outcome = replace(outcome, notes=[*outcome.notes, note])
    done = [retraction.update for retraction in state_of(update.before).retractions]
    FINISHED_RETRACTIONS.write(run.lake, node.name, FinishedRetractions(done))
    return outcome


def _release_rows_with_freed_keys(update: Update, run: Run, node: Node) -> int:
    """Replay the held rows that broke a unique rule and no other drop rule. Returns how many were released."""
    drop_rules = {name: rule for name, rule in node.checks.items() if rule.action == "drop"}
    unique_rules = [name for name, rule in drop_rules.items() if rule.unique_columns]
    if not unique_rules or node.table.kind.why_no_replay:
        return 0
    broke_only_unique = F.arrays_overlap(BROKEN_RULES, F.array(*map(F.lit, unique_rules)))
    for name in drop_rules.keys() - set(unique_rules):
        broke_only_unique &= ~F.array_contains(BROKEN_RULES, name)
    work = replay_work(update, run, node, Decisions.of(run.lake, node), where=broke_only_unique)
    return update_table(work).outcome.rows_released if work else 0


def _delete_erased_values(run: Run, node: Node, erasures: Sequence[Retraction]) -> int:
    """Delete all that may still have values of erased rows: old data files, examples of failed rows, scratch files.

    Returns the number of fixes that were deleted, too.
    """
    delete_unused_stores(run.lake, node)
    lake, names = run.lake, node.stores
    if (quarantine := lake.open(node.quarantine_name)) and is_quarantine(
        quarantine
    ):  # It outlives the table's last drop rule.
        names = list(dict.fromkeys([*names, node.quarantine_name]))
    if has_decisions(lake, node):
        names.append(node.fixes_name)
    # List the files, commit, and only then delete. An update that is under way cannot commit after this commit, so
    # no later table version needs a listed file that is unused now.
    leftovers = [Leftovers.of(lake, name) for name in names]
    with Update(lake, node.name) as update:
        assert update.before
        state = state_of(update.before)
        results = [result.without_values() for result in state.results]
        stale = stale_fixes(update, run, node, erasures)
        state = replace(state, results=results, lost_decisions=sorted({*state.lost_decisions} - {*stale}))
        decisions = decision_writes(update, node, [], deleted=stale)
        commit_write(update, run.engine, Write(node.name, update.before.schema), state, decisions)
    for each in leftovers:
        each.scrub()
    last_failure.forget_row_values(lake, node.name)
    for folder in (LOOKUPS_FOLDER, DRY_RUNS_FOLDER):
        (lake.restricted_root / folder).delete()
    return len(stale)


def delete_unused_stores(lake: Lake, node: Node) -> None:
    """Delete the change table or snapshot table of an earlier kind, once the table has been rebuilt as today's kind."""
    recorded = Lineage(lake).stores(node.name)
    for store in (node.change_table, node.snapshot_table):
        is_unused = store in recorded and store not in node.stores and lake.location(store).exists()
        if is_unused and state_of(lake.open(node.name)).kind == StoredKind.of(node.table.kind):
            lake.drop(store)
