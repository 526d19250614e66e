"""The entries of `medallion status`: each table's health, the work that waits for it, and its state in a word."""

from dataclasses import dataclass, replace

from medallion_assets.catalog.renames.renaming import preview_rename
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import Backlog, backlog_of
from medallion_assets.service.health.table_health import Problem, TableHealth
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS

# The problems that are a state of their own, whether or not work waits for the table.
_STATES = {
    Problem.REFUSED: "refused",
    Problem.FAILED: "failed",
    Problem.INPUT_MISSING: "input missing",
    Problem.FILES_HELD_BACK: "files held back",
    Problem.ANOMALIES: "anomalies",
    Problem.BLOCKED: "waiting",
}


@dataclass(frozen=True)
class Entry:
    """One table in `medallion status`."""

    health: TableHealth
    backlog: Backlog

    @property
    def new_files(self) -> list[str]:
        """The landed files that have not been loaded yet, without those that are held back."""
        held_back = {file.key for file in self.health.status.held_back_files}
        return [file.shown for file in self.backlog.files if file.key not in held_back]

    @property
    def state(self) -> str:
        """The most serious thing that is true of the table."""
        problems = self.health.problems
        for problem in problems:
            if problem in _STATES:
                return _STATES[problem]
        if self.backlog or self.backlog.gate or Problem.HAS_WITHDRAWN_ROWS in problems:
            return "waiting"
        if Problem.NEVER_RUN in problems:
            return "empty"
        return "stale" if Problem.STALE in problems else "ok"


def entry_of(pipeline: Pipeline, lake: Lake, engine: Engine, health: TableHealth) -> Entry:
    """Add a table's backlog to its health. That looks at the table's source, but does not start the engine."""
    node, blocker = health.node, health.blocker
    if health.refusal or (blocker and blocker.problem is Problem.REFUSED):
        return Entry(health, Backlog(""))
    # Only Dagster knows whether the user's own assets have changed, so they count as unchanged.
    upstream_assets = state_of(lake.open(node.name)).progress.upstream_assets or ""
    backlog = backlog_of(lake, node, RefreshRequest(engine, upstream_assets=upstream_assets))
    if refusal_of_name := _refusal_of_name(pipeline, lake, node):
        backlog = replace(backlog, other=refusal_of_name)
    return Entry(health, backlog)


def _refusal_of_name(pipeline: Pipeline, lake: Lake, node: Node) -> str | None:
    """Why the next run will refuse the table because of a rename, be that declared or not. None if it will not."""
    try:
        preview_rename(lake, pipeline, node)
    except Refused as refusal:
        return f"the next run will refuse it. It {str(refusal).removesuffix('.')}"
    except STORAGE_ERRORS:
        pass  # The backlog counts the error as work.
    return None
