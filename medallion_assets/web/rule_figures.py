"""Each rule's figures for the report: what the lake holds now, from the table's status and the rule history."""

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
    """One rule in one update."""

    when: dt.datetime
    rows: int
    failed: int
    committed: bool

    @property
    def share(self) -> float:
        return self.failed / self.rows


@dataclass(frozen=True)
class RuleFigures:
    """One rule. `action` is None for a constraint, and for a rule that the table no longer has.

    As it reads today, it has `judged` so many rows, of which the table `kept` some although they broke it. It
    `is_partial` if the table also has rows that it judged in another wording, or never.
    """

    name: str
    action: str | None
    text: str
    status: RuleStatus
    judged: int = 0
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
    """`history` is the table's own, oldest first. With a selection, `only`, no other table is named."""
    # A backfill judges rows that are counted already.
    history = [entry for entry in history if entry["operation"] != "backfill"]
    committed = [entry for entry in history if entry["status"] != "failed"] if state.epoch else []
    # What was judged before the table last started afresh is no longer in it.
    since = started_at(state.epoch or 0)
    standing = [entry for entry in committed if entry["updated_at"] >= since]
    loads = {entry["updated_at"] for entry in standing if _is_load(entry)}
    earlier = [*state.progress.validated_by, state.progress.definition]
    is_edited = any(each.get(part, digest) != digest for each in earlier for part, digest in node.definition.items())
    by_rule: dict[str, list[Entry]] = defaultdict(list)
    for entry in standing if node.table.kind.is_incremental else committed:
        by_rule[entry["rule_name"]].append(entry)

    joined = {
        rule.name for read in node.all_reads() if read.view and not read.stream for rule in node.view_rules[read.view]
    }
    joined = joined if node.table.kind.is_incremental else set()
    on_table = {rule.name for rule in node.table_level_rules}
    figures = []
    for name, rule in node.checks.items():
        if not rule.is_about_data and name not in status.rules:
            continue
        # An entry with no wording is today's only if the table has had no other.
        wordings = (rule.text,) if is_edited else (rule.text, None)
        entries = [e for e in by_rule[name] if e.get("rule_text") in wordings and e["action"] == rule.action]
        counted = [entry for entry in entries if entry["updated_at"] >= since]
        is_partial = is_edited and bool(loads - {entry["updated_at"] for entry in counted})
        taken_out = state.taken_out
        if name in on_table | joined:  # Each update judges all of it again.
            counted, is_partial, taken_out = entries[-1:], False, TakenOut()
        judged = sum(entry["passed"] + entry["failed"] for entry in counted if _is_load(entry))
        kept = _kept(counted, status.of_rule(name)) if rule.action == "warn" else 0
        found = RuleFigures(
            name,
            "fail" if name == WITHIN_TOLERANCE else rule.action,
            _text(rule, only),
            status.of_rule(name),
            judged=max(0, judged - taken_out.rows),
            kept=max(0, kept - taken_out.warned.get(name, 0)),
            counts_removed_rows=bool(kept) and not taken_out.is_exact,
            is_partial=is_partial,
            history=_points(name, entries, status),
        )
        if not (only and name in joined):
            figures.append(found)
        elif found.is_broken:
            figures.append(replace(found, name="a rule on another table", text=""))
    for name, counts in status.rules.items():
        if name not in node.checks:
            is_constraint = counts.blocked and name.endswith("_constraint")
            text = "A constraint of the table" if is_constraint else "No longer a rule of this table"
            figures.append(RuleFigures(name, None, text, counts))
    return sorted(figures, key=lambda rule: (-rule.status.blocked, -rule.status.held - rule.kept))


def _is_load(entry: Entry) -> bool:
    return bool(entry["operation"] not in REVALIDATING and entry["passed"] + entry["failed"])


def _kept(entries: Sequence[Entry], status: RuleStatus) -> int:
    """How many rows broke a warning and entered the table."""
    if (estimate := estimated_rows_kept(entries, status.held)) is not None:
        return estimate
    return sum(entry["failed"] - entry["rejected"] for entry in entries)


def _points(name: str, entries: Sequence[Entry], status: TableStatus) -> list[Point]:
    """The loads, and the failed update that the rule stopped: once, however often it was tried."""
    points = [Point(e["updated_at"], e["passed"] + e["failed"], e["failed"], True) for e in entries if _is_load(e)]
    if failure := status.failure:
        points += [Point(failure.at, each.rows, each.failed, False) for each in failure.stopped_by if each.name == name]
    return points


def _text(rule: Rule, only: Sequence[str]) -> str:
    other = rule.other_table
    return rule.text.replace(other, "another table") if other and only and other not in only else rule.text
