"""The result of one rule in one update: how many rows passed it and broke it, with examples."""

from dataclasses import dataclass, field, replace
from typing import Any

from medallion_quality.rules.rule import Action, Rule


@dataclass
class CheckResult:
    """The counts of one rule in one update. If `stops` is set, the update fails.

    `null` counts the failed rows for which the condition was NULL. `rejected` counts the failed rows that were kept out
    of the table, by this rule or another. Only `samples` and `hint` hold row values.
    """

    name: str
    action: Action
    passed: int = 0
    failed: int = 0
    null: int = 0
    stops: bool = False
    note: str = ""
    hint: str = ""
    samples: list[dict[str, Any]] = field(default_factory=list)
    rejected: int = 0

    @classmethod
    def of(cls, rule: Rule, rows: int, failed: int, null: int = 0, note: str = "") -> "CheckResult":
        """The result of a rule that was validated on `rows` rows, of which `failed` broke it."""
        stops = rule.tolerance.exceeded(failed, rows) if rule.tolerance else rule.action == "fail" and failed > 0
        return cls(rule.name, rule.action, rows - failed, failed, null, stops, note)

    def without_values(self) -> "CheckResult":
        """The result with only its counts. The note goes too, because it may quote a file."""
        return replace(self, note="", hint="", samples=[])

    @property
    def rows(self) -> int:
        return self.passed + self.failed

    @property
    def share(self) -> float:
        """The fraction of the rows that broke the rule."""
        return self.failed / self.rows if self.failed else 0.0
