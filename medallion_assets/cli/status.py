"""What `medallion status` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.state import state_of
from medallion_assets.cli.summary import console, printable
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service import freshness
from medallion_assets.service.backlog import Backlog, backlog_of
from medallion_assets.service.status import Corrections, TableStatus, corrections_of, status_of
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine

_COLOURS = {"ok": "green", "empty": "dim", "waiting": "yellow", "stale": "yellow"}
_MOST_FILES = 20


@dataclass(frozen=True)
class Entry:
    """One table's status, with the work that waits for it and the failed table upstream that it `waits_for`."""

    node: Node
    status: TableStatus
    backlog: Backlog
    waits_for: str | None
    is_stale: bool
    corrections: Corrections

    @property
    def new_files(self) -> list[str]:
        held = {file.key for file in self.status.held_files}
        return [file.shown for file in self.backlog.files if file.key not in held]

    @property
    def state(self) -> str:
        if self.status.failure:
            return "failed"
        if self.status.held_files:
            return "files held back"
        if self.waits_for or self.backlog or self.backlog.gate:
            return "waiting"
        if self.status.rows is None:
            return "empty"
        return "stale" if self.is_stale else "ok"


def entries(pipeline: Pipeline, lake: Lake, engine: Engine, only: Sequence[str]) -> Iterator[Entry]:
    stale = {name for name, result in freshness.of_all(pipeline, lake) if result.failed}
    for name, node in pipeline.nodes.items():
        if not only or name in only:
            require_intact(lake, node, thorough=False)
            # Only Dagster knows whether the user's own assets have changed.
            upstream_assets = state_of(lake.open(name)).progress.upstream_assets or ""
            backlog = backlog_of(lake, node, RefreshRequest(engine, upstream_assets=upstream_assets))
            waits_for = last_failure.failed_upstream(pipeline, lake, name)
            yield Entry(node, status_of(lake, node), backlog, waits_for, name in stale, corrections_of(lake, node))


def as_json(entry: Entry) -> dict[str, Any]:
    status, failure = entry.status, entry.status.failure
    return {
        "state": entry.state,
        "rows": status.rows,
        "held": status.held,
        "released": status.released,
        "dismissed": status.dismissed,
        "fixed": entry.corrections.fixed,
        "erased": entry.corrections.erased,
        "withdrawn_files": entry.corrections.withdrawn_files,
        "rules": {name: asdict(rule) for name, rule in status.rules.items()},
        "held_files": [{"file": file.file, "reason": file.reason} for file in status.held_files],
        "failure": failure and {"at": failure.at.isoformat(), "run_id": failure.run_id, "message": failure.message},
        "has_withdrawn_rows": status.has_withdrawn_rows,
        "waiting": {"files": entry.new_files, "rows": entry.backlog.rows, "for": entry.waits_for or entry.backlog.gate},
    }


def show(found: Sequence[Entry]) -> None:
    table = Table("table", "state", box=box.SIMPLE_HEAD, pad_edge=False)
    closed = [word for word in ("dismissed", "fixed", "erased") if any(as_json(entry)[word] for entry in found)]
    headings = ["held", "released", *closed]
    for heading in ("rows", *headings):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("broken rules", overflow="fold")
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for entry in found:
        status = entry.status
        counts = [f"{count:,}" if count else "" for count in map(as_json(entry).get, headings)]
        rows = "" if status.rows is None else f"{status.rows:,}"
        state = Text(entry.state, _COLOURS.get(entry.state, "bold red"))
        table.add_row(status.name, state, rows, *counts, printable("\n".join(_rules(entry))))
    out = console()
    out.print(table)
    for entry in found:
        for line in _notes(entry):
            out.print(printable(f"{entry.status.name}: {line}"), soft_wrap=True)


def _rules(entry: Entry) -> Iterator[str]:
    for name, rule in entry.status.rules.items():
        counts = ", ".join(f"{count:,} {word}" for word, count in asdict(rule).items() if count)
        is_gone = name not in entry.node.checks and not rule.blocked
        yield f"{name}{' (an earlier rule)' if is_gone else ''}: {counts}"


def _notes(entry: Entry) -> Iterator[str]:
    status, backlog = entry.status, entry.backlog
    if status.failure:
        yield f"its update failed at {status.failure.at:%Y-%m-%d %H:%M} UTC. {status.failure.message}"
    for file in status.held_files[:_MOST_FILES]:
        yield f"{file.file} is held back: {file.reason}."
    if len(status.held_files) > _MOST_FILES:
        yield f"{len(status.held_files) - _MOST_FILES:,} more are held back. --json lists them all."
    if status.has_withdrawn_rows:
        yield "it still has rows that were withdrawn or erased upstream, until its next update."
    if entry.corrections.is_erasing:
        yield "its old versions still have erased rows, until its next update."
    if withdrawn := entry.corrections.withdrawn_files:
        more = f", and {len(withdrawn) - _MOST_FILES:,} earlier ones" if withdrawn[_MOST_FILES:] else ""
        yield f"withdrawn: {', '.join(withdrawn[-_MOST_FILES:])}{more}."
    if entry.waits_for:
        yield f"waits for {entry.waits_for}, which has failed."
    elif backlog.gate:
        yield f"waits for {backlog.gate} to check the newest rows."
    if entry.new_files:
        yield f"files to load: {len(entry.new_files):,}, starting with {entry.new_files[0]}."
    if backlog.rows:
        yield f"new rows to read: {backlog.rows:,}."
    if backlog.other and not status.failure:
        yield f"{backlog.other}."
    if entry.is_stale:
        yield "its newest data is older than its freshness allows."
