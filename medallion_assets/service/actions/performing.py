"""Taking one action through its dry run, and later through its real run. The desk's worker calls both."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from medallion_assets.catalog.decisions import latest_update
from medallion_assets.corrections.fixing.committing import IS_BEHIND
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.service.actions import describing
from medallion_assets.service.actions.planning import OpenTable
from medallion_assets.service.actions.requests import ApplySheet, Request
from medallion_assets.service.actions.results import Action, TableStep
from medallion_assets.service.browsing.results import UNDOABLE_ACTIONS, HistoryEntry, Page
from medallion_assets.service.project import Project
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Observer

# The seconds before each try. Beside a continuous run, a table is behind its input for a moment after each new file.
_PAUSES_WHILE_BEHIND = (0, 0.3, 0.7, 1.3)


class Performed(Protocol):
    """The end of a recovery: each table's outcome by its name, and the errors that belong to no table."""

    @property
    def outcomes(self) -> Mapping[str, Outcome]: ...
    @property
    def errors(self) -> Sequence[str]: ...


# Performs a recovery in the project's lake, and tells the observer of each table.
Perform = Callable[[Project, Recovery, Observer], Performed]


@dataclass(frozen=True)
class Work:
    """What it takes to perform an action. It may have values from rows, so it is dropped as soon as the action ends."""

    request: Request
    recovery: Recovery

    @property
    def size(self) -> int:
        """About how many bytes of memory it takes."""
        picked = self.recovery.picked
        sheet = len(self.request.content) if isinstance(self.request, ApplySheet) else 0
        return sheet + 100 * (len(picked.row_ids) + len(picked.positions))


@dataclass
class Case:
    """All that the desk remembers of one action. Pages get only the `action`, which is replaced as a whole."""

    table: OpenTable
    action: Action
    work: Work | None
    # The files of the lake's record of erased rows when it started. Any erasure replaces them.
    erasures: Sequence[str]
    # The requests behind `Action.choices`.
    other_ways: list[Request] = field(default_factory=list)

    def preview(self, perform: Perform) -> Action:
        """Make the dry run, and return the action as ready or as refused."""
        assert self.work
        recovery = self.work.recovery
        node, outcome, action = self._run(perform, replace(recovery, dry_run=True, by=self.action.started_by))
        if not outcome.matched:
            return self._refused(action, outcome)
        pinned = replace(recovery, picked=replace(recovery.picked, matched=outcome.matched))
        self.work = replace(self.work, recovery=pinned)
        action = describing.with_rows(action, self.table, tuple(recovery.picked.row_ids), outcome)
        return replace(action, stage="ready", effect=describing.effect_of(node, outcome))

    def carry_out(self, perform: Perform) -> Action:
        """Make the real run, and return the action as done or as refused."""
        assert self.work
        recovery = replace(self.work.recovery, reason=self.action.reason, by=self.action.confirmed_by)
        before = latest_update(self.table.lake, self.table.project.pipeline.nodes[recovery.tables[0]])
        node, outcome, action = self._run(perform, recovery)
        action = replace(action, erased_rows=Page(total=action.erased_rows.total))
        if not outcome.matched:
            return self._refused(action, outcome)
        undoable = () if recovery.undo else self._own_entries(node, before)
        return replace(action, stage="done", effect=describing.effect_of(node, outcome), undoable=undoable)

    def _run(self, perform: Perform, recovery: Recovery) -> tuple[Node, Outcome, Action]:
        """Perform the recovery. Returns its own table with that table's outcome, and the action with its last steps."""
        pipeline = self.table.project.pipeline
        steps = {name: TableStep(name) for name in recovery.scope(pipeline, self.table.lake)}
        self.action = replace(self.action, steps=tuple(steps.values()))

        def show_progress(node: Node, outcome: Outcome | None) -> None:
            steps[node.name] = describing.step_of(node, outcome)
            self.action = replace(self.action, steps=tuple(steps.values()))

        own = recovery.tables[0]
        for pause in _PAUSES_WHILE_BEHIND:
            time.sleep(pause)
            performed = perform(self.table.project, recovery, show_progress)
            if not performed.outcomes[own].message.endswith(IS_BEHIND):
                break
        for name, outcome in performed.outcomes.items():
            show_progress(pipeline.nodes[name], outcome)
        return pipeline.nodes[own], performed.outcomes[own], replace(self.action, problem="\n".join(performed.errors))

    def _refused(self, action: Action, outcome: Outcome) -> Action:
        assert self.work
        ways = describing.other_ways(self.work.request, outcome)
        self.other_ways = list(ways.values())
        problem = describing.refusal_of(outcome)
        if action.problem:  # The run has broken before its first table, which then counts as skipped.
            problem = action.problem if outcome.status == "skipped" else f"{problem}\n{action.problem}"
        return replace(action, stage="refused", problem=problem, choices=tuple(ways), steps=(), effect=None)

    def _own_entries(self, node: Node, after_update: int) -> tuple[HistoryEntry, ...]:
        """The entries that this action has added to the table's history, one for each `Undo` that it takes."""
        entries = {
            (entry.update, entry.action): entry
            for entry in self.table.browser.history([node]).items
            if entry.update > after_update
            and entry.decided_by == self.action.confirmed_by
            and entry.action in UNDOABLE_ACTIONS
        }
        return tuple(entries.values())
