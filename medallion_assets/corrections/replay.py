"""Replay: sending held rows through the update pipeline again, with today's transform and rules.

A held row is released when its table keeps a row that was made from it. One that breaks a fail rule just stays held.
"""

from collections.abc import Collection
from dataclasses import replace

from pyspark.sql import Column

from medallion_assets.catalog.decisions import Decisions, Signature
from medallion_assets.catalog.layout.quarantine_columns import SCHEMA_NUMBER
from medallion_assets.catalog.quarantine import held_rules, is_held, read_quarantine, still_held
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.corrections.selecting import with_ids
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.update.altering.alter import after_altering
from medallion_assets.update.pipeline import update_table
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.planner import plan_update
from medallion_assets.update.retries import with_retries
from medallion_assets.update.work import HeldRows, Work
from medallion_assets.update.writers import evolution
from medallion_resources.delta.update import Update


def replay(
    run: Run, node: Node, dry_run: bool = False, picked: Picked = NOTHING_PICKED, signature: Signature | None = None
) -> Outcome:
    """Replay the `picked` rows, or else all held rows. A dry run counts those that would be released, and no more.

    If the `signature` has a reason, the table's history records the replay in the same commit.
    """

    def operate(update: Update) -> Outcome:
        if picked.row_ids:
            picked.require_all_held(run, node, held_rules(run.lake, node, picked.row_ids))
        matched = picked.require_same_matches(picked.row_ids, "rows")
        work = replay_work(update, run, node, Decisions.of(run.lake, node), ids=picked.row_ids or None)
        if work is None:
            return Outcome(node.name, "unchanged", "replay", message="nothing is in quarantine")
        record = [signature.decide("replay", None, None)] if signature and signature.reason and not dry_run else []
        outcome = update_table(replace(work, commits=not dry_run, new_decisions=record)).outcome
        if picked.row_ids:
            outcome = replace(outcome, still_held=still_held(run.lake, node, picked.row_ids), matched=matched)
        counts = f"{outcome.rows_released:,} of {outcome.rows_read:,} rows"
        if dry_run:
            message = f"{counts} would be released"
            return replace(outcome, status="unchanged", rows_written=0, rows_superseded=0, message=message)
        return replace(outcome, message=f"{counts} were released")

    alter_and_operate = after_altering(run, node, RefreshRequest(run.engine), operate, dry_run)
    return with_retries(run, node, "replay", alter_and_operate, only_reads=dry_run)


def replay_work(
    update: Update,
    run: Run,
    node: Node,
    decisions: Decisions,
    where: Column | None = None,
    ids: Collection[str] | None = None,
) -> Work | None:
    """The work that replays the held rows, or only those that meet `where` or have one of the `ids`.

    None if there is no such row.
    """
    plan = _plan_replay(update, run, node)
    stored = run.lake.open(node.quarantine_name)
    if stored is None or not stored.rows:
        return None
    quarantine = read_quarantine(run.engine, stored)
    chosen = quarantine.filter(is_held() if where is None else is_held() & where)
    if ids is not None:
        chosen = with_ids(update, run.engine, chosen, ids)
    counts = {}
    for number, rows in chosen.groupBy(SCHEMA_NUMBER).count().collect():
        # The rows of a view that is joined as a static input are validated again in every update anyway.
        if number is not None and not plan.kept.quarantine_schemas[number].is_static:
            counts[number] = rows
    return Work(update, run, plan, HeldRows(quarantine, chosen, counts), decisions) if counts else None


def _plan_replay(update: Update, run: Run, node: Node) -> Plan:
    """A plan, for the versions of the inputs that held rows are joined to. Raises `Refused` if there can be none."""
    if reason := node.table.kind.why_no_replay:
        raise Refused(reason)
    evolution.require_same_kind(node, update.before, full_refresh=False)
    plan = plan_update(run.lake, node, update.before, RefreshRequest(run.engine))
    if plan.waiting:
        raise Refused(f"cannot be replayed without {', '.join(plan.waiting)}.")
    if plan.waits_for_gate:
        raise Refused(f"cannot be replayed until {plan.waits_for_gate} has checked the newest rows. Run the pipeline.")
    if plan.from_scratch:
        raise Refused("has nothing to replay until it has been brought up to date. Run the pipeline first.")
    return replace(plan, operation="replay")
