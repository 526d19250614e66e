"""The rules of a table in words, each with its counts and its trend.

Every count of rows is from the table's status. The *entries* of the rule history, one for each rule in each update,
give only the trend, and tell whether a rule was there for every load. Only the table's latest updates are read.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medallion_assets.catalog.counts.recent_results import recent_entries
from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.state import own_state
from medallion_assets.model.builtin_checks import UNMATCHED, WITHIN_TOLERANCE
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import REVALIDATING
from medallion_assets.service.browsing.layouts import broken_rule
from medallion_assets.service.figures.joined_views import joined_rules
from medallion_assets.service.status import RuleStatus, TableStatus
from medallion_assets.service.tables.audience import Audience
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import started_at

# A row of `medallion.rule_results`.
Entry = dict[str, Any]
# The number of updates that a trend goes back.
TREND_UPDATES = 60
# The parts of a table's definition that its rules come from.
_PARTS_WITH_RULES = ("rules", "contract", "views", "kind", "files")


@dataclass(frozen=True)
class Point:
    """One rule's counts in one update, for the chart. `committed` is False for an update that failed."""

    when: dt.datetime
    rows: int
    failed: int
    committed: bool

    @property
    def share(self) -> float:
        return self.failed / self.rows


@dataclass(frozen=True)
class RuleFigures:
    """One rule, with what it asks in `words`. `action` is None for a constraint, and for a rule that has been removed.

    The rule `has_validated` some of the table's rows in its present wording. It `is_partial` if the table may have rows
    that it validated in an earlier wording, or never. `last_load` is set for a warning that the stored rows do not
    record, such as one of a view or of the table as a whole. It is shown in place of a count of those rows.
    """

    name: str
    action: str | None
    words: str
    status: RuleStatus
    has_validated: bool = False
    is_partial: bool = False
    last_load: Point | None = None
    history: list[Point] = field(default_factory=list)
    # How many rows may break the rule before an update fails, in words.
    tolerance: str = ""

    @property
    def rows(self) -> int:
        """The published and held rows that broke the rule."""
        return self.status.warned + self.status.held

    @property
    def may_have_more_rows(self) -> bool:
        """Whether the table has rows that may have broken this warning, and that `rows` does not count."""
        return self.action == "warn" and self.is_partial

    @property
    def is_broken(self) -> bool:
        is_uncounted = self.last_load is not None or self.may_have_more_rows
        has_warned = is_uncounted and any(point.failed for point in self.history)
        return has_warned or self.status != RuleStatus()


def rule_figures(lake: Lake, node: Node, status: TableStatus, audience: Audience) -> list[RuleFigures]:
    """The figures of each of the table's rules, the worst first."""
    state = own_state(node, lake.open(node.name))
    history = _TableHistory(node, state, recent_entries(lake, node.name, TREND_UPDATES))
    of_other_suppliers = joined_rules(node) if audience.only else set()
    figures = []
    for name, rule in node.checks.items():
        if name not in of_other_suppliers and (rule.is_about_data or name in status.rules):
            figures.append(_figures_of(node, rule, history, status))
    for name, counts in status.rules.items():
        if name not in node.checks:
            is_constraint = counts.blocked and name.endswith("_constraint")
            words = "A constraint of the table" if is_constraint else "No longer a rule of this table"
            figures.append(RuleFigures(name, None, words, counts))
    return sorted(figures, key=lambda rule: (-rule.status.blocked, -rule.rows))


class _TableHistory:
    """One table's latest committed entries in the rule history, and what tells which of them still count."""

    def __init__(self, node: Node, state: State, history: Sequence[Entry]) -> None:
        # When the table last started from scratch. The rows that were validated before that are no longer in it.
        self.since = started_at(state.epoch or 0)

        committed = []
        if state.epoch:  # A backfill is left out, because it validates rows that are counted already.
            committed = [entry for entry in history if entry["status"] != "failed" and entry["operation"] != "backfill"]
        current = [entry for entry in committed if entry["updated_at"] >= self.since]
        # The times of the updates that have brought the rows which the table has now.
        self.load_times = {entry["updated_at"] for entry in current if _validated_new_rows(entry)}

        # Whether any of the table's rows were validated by another definition than today's.
        edited_parts = set()
        for earlier in (*state.progress.validated_by, state.progress.definition):
            edited_parts |= {part for part, digest in node.definition.items() if earlier.get(part, digest) != digest}
        self.is_edited = bool(edited_parts)

        # Whether a rule may have been added or changed before the updates that were read, while the table had rows.
        times = {entry["updated_at"] for entry in history}
        has_earlier_loads = len(times) >= TREND_UPDATES and min(times) > self.since
        self.may_hide_edit = has_earlier_loads and not edited_parts.isdisjoint(_PARTS_WITH_RULES)

        # A recomputed table starts from scratch in each update. Its earlier entries are kept, for the chart.
        self._by_rule: dict[str, list[Entry]] = defaultdict(list)
        for entry in current if node.table.kind.is_incremental else committed:
            self._by_rule[entry["rule_name"]].append(entry)
        # By the time of each update: the rows that an inner join has dropped.
        self.unmatched = {entry["updated_at"]: entry["failed"] for entry in self._by_rule[UNMATCHED]}

    def entries_of(self, rule: Rule) -> list[Entry]:
        """The entries of this rule in its present wording and with its present action."""
        # An old entry may have no wording. It counts as today's only if the definition has not been edited.
        wordings = (rule.text,) if self.is_edited else (rule.text, None)
        entries = self._by_rule[rule.name]
        return [entry for entry in entries if entry.get("rule_text") in wordings and entry["action"] == rule.action]


def _figures_of(node: Node, rule: Rule, history: _TableHistory, status: TableStatus) -> RuleFigures:
    entries = history.entries_of(rule)
    is_after_join = rule in node.row_level_rules and rule.name != UNMATCHED
    points = _points(rule.name, entries, status, history.unmatched if is_after_join else {})
    loads = [point for point in points if point.committed and point.when >= history.since]
    figures = RuleFigures(
        rule.name,
        "fail" if rule.name == WITHIN_TOLERANCE else rule.action,
        broken_rule(node, rule.name).words,
        status.of_rule(rule.name),
        history=points,
        tolerance=str(rule.tolerance) if rule.tolerance and rule.name != WITHIN_TOLERANCE else "",
    )
    if status.validated.get(rule.name):
        return replace(figures, has_validated=True, is_partial=bool(status.uncounted(rule.name)))
    missed_loads = history.load_times - {entry["updated_at"] for entry in entries}
    may_have_missed_loads = history.may_hide_edit or (history.is_edited and bool(missed_loads))
    # A table without rows has none that broke a warning, whatever its last load had.
    shows_last_load = rule.action == "warn" and loads and status.accepted
    return replace(
        figures,
        has_validated=bool(loads),
        is_partial=may_have_missed_loads and not rule.is_table_level,
        last_load=loads[-1] if shows_last_load else None,
    )


def _validated_new_rows(entry: Entry) -> bool:
    """Whether the entry counts any rows, and is not that of a replay or a fix, which validate held rows again."""
    return bool(entry["operation"] not in REVALIDATING and entry["passed"] + entry["failed"])


def _points(
    name: str, entries: Sequence[Entry], status: TableStatus, unmatched: Mapping[dt.datetime, int]
) -> list[Point]:
    """The chart's points: each update with new rows, and the last failure if this rule caused it.

    An update's `unmatched` rows never reached the rule. They count among its rows, as in the share beside the chart.
    """
    points = []
    for entry in entries:
        if _validated_new_rows(entry):
            rows = entry["passed"] + entry["failed"] + unmatched.get(entry["updated_at"], 0)
            points.append(Point(entry["updated_at"], rows, entry["failed"], committed=True))
    if failure := status.failure:
        points += [Point(failure.at, each.rows, each.failed, False) for each in failure.stopped_by if each.name == name]
    return points
