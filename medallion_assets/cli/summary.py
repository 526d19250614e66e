"""What a run prints: progress while it works, then a table, or JSON."""

import json
import sys
import time
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from medallion_assets.model.builtin_checks import FILES_LOADED
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.in_process.finished import FinishedRun
from medallion_assets.service.jobs.notes import job_notes, mail_note
from medallion_assets.service.project import Project
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.engines.engine import Engine

_COLOURS = {"updated": "green", "unchanged": "dim", "skipped": "yellow", "failed": "bold red"}


def console(stderr: bool = False) -> Console:
    """A console that takes no markup from names and values, and does not squeeze piped output into 80 columns."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 10_000)


def printable(text: object) -> str:
    """The text with its control characters escaped, so that a value from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\u00a0" else repr(c)[1:-1] for c in str(text))


def print_error(message: object) -> None:
    console(stderr=True).print(printable(message), soft_wrap=True, style="red")


class Progress:
    """An observer of a run, which shows on standard error which tables are being updated, and how each ended."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._status = self._console.status("")
        # When each table that is being updated has started.
        self._started: dict[str, float] = {}

    def __call__(self, node: Node, outcome: Outcome | None) -> None:
        if outcome is None:
            self._started[node.name] = time.monotonic()
        else:
            seconds = time.monotonic() - self._started.pop(node.name)
            with Engine.not_starting():
                self._status.stop()
                self._console.print(f"{node.name}: {outcome.status} ({seconds:.1f} s)", style="dim")
        self._status.update(Text(", ".join(self._started)))
        if self._started and self._console.is_terminal:
            self._status.start()

    def close(self) -> None:
        self._status.stop()


def exit_status(finished: FinishedRun) -> int:
    """2 if a definition is wrong, 1 if anything failed or a table or file was held back, and otherwise 0."""
    outcomes = finished.outcomes.values()
    if any(outcome.wrong_definition for outcome in outcomes):
        return 2
    if finished.errors or any(outcome.status == "failed" or outcome.is_held_back for outcome in outcomes):
        return 1
    results = [result for outcome in outcomes for result in outcome.results]
    return 1 if any(result.name == FILES_LOADED and result.failed for result in results) else 0


def was_refused(finished: FinishedRun) -> bool:
    """Whether a correction was refused before it read any row. Its error is then all that there is to print."""
    attempted = [outcome for outcome in finished.outcomes.values() if outcome.status != "skipped"]
    if len(attempted) != 1:
        return False
    (outcome,) = attempted
    is_correction = outcome.operation not in ("refresh", "full_refresh", "backfill")
    return is_correction and outcome.status == "failed" and not (outcome.rows_read or outcome.results)


def as_json(finished: FinishedRun) -> dict[str, Any]:
    tables = {name: _table_as_json(finished.nodes[name], outcome) for name, outcome in finished.outcomes.items()}
    run: dict[str, Any] = {"run_id": finished.run_id, "tables": tables}
    if finished.is_dry:
        run["dry_run"] = True
    if finished.notes:
        run["notes"] = finished.notes
    if finished.errors:
        run["errors"] = finished.errors
    return run


def _table_as_json(node: Node, outcome: Outcome) -> dict[str, Any]:
    entry = outcome.summary(node.table.kind)
    if outcome.validated_held_rows or outcome.rows_released:
        entry["rows_released"] = outcome.rows_released
    if outcome.operation in ("fix", "dismiss"):
        entry["rows_decided"] = outcome.rows_decided
    if outcome.operation in ("withdraw", "erase") or outcome.rows_removed:
        entry["rows_removed"] = outcome.rows_removed
    if matching := [
        {"id": row.id, "file": row.file, "values": row.values} for row in outcome.listed_rows if row.values
    ]:
        entry["matching_rows"] = matching
    entry |= {"rules": {}, "checks": {}}
    if outcome.message:
        entry["message"] = outcome.message
    for result in outcome.results:
        counts = {"action": result.action, "failed": result.failed, "null": result.null}
        rule = node.checks.get(result.name)
        if rule and not rule.is_about_data:
            entry["checks"][result.name] = counts | {"note": _notes(result)}
        else:
            entry["rules"][result.name] = counts
    notes = [_notes(result) for result in outcome.results if result.failed and _notes(result)]
    if notes or outcome.notes:
        entry["notes"] = [*notes, *outcome.notes]
    return entry


def show(finished: FinishedRun) -> None:
    """Print a row for each table, and then the notes about the tables."""
    counts = _count_columns(finished)
    mark = "Dry run: " if finished.is_dry else ""
    table = Table("table", "status (dry run)" if finished.is_dry else "status", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in counts:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("failed rules", overflow="fold")
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    notes = []
    for name, outcome in finished.outcomes.items():
        broken = [result for result in outcome.results if result.failed]
        has_counts = outcome.status == "updated" or outcome.rows_read
        numbers = [getattr(outcome, f"rows_{count}") if has_counts else None for count in counts]
        cells = ["" if number is None else f"{number:,}" for number in numbers]
        rules = "\n".join(f"{printable(result.name)}: {result.failed:,} ({result.action})" for result in broken)
        table.add_row(name, Text(outcome.status, _COLOURS[outcome.status]), *cells, rules)
        if outcome.status != "failed":
            lines = [outcome.message, *_matching_rows(outcome)]
            lines += [line for result in broken for line in _notes(result).splitlines()]
            lines += [*outcome.notes, outcome.refresh_reason]
            notes += [f"{mark}{name}: {line}" for line in lines if line]
    out = console()
    out.print(table)
    for note in [*notes, *finished.notes]:
        out.print(printable(note), soft_wrap=True)
    if finished.is_dry:
        out.print("This was a dry run. It shows what would happen, and nothing has changed.", style="bold")


def _matching_rows(outcome: Outcome) -> list[str]:
    """A line for each row that a dry run of an erasure shows, with the row's values."""
    lines = [f"{row.name}: {json.dumps(row.values, ensure_ascii=False)}" for row in outcome.listed_rows if row.values]
    if lines and outcome.unlisted_count:
        lines.append(f"and {outcome.unlisted_count:,} more")
    return lines


def _count_columns(finished: FinishedRun) -> list[str]:
    """The counts of rows that get a column. A rare count gets one only if some table of the run has it."""
    counts = ["read", "written", "quarantined"]
    if any("rows_superseded" in node.table.kind.more_counts for node in finished.nodes.values()):
        counts.insert(2, "superseded")
    for count in ("deleted", "filtered", "skipped", "removed"):
        if any(getattr(outcome, f"rows_{count}") for outcome in finished.outcomes.values()):
            counts.append(count)
    return counts


def show_job_notes(projects: Sequence[Project]) -> None:
    """Print what the jobs of the projects' bundles cannot do here."""
    for project in projects:
        notes = [note for job in project.jobs for note in job_notes(job, project.skipped_tasks)]
        notes += [mail_note(job) for job in project.jobs if job.recipients and not project.mail_server]
        for note in notes:
            console().print(printable(note), soft_wrap=True, style="yellow")


def show_errors(finished: FinishedRun) -> None:
    of_tables = [outcome.message for outcome in finished.outcomes.values() if outcome.status == "failed"]
    for message in [*of_tables, *finished.errors]:
        print_error(f"\n{message}")


def _notes(result: CheckResult) -> str:
    return "\n".join(filter(None, (result.note, result.hint)))
