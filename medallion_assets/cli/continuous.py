"""The command `medallion run --continuous`.

The command itself only supervises. The pipeline is opened and run by a worker process, because neither edited code nor
a new engine can be loaded into a process that has had the old one.
"""

import contextlib
import functools
import json
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from medallion_assets.cli import summary
from medallion_assets.cli.options import open_with, reporting
from medallion_assets.cli.serving.edits import Edits, write_listing
from medallion_assets.cli.serving.supervising import WANTS_SUCCESSOR, Supervisor, Worker, take_task
from medallion_assets.cli.serving.update_lines import UpdateLines
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster, describe_guard
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import dagster_instance
from medallion_assets.orchestration.in_process.selecting import selected_tables
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.service.continuous.loop import run_continuously
from medallion_assets.service.project import Project
from medallion_quality.errors import DefinitionError

_REFUSED_OPTIONS = {
    "full_refresh": "--full-refresh rebuilds a table once. Run it as a command of its own, also beside --continuous.",
    "job": "--job runs a job once. With --continuous, choose tables with --pipeline or --select.",
    "skip_tasks": "--skip-task is for jobs, and --continuous runs none.",
    "dry_run": "--dry-run shows what one run would do. Give it without --continuous.",
    "as_json": "--json describes a run that has ended. Beside --continuous, use medallion status --json.",
}


def with_continuous_option(run_once: Callable[..., None]) -> Callable[..., None]:
    """Give the command `run` the option --continuous, with which it supervises a worker and opens nothing itself."""

    @click.option("--continuous", is_flag=True, help="Keep running, and update tables as data arrives.")
    @functools.wraps(run_once)
    def run(continuous: bool, **options: Any) -> None:
        (_supervise if continuous else run_once)(**options)

    return run


@reporting
def _supervise(**options: Any) -> int:
    for name, refusal in _REFUSED_OPTIONS.items():
        if options[name]:
            raise DefinitionError(refusal)
    with tempfile.TemporaryDirectory() as temporary:
        listing = Path(temporary, "code.json")  # Only the worker learns which files the code reads.
        task = json.dumps({**options, "listing": listing}, default=str)
        worker = Worker(__name__, task, "updates the tables", "update")
        return Supervisor(worker, Edits(options["pipeline"], listing), _Printer().say).run()


@reporting
def work() -> int:
    """The worker: open the pipeline, and update its tables until the supervisor says to stop."""
    task, stop = take_task()
    options = json.loads(task)
    opened, overrides = open_with(Path(options["pipeline"]), options)
    write_listing(Path(options["listing"]), opened.code_files)
    project, tables = _project_and_tables(opened, options["select"])
    run = project.new_run(str(uuid.uuid4()), overrides, is_automatic=True)
    printer = _Printer()
    # Standard output is for our lines, so what a transform prints goes to standard error.
    with dagster_instance() as instance, contextlib.redirect_stdout(sys.stderr):
        user_assets = UserAssetsInDagster(project, instance, dagster_internals.graph_of_definitions(opened.defs))
        _require_no_guards(user_assets, [project.pipeline.nodes[name] for name in tables])
        count = "1 table" if len(tables) == 1 else f"{len(tables):,} tables"
        printer.say(f"Keeping {count} up to date on {run.engine}. Ctrl-C ends it.")
        for finished in run_continuously(run, tables, stop, user_assets, printer.observe):
            for error in finished.maintenance_errors:
                printer.say(error, is_problem=True)
    if stop.is_set():
        return 0
    printer.say("Starting a new process, to free the memory that Sail has kept.")
    return WANTS_SUCCESSOR


def _project_and_tables(opened: OpenedPipeline, select: Sequence[str]) -> tuple[Project, list[str]]:
    """The tables to keep up to date, and the one project that has them all."""
    selected = selected_tables(opened, select)
    chosen = []
    for project in opened.projects:
        if tables := [name for name in project.pipeline.nodes if not selected or name in selected]:
            chosen.append((project, tables))
    if not chosen:
        raise DefinitionError("The pipeline has no tables.")
    if len(chosen) > 1:
        names = " and ".join(project.name for project, _ in chosen)
        raise DefinitionError(
            f"--continuous runs the tables of one ma.definitions, and these are of {names}. "
            "Start one command for each, and name its tables with --select."
        )
    return chosen[0]


def _require_no_guards(user_assets: UserAssetsInDagster, nodes: Sequence[Node]) -> None:
    """Refuse a table behind a blocking check of the user's own. It would take data that the check has not seen."""
    for node in nodes:
        if guards := user_assets.guards_before(node):
            raise DefinitionError(
                f"{node.name} has to wait for {describe_guard(guards[0])}, and --continuous does not run your own "
                "checks. Name the other tables with --select, or use ma.definitions(continuous=True) in Dagster."
            )


class _Printer:
    """Prints lines with the time before them. Tables that are updated side by side call it from their own threads."""

    def __init__(self) -> None:
        self._output, self._errors = summary.console(), summary.console(stderr=True)
        self._lines = UpdateLines()
        self._started: dict[str, float] = {}
        self._lock = threading.Lock()

    def say(self, text: str, is_problem: bool = False) -> None:
        console, style = (self._errors, "red") if is_problem else (self._output, None)
        with contextlib.suppress(OSError):  # The terminal has been closed.
            console.print(f"{time.strftime('%H:%M:%S')} {summary.printable(text)}", soft_wrap=True, style=style)

    def observe(self, node: Node, outcome: Outcome | None) -> None:
        with self._lock:
            if outcome is None:
                self._started[node.name] = time.monotonic()
                return
            for line in self._lines.of(outcome, time.monotonic() - self._started[node.name]):
                self.say(line.text, line.is_problem)
