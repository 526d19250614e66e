"""What an op that works on several tables tells Dagster: the run's tags, its log, and the tables' events."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import events_of, log_lines
from medallion_assets.orchestration.assets.partitions import partition_materializations
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.notices import set_notice, why_no_work
from medallion_assets.orchestration.runtime.resources import session_of
from medallion_assets.service.project import Project
from medallion_assets.service.recovery import Recovery

DECIDED_BY_TAG = "medallion/decided_by"


def report_start(context: dg.OpExecutionContext, recovery: Recovery) -> None:
    """Say whether the recovery is a dry run, and who has asked for it and why."""
    set_notice(context, "dry run" if recovery.dry_run else "")
    if recovery.dry_run:
        context.log.warning(marked_as_dry("this shows what would happen, and changes nothing."))
    if recovery.is_decision or recovery.by:
        person = recovery.signature.person
        dagster_internals.set_run_tag(context.instance, context.run, DECIDED_BY_TAG, person)
        line = f"Decided by {person}. Reason: {recovery.reason or 'none given'}"
        context.log.info(marked_as_dry(line) if recovery.dry_run else line)


def report_outcome(
    context: dg.OpExecutionContext, project: Project, node: Node, outcome: Outcome, recovery: Recovery | None = None
) -> Iterator[Any]:
    """Log a table's outcome and yield its events. A bundle's job has no `recovery`."""
    is_dry = bool(recovery and recovery.dry_run)
    # An export leaves its table unchanged, and has done its work all the same.
    notice = "" if recovery and recovery.export else why_no_work(outcome)
    set_notice(context, notice)
    if notice:
        context.log.warning(marked_as_dry(notice) if is_dry else notice)
    row_lines = _row_lines(outcome, project.samples)
    for line in [counts_line(outcome), *log_lines(outcome, project.samples), *row_lines]:
        context.log.info(marked_as_dry(line) if is_dry else line)
    # A recovery that was refused, and a dry run, have left the table as it was.
    was_refreshed = outcome.status != "skipped" and outcome.operation == "refresh"
    if is_dry or not (outcome.status == "updated" or was_refreshed):
        return
    lake = session_of(project, context).run.lake
    events = events_of(lake, node, outcome, project.samples)
    decision = {}
    if recovery and recovery.is_decision and node.name in recovery.tables:
        decision = {"decided_by": recovery.signature.person, "reason": recovery.reason}
    yield from partition_materializations(context.instance, lake, node, outcome)
    yield from (each.with_metadata({**each.metadata, **decision}) for each in events.materializations)
    yield from (each.with_metadata({**each.metadata, **decision}) for each in events.observations)
    yield from events.evaluations


def counts_line(outcome: Outcome) -> str:
    """A line for the run's log, such as "silver.orders: updated, 3 read, 2 written; positive fails for 1"."""
    counts = {word: getattr(outcome, f"rows_{word}") for word in ("read", "written", "quarantined", "removed")}
    line = f"{outcome.table}: {outcome.status}"
    line += "".join(f", {count:,} {word}" for word, count in counts.items() if count)
    line += "".join(f"; {each.name} fails for {each.failed:,}" for each in outcome.results if each.failed)
    return line


def marked_as_dry(text: str) -> str:
    return "\n".join(f"Dry run: {line}" if line else "" for line in text.split("\n"))


def _row_lines(outcome: Outcome, samples: bool) -> list[str]:
    """A line for each row that a correction lists. No value is logged, because an erasure cannot reach Dagster."""
    lines = [row.name if samples else f"row {row.id}" for row in outcome.listed_rows]
    if outcome.unlisted_count:
        lines.append(f"and {outcome.unlisted_count:,} more")
    if any(row.values for row in outcome.listed_rows):
        lines.append("Dagster would keep these rows' values for good. To see them: medallion erase with --dry-run")
    return [f"{outcome.table}: {line}" for line in lines]
