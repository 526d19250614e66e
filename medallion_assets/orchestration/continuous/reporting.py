"""Telling Dagster what a continuous run does, without flooding its event log.

A *report* of a table is what an ordinary run logs for it: materializations, check evaluations and a line of counts. A
table's updates are merged into one report a minute. News does not wait for that: a failure, the end of one, or a check
that turns from passed to failed or back.
"""

import collections
import contextlib
import math
import time
from dataclasses import dataclass, field

import dagster as dg

from medallion_assets.model.builtin_checks import FILES_LOADED
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.alerts.continuous import report_metadata
from medallion_assets.orchestration.assets.events import Events, events_of, failure_of, log_lines
from medallion_assets.orchestration.assets.partitions import partition_materializations
from medallion_assets.orchestration.continuous.merging import merged
from medallion_assets.orchestration.jobs.run_log import counts_line
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.resources import session_of
from medallion_assets.service.project import Project
from medallion_resources.errors import STORAGE_ERRORS

_SECONDS_BETWEEN_REPORTS = 60
# A warning may come and go with each update, so news has a limit too.
_SECONDS_BETWEEN_NEWS = 5


@dataclass
class _Table:
    """A table's outcomes that are still to be reported, oldest first, and what Dagster was last told about it."""

    node: Node
    unreported: list[Outcome] = field(default_factory=list)
    reported_at: float = -math.inf
    last_reported: Outcome | None = None
    failed_rules: set[str] = field(default_factory=set)

    def add(self, outcome: Outcome) -> None:
        if self.unreported and (both := merged(self.node, self.unreported[-1], outcome)):
            self.unreported[-1] = both
        else:
            self.unreported.append(outcome)

    def is_due(self) -> bool:
        has_news = any(self._is_news(outcome) for outcome in self.unreported)
        return time.monotonic() - self.reported_at >= (_SECONDS_BETWEEN_NEWS if has_news else _SECONDS_BETWEEN_REPORTS)

    def _is_news(self, outcome: Outcome) -> bool:
        last = self.last_reported
        if last is None or _condition(outcome) != _condition(last):
            return True
        if outcome.held_back_files is not None and outcome.held_back_files != last.held_back_files:
            return True
        for result in outcome.results:
            has_failed_before = result.name in self.failed_rules
            if result.failed and not has_failed_before:
                return True
            # The check of a drop rule keeps failing while rows are held, whatever the new rows are like.
            may_clear = result.action != "drop" or result.name == FILES_LOADED
            if result.rows and not result.failed and has_failed_before and may_clear:
                return True
        return False


def _condition(outcome: Outcome) -> str:
    """Whether the table is working, has failed, or waits for something."""
    return outcome.status if outcome.status in ("failed", "skipped") else "working"


class Reporter:
    """Collects the outcomes of a continuous run's updates, and reports each exactly once."""

    def __init__(self, project: Project, context: dg.OpExecutionContext) -> None:
        self._project = project
        self._context = context
        self._run = session_of(project, context).run
        self._tables = {name: _Table(node) for name, node in project.pipeline.nodes.items()}
        self._noted: collections.deque[Outcome] = collections.deque()

    def note(self, node: Node, outcome: Outcome | None) -> None:
        """The run's `Observer`. It sees each update as it ends, also one in a round that is then interrupted."""
        if outcome:
            self._noted.append(outcome)

    def report_what_is_due(self) -> None:
        self._collect()
        for table in self._tables.values():
            if table.is_due():
                self._report(table)

    def report_all(self) -> None:
        self._collect()
        for table in self._tables.values():
            self._report(table)

    def _collect(self) -> None:
        while self._noted:
            outcome = self._noted.popleft()
            self._tables[outcome.table].add(outcome)

    def _report(self, table: _Table) -> None:
        with contextlib.suppress(*STORAGE_ERRORS):  # The outcomes are kept until the lake can be read again.
            while table.unreported:
                outcome, events = table.unreported[0], Events()
                table.reported_at = time.monotonic()
                if outcome.status != "skipped":
                    events = events_of(self._run.lake, table.node, outcome, self._project.samples)
                table.last_reported = table.unreported.pop(0)
                if events.evaluations:
                    failed = [each for each in events.evaluations if not each.passed]
                    table.failed_rules = {str(each.metadata["rule"].value) for each in failed}
                self._log(table.node, outcome, events)

    def _log(self, node: Node, outcome: Outcome, events: Events) -> None:
        context, samples = self._context, self._project.samples
        for each in [
            *partition_materializations(context.instance, self._run.lake, node, outcome),
            *events.materializations,
        ]:
            dagster_internals.log_materialization(context, each)
        dagster_internals.log_evaluations_outside_run(context.instance, events.evaluations)
        failure = failure_of(self._run.lake, [outcome], self._run.id, samples) if outcome.status == "failed" else None
        metadata = report_metadata(node, events.evaluations, failure)
        dagster_internals.log_engine_event(context, counts_line(outcome), metadata)
        for line in log_lines(outcome, samples):
            context.log.info(line)
        if failure:
            context.log.error(failure.description)
