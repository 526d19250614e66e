"""The kinds of rule, and what judging one gives."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from medallion_quality.errors import DefinitionError

Action = Literal["warn", "drop", "fail"]


def require_action(action: str) -> None:
    if action not in get_args(Action):
        raise DefinitionError(f"on_violation={action!r} is not one of 'warn', 'drop' or 'fail'.")


@dataclass(frozen=True)
class Tolerance:
    """How many rows of one update may be bad before it fails: a number of them, or a share."""

    limit: int | float

    @classmethod
    def parse(cls, given: int | float | str | None, argument: str = "tolerance") -> "Tolerance | None":
        if given is None:
            return None
        if isinstance(given, str) and (percent := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", given)):
            if float(percent[1]) <= 100:
                return cls(float(percent[1]) / 100)
        elif (type(given) is int and given >= 0) or (isinstance(given, float) and 0 <= given < 1):
            return cls(given)
        raise DefinitionError(f"{argument}={given!r} is neither a number of rows, like 10, nor a share, like '5%'.")

    def exceeded(self, bad: int, rows: int) -> bool:
        return bad > self.limit if isinstance(self.limit, int) else bad > 0 and bad / rows > self.limit + 1e-15

    def __str__(self) -> str:
        return f"{self.limit:,} rows" if isinstance(self.limit, int) else f"{self.limit * 100:g}%"


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A named check on a table. `text` is how a person reads it, and `where` the file and line that declared it."""

    name: str
    action: Action
    text: str
    tolerance: Tolerance | None = None
    where: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or "\0" in self.name:
            raise DefinitionError(f"A rule needs a name, and {self.name!r} ({self.where}) is none.")
        require_action(self.action)
        if self.tolerance and self.action == "fail":
            raise DefinitionError(f"{self} fails on any row, so it cannot have a tolerance. Make it warn or drop.")

    def __str__(self) -> str:
        return f"the expectation {self.name!r}" + (f" ({self.where})" if self.where else "")

    @property
    def can_stop(self) -> bool:
        return self.action == "fail" or self.tolerance is not None


@dataclass(frozen=True, kw_only=True)
class Expectation(Rule):
    """A Spark SQL condition that each row must make TRUE."""

    condition: str


@dataclass(frozen=True, kw_only=True)
class ColumnRule(Expectation):
    """An expectation that a contract made for one of its columns."""

    column: str
    kind: Literal["type", "not_null", "value", "local_time"]


@dataclass(frozen=True, kw_only=True)
class Unique(Rule):
    """No two rows may have the same values in these columns."""

    columns: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Reference(Rule):
    """Each row's `columns` must match the columns `to` of a row in another `table`."""

    columns: tuple[str, ...]
    table: str
    to: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class TableRule(Rule):
    """An aggregate of the whole table must be TRUE or, given another table, equal that table's aggregate."""

    aggregate: str
    table: str | None = None
    other_aggregate: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.action == "drop":
            raise DefinitionError(f"{self} is about the whole table, so it has no rows to drop. Use 'warn' or 'fail'.")


@dataclass(frozen=True, kw_only=True)
class Notice(Rule):
    """A check on how a table is kept, such as its freshness, rather than on its rows."""


@dataclass
class CheckResult:
    """How one rule fared in one update. If it `stops`, the update fails.

    `null` counts those of the failed rows for which the rule was NULL, and `rejected` those that this or another rule
    kept out of the table. Only `samples` and `hint` hold row values.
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
        stops = rule.tolerance.exceeded(failed, rows) if rule.tolerance else rule.action == "fail" and failed > 0
        return cls(rule.name, rule.action, rows - failed, failed, null, stops, note)

    def without_values(self) -> "CheckResult":
        """Just the counts. Even a note may quote a file."""
        return replace(self, note="", hint="", samples=[])

    @property
    def rows(self) -> int:
        return self.passed + self.failed

    @property
    def share(self) -> float:
        return self.failed / self.rows if self.failed else 0.0
