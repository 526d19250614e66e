"""What a table owes after it has taken up an amendment: freed keys go to held rows, and erased rows leave no trace.

Neither fits in the amendment's own commit. A note says how far they are done, so that a crash only puts them off.
"""

from dataclasses import replace

from pyspark.sql import functions as F

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.decisions import Decisions, is_recorded
from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_assets.catalog.layout.sidecar_fields import FinishedRetractions
from medallion_assets.catalog.layout.state_fields import Retraction
from medallion_assets.catalog.quarantine import is_quarantine
from medallion_assets.catalog.sidecars import FINISHED_RETRACTIONS
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections.replay import replay_work
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import commit_write
from medallion_assets.update.pipeline import update_table
from medallion_assets.update.retries import with_retries
from medallion_resources.delta.dry_run import DRY_RUNS_FOLDER
from medallion_resources.delta.lake import LOOKUPS_FOLDER, Lake
from medallion_resources.delta.maintenance.scrubbing import Leftovers
from medallion_resources.delta.update import Update, Write


def owed(lake: Lake, node: Node) -> list[Retraction]:
    """The amendments that the table has taken up, and whose aftercare is not done."""
    retractions = state_of(lake.open(node.name)).retractions
    finished = FINISHED_RETRACTIONS.read(lake, node.name) if retractions else None
    done = set(finished.done) if finished else set()
    return [each for each in retractions if each.update not in done]


def finish(run: Run, node: Node, outcome: Outcome) -> Outcome:
    """Do what is owed after the operation that had this outcome, and add what came of it."""

    def operate(update: Update) -> Outcome:
        retractions, result = owed(run.lake, node), outcome
        if any(each.removed for each in retractions) and (released := _give_freed_keys(update, run, node)):
            note = f"Held rows that got a key that had come free: {released:,}."
            result = replace(result, status="updated", rows_released=released, notes=[*outcome.notes, note])
        if any(each.erases for each in retractions):
            _scrub(run, node)
        done = [each.update for each in state_of(update.before).retractions]
        FINISHED_RETRACTIONS.write(run.lake, node.name, FinishedRetractions(done))
        return result

    if outcome.status in ("failed", "skipped") or not owed(run.lake, node):
        return outcome
    return with_retries(run, node, outcome.operation, operate)


def _give_freed_keys(update: Update, run: Run, node: Node) -> int:
    """Replay the rows that only a unique rule keeps out."""
    drops = {name: rule for name, rule in node.checks.items() if rule.action == "drop"}
    unique = [name for name, rule in drops.items() if rule.unique_columns]
    if not unique or node.table.kind.why_no_replay:
        return 0
    lost_only_a_key = F.arrays_overlap(BROKEN_RULES, F.array(*map(F.lit, unique)))
    for name in drops.keys() - set(unique):
        lost_only_a_key &= ~F.array_contains(BROKEN_RULES, name)
    work = replay_work(update, run, node, Decisions.of(run.lake, node), where=lost_only_a_key)
    return update_table(work).outcome.rows_released if work else 0


def _scrub(run: Run, node: Node) -> None:
    lake, names = run.lake, node.stores
    if (held := lake.open(node.quarantine_name)) and is_quarantine(held):  # It outlives the table's last drop rule.
        names = list(dict.fromkeys([*names, node.quarantine_name]))
    names += [node.fixes_name] if is_recorded(lake, node) else []
    leftovers = [Leftovers.of(lake, name) for name in names]
    with Update(lake, node.name) as update:
        assert update.before
        state = state_of(update.before)
        results = [result.without_values() for result in state.results]
        commit_write(update, run.engine, Write(node.name, update.before.schema), replace(state, results=results))
    for each in leftovers:
        each.scrub()
    last_failure.forget_row_values(lake, node.name)
    for folder in (LOOKUPS_FOLDER, DRY_RUNS_FOLDER):
        (lake.root / folder).delete()
