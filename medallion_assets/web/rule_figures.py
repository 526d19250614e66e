"""The numbers that the quality report shows for each rule of a table.

The rows in quarantine are counted in the table's status. The rows that a rule has validated, and those that broke a
warning and were kept, are added up from the *entries* of the rule history: one for each rule in each update.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medallion_assets.catalog.layout.state_fields import State, TakenOut
from medallion_assets.catalog.migrations.history_format_1 import estimated_rows_kept
from medallion_assets.model.builtin_checks import WITHIN_TOLERANCE
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import REVALIDATING
from medallion_assets.service.status import RuleStatus, TableStatus
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.update import started_at

# A row of `medallion.rule_results`.
Entry = dict[str, Any]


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
    """One rule's part of the report. `action` is None for a constraint, and for a rule that the table no longer has.

    In its present wording, the rule has `validated` so many rows, of which the table `kept` some although they broke
    it. It `is_partial` if the table also has rows that it validated in an earlier wording, or never.
    """

    name: str
    action: str | None
    text: str
    status: RuleStatus
    validated: int = 0
    kept: int = 0
    is_partial: bool = False
    # Whether `kept` may count rows that have since been withdrawn or erased.
    counts_removed_rows: bool = False
    history: list[Point] = field(default_factory=list)

    @property
    def is_broken(self) -> bool:
        return bool(self.kept or self.status != RuleStatus())


def rule_figures(
    node: Node, state: State, status: TableStatus, history: Sequence[Entry], only: Sequence[str]
) -> list[RuleFigures]:
    """The figures of each of the table's rules, the worst first.

    `history` has the table's own entries, oldest first. If the report is `only` for some tables, it names no other.
    """
    table_history = _TableHistory(node, state, history)
    # An incremental table validates all rows of a joined view again in each update, as it does its table-level rules.
    of_joined_views = _rules_of_joined_views(node) if node.table.kind.is_incremental else set()
    validated_in_full = of_joined_views | {rule.name for rule in node.table_level_rules}

    figures = []
    for name, rule in node.checks.items():
        if not rule.is_about_data and name not in status.rules:
            continue
        found = _figures_of(rule, table_history, status, only, is_validated_in_full=name in validated_in_full)
        if not (only and name in of_joined_views):
            figures.append(found)
        elif found.is_broken:
            figures.append(replace(found, name="a rule on another table", text=""))
    for name, counts in status.rules.items():
        if name not in node.checks:
            is_constraint = counts.blocked and name.endswith("_constraint")
            text = "A constraint of the table" if is_constraint else "No longer a rule of this table"
            figures.append(RuleFigures(name, None, text, counts))
    return sorted(figures, key=lambda rule: (-rule.status.blocked, -rule.status.held - rule.kept))


class _TableHistory:
    """One table's committed entries in the rule history, and what is needed to tell which of them still count."""

    def __init__(self, node: Node, state: State, history: Sequence[Entry]) -> None:
        # The rows that retractions have taken out of the table, and that the entries still count.
        self.taken_out = state.taken_out
        # When the table last started from scratch. The rows that were validated before that are no longer in it.
        self.since = started_at(state.epoch or 0)

        committed = []
        if state.epoch:  # A backfill is left out, because it validates rows that are counted already.
            committed = [entry for entry in history if entry["status"] != "failed" and entry["operation"] != "backfill"]
        current = [entry for entry in committed if entry["updated_at"] >= self.since]
        # The times of the updates that have brought the rows which the table has now.
        self.load_times = {entry["updated_at"] for entry in current if _validated_new_rows(entry)}

        # Whether any of the table's rows were validated by another definition than today's.
        self.is_edited = False
        for earlier in (*state.progress.validated_by, state.progress.definition):
            if any(earlier.get(part, digest) != digest for part, digest in node.definition.items()):
                self.is_edited = True

        # A recomputed table starts from scratch in each update. Its earlier entries are kept, for the chart.
        self._by_rule: dict[str, list[Entry]] = defaultdict(list)
        for entry in current if node.table.kind.is_incremental else committed:
            self._by_rule[entry["rule_name"]].append(entry)

    def entries_of(self, rule: Rule) -> list[Entry]:
        """The entries of this rule in its present wording and with its present action."""
        # An old entry may have no wording. It counts as today's only if the definition has not been edited.
        wordings = (rule.text,) if self.is_edited else (rule.text, None)
        entries = self._by_rule[rule.name]
        return [entry for entry in entries if entry.get("rule_text") in wordings and entry["action"] == rule.action]


def _figures_of(
    rule: Rule, history: _TableHistory, status: TableStatus, only: Sequence[str], is_validated_in_full: bool
) -> RuleFigures:
    """If each update validates all of the rule's rows again, only its last entry counts. Otherwise they add up."""
    entries = history.entries_of(rule)
    if is_validated_in_full:
        counted = entries[-1:]
        is_partial = False
        taken_out = TakenOut()
    else:
        counted = [entry for entry in entries if entry["updated_at"] >= history.since]
        missed_loads = history.load_times - {entry["updated_at"] for entry in counted}
        is_partial = history.is_edited and bool(missed_loads)
        taken_out = history.taken_out
    validated = sum(entry["passed"] + entry["failed"] for entry in counted if _validated_new_rows(entry))
    kept = _rows_kept(counted, status.of_rule(rule.name)) if rule.action == "warn" else 0
    return RuleFigures(
        rule.name,
        "fail" if rule.name == WITHIN_TOLERANCE else rule.action,
        _rule_text(rule, only),
        status.of_rule(rule.name),
        validated=max(0, validated - taken_out.rows),
        kept=max(0, kept - taken_out.warned.get(rule.name, 0)),
        counts_removed_rows=bool(kept) and not taken_out.is_exact,
        is_partial=is_partial,
        history=_points(rule.name, entries, status),
    )


def _rules_of_joined_views(node: Node) -> set[str]:
    """The names of the rules of the views that the table reads as static inputs."""
    names: set[str] = set()
    for read in node.all_reads():
        if read.view and not read.stream:
            names.update(rule.name for rule in node.view_rules[read.view])
    return names


def _validated_new_rows(entry: Entry) -> bool:
    """Whether the entry counts any rows, and is not that of a replay or a fix, which validate held rows again."""
    return bool(entry["operation"] not in REVALIDATING and entry["passed"] + entry["failed"])


def _rows_kept(entries: Sequence[Entry], status: RuleStatus) -> int:
    """How many rows broke a warning and entered the table."""
    if (estimate := estimated_rows_kept(entries, status.held)) is not None:
        return estimate
    return sum(entry["failed"] - entry["rejected"] for entry in entries)


def _points(name: str, entries: Sequence[Entry], status: TableStatus) -> list[Point]:
    """The chart's points: each update with new rows, and the last failure if this rule caused it."""
    points = []
    for entry in entries:
        if _validated_new_rows(entry):
            rows = entry["passed"] + entry["failed"]
            points.append(Point(entry["updated_at"], rows, entry["failed"], committed=True))
    if failure := status.failure:
        points += [Point(failure.at, each.rows, each.failed, False) for each in failure.stopped_by if each.name == name]
    return points


def _rule_text(rule: Rule, only: Sequence[str]) -> str:
    """The rule's text, without the name of any table that is outside the report's selection."""
    other = rule.other_table
    return rule.text.replace(other, "another table") if other and only and other not in only else rule.text
