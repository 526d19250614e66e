"""What `medallion status` prints."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import click
from rich import box
from rich.table import Table
from rich.text import Text

from medallion_assets.catalog.owners.abandoned import AbandonedTable, abandoned_tables
from medallion_assets.catalog.profiles.anomalies import describe_anomalies
from medallion_assets.cli.summary import console, printable
from medallion_assets.corrections.erasing.remedies import Remedy, remedies_for
from medallion_assets.model.outcome import AnomalousDelivery
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.service.health.entries import Entry, entry_of
from medallion_assets.service.health.reading import HealthReader
from medallion_assets.service.health.table_health import Problem, TableHealth
from medallion_assets.service.project import Overrides
from medallion_assets.service.status import require_used

_COLOURS = {"ok": "green", "empty": "dim", "waiting": "yellow", "stale": "yellow", "anomalies": "yellow"}
_MOST_FILES = 20


def report(opened: OpenedPipeline, overrides: Overrides, selected: Sequence[str], in_json: bool) -> int:
    """Print the status of the selected tables, or of all. Returns the command's exit status."""
    found: list[Entry] = []
    unerased: list[Remedy] = []
    for project in opened.projects:
        lake, engine = project.lake_and_engine(overrides)
        if overrides.lake:
            require_used(project.pipeline, lake)
        reader = HealthReader(project.pipeline, lake, opened.made_elsewhere, overrides.show_sensitive)
        for node in project.pipeline.nodes.values():
            if not selected or node.name in selected:
                found.append(entry_of(project.pipeline, lake, engine, reader.health_of(node)))
        unerased += remedies_for(lake, project.pipeline, reader.unfinished_erasures)
    abandoned = abandoned_in(opened, overrides)
    if in_json:
        tables = {entry.health.name: as_json(entry) for entry in found}
        unfinished = [*map(asdict, dict.fromkeys(unerased))]
        left = {each.name: {"owner": each.owner, "stored": each.stored, "message": each.message} for each in abandoned}
        click.echo(json.dumps({"tables": tables, "unfinished_erasures": unfinished, "abandoned": left}))
    else:
        _show(found)
        for each in dict.fromkeys(unerased):
            console().print(printable(f"An erasure is not finished in {each.table}: {each.text}"), soft_wrap=True)
        show_abandoned(abandoned)
    return 1 if unerased or any(entry.health.has_serious_problem for entry in found) else 0


def abandoned_in(opened: OpenedPipeline, overrides: Overrides) -> list[AbandonedTable]:
    """The abandoned tables in the lakes of these pipelines. Pipelines that share a lake have to agree on a table."""
    by_lake: dict[str, list[AbandonedTable]] = {}
    for project in opened.projects:
        lake = project.lake(overrides)
        found = abandoned_tables(lake, project.pipeline)
        by_lake[lake.root.address] = [each for each in by_lake.get(lake.root.address, found) if each in found]
    return [table for tables in by_lake.values() for table in tables]


def show_abandoned(tables: Sequence[AbandonedTable]) -> None:
    for table in tables:
        for line in table.message.splitlines():
            console().print(printable(line), soft_wrap=True)


def as_json(entry: Entry) -> dict[str, Any]:
    health = entry.health
    status, failure = health.status, health.status.failure
    waits_for = health.blocker.table if health.blocker else entry.backlog.gate
    return {
        "state": entry.state,
        "rows": status.rows,
        "held": status.held,
        "released": status.released,
        "dismissed": status.dismissed,
        "fixed": health.corrections.fixed,
        "erased": health.corrections.erased,
        "withdrawn_files": health.corrections.withdrawn_files,
        "lost_decisions": health.corrections.lost,
        "rules": _rule_counts(health),
        "held_files": [{"file": file.file, "reason": file.reason} for file in status.held_back_files],
        "anomalies": [_delivery_as_json(delivery) for delivery in status.anomalies],
        "failure": failure and {"at": failure.at.isoformat(), "run_id": failure.run_id, "message": failure.message},
        "refusal": health.refusal,
        "missing_input": health.missing_input,
        "has_withdrawn_rows": health.corrections.has_withdrawn_rows,
        "waiting": {"files": entry.new_files, "rows": entry.backlog.rows, "for": waits_for},
    }


def _rule_counts(health: TableHealth) -> dict[str, dict[str, int | None]]:
    """The counts of each rule that rows have broken, and of each warning that some rows have no result of."""
    status = health.status
    counts: dict[str, dict[str, int | None]] = {name: asdict(rule) for name, rule in status.rules.items()}
    for name, rule in health.node.checks.items():
        if name in status.validated and status.uncounted(name):
            counts[name] = asdict(status.of_rule(name)) | {"uncounted": status.uncounted(name)}
        elif name in counts and rule.action == "warn" and name not in status.validated:
            counts[name]["warned"] = None  # Stored rows record only the warnings of their own table.
    return counts


def _delivery_as_json(delivery: AnomalousDelivery) -> dict[str, Any]:
    found = [{"column": each.column, "kind": each.kind, "message": each.sentence} for each in delivery.anomalies]
    return {"delivery": delivery.name, "published": delivery.is_published, "anomalies": found}


def _show(found: Sequence[Entry]) -> None:
    table = Table("table", "state", box=box.SIMPLE_HEAD, pad_edge=False)
    headings = ["held", "released"]
    headings += [word for word in ("dismissed", "fixed", "erased") if any(as_json(entry)[word] for entry in found)]
    for heading in ("rows", *headings):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("broken rules", overflow="fold")
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for entry in found:
        status = entry.health.status
        counts = [f"{count:,}" if count else "" for count in map(as_json(entry).get, headings)]
        rows = "" if status.rows is None else f"{status.rows:,}"
        state = Text(entry.state, _COLOURS.get(entry.state, "bold red"))
        table.add_row(status.name, state, rows, *counts, printable("\n".join(_rules(entry))))
    out = console()
    out.print(table)
    for entry in found:
        for line in _notes(entry):
            out.print(printable(f"{entry.health.name}: {line}"), soft_wrap=True)


def _rules(entry: Entry) -> Iterator[str]:
    """A line for each rule that rows have broken, such as "positive: 3 held, 1 released"."""
    for name, rule in _rule_counts(entry.health).items():
        counts = ", ".join(f"{count:,} {word}" for word, count in rule.items() if count)
        is_gone = name not in entry.health.node.checks and not rule["blocked"]
        yield f"{name}{' (an earlier rule)' if is_gone else ''}: {counts}"


def _notes(entry: Entry) -> Iterator[str]:
    """The lines about one table that are printed below the overview."""
    health, status, backlog = entry.health, entry.health.status, entry.backlog
    if health.refusal:
        yield health.refusal.removeprefix(f"{status.name} ")
    if status.failure:
        yield f"its update failed at {status.failure.at:%Y-%m-%d %H:%M} UTC. {status.failure.message}"
    for file in status.held_back_files[:_MOST_FILES]:
        yield f"{file.file} is held back: {file.reason}."
    if len(status.held_back_files) > _MOST_FILES:
        yield f"{len(status.held_back_files) - _MOST_FILES:,} more are held back. --json lists them all."
    yield from describe_anomalies(health.node, [each for each in status.anomalies if each.is_published])
    if any(map(status.uncounted, status.validated)):
        yield "uncounted rows are older than their warning, or than this release. A full refresh counts them."
    if health.corrections.has_withdrawn_rows:
        yield "it still has rows that were withdrawn or erased upstream, until its next update."
    if health.corrections.is_erasing:
        yield "its old versions still have erased rows, until its next update."
    if lost := health.corrections.lost:
        yield (
            f"fixes or dismissals that no longer find their rows: {len(lost):,}. "
            f"To give them up, run {health.corrections.undo_lost}"
        )
    if withdrawn := health.corrections.withdrawn_files:
        more = f", and {len(withdrawn) - _MOST_FILES:,} earlier ones" if withdrawn[_MOST_FILES:] else ""
        yield f"withdrawn: {', '.join(withdrawn[-_MOST_FILES:])}{more}."
    if health.missing_input:
        yield health.missing_input
    if blocker := health.blocker:
        why = "belongs to another pipeline" if blocker.problem is Problem.REFUSED else "has failed"
        yield f"waits for {blocker.table}, which {why}."
    elif backlog.gate:
        yield f"waits for {backlog.gate} to check the newest rows."
    if entry.new_files:
        yield f"files to load: {len(entry.new_files):,}, starting with {entry.new_files[0]}."
    if backlog.rows:
        yield f"new rows to read: {backlog.rows:,}."
    if backlog.other and not status.failure:
        yield f"{backlog.other}."
    if health.is_stale:
        yield "its newest data is older than its freshness allows."
