"""What every rule has in common, and the questions that each type of rule answers for itself.

The types that users declare are `Expectation`, `Unique`, `Reference` and `TableRule`, each in its own module. A new
type subclasses `Rule` and overrides the answers that differ. Code outside this folder asks those questions, and never
tests which type a rule is.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, get_args

from pyspark.sql import Column, DataFrame

from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver

Action = Literal["warn", "drop", "fail"]


def require_action(action: str) -> None:
    if action not in get_args(Action):
        raise DefinitionError(f"on_violation={action!r} is not one of 'warn', 'drop' or 'fail'.")


@dataclass(frozen=True)
class Tolerance:
    """How many rows of one update may be bad before the update fails: a number (int), or a share (float)."""

    limit: int | float

    @classmethod
    def parse(cls, given: int | float | str | None, argument: str = "tolerance") -> "Tolerance | None":
        """The tolerance for a user's value, such as 10, 0.05 or "5%". `argument` is its name, for the error message."""
        if given is None:
            return None
        if isinstance(given, str) and (percent := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", given)):
            if float(percent[1]) <= 100:
                return cls(float(percent[1]) / 100)
        elif (type(given) is int and given >= 0) or (isinstance(given, float) and 0 <= given < 1):
            return cls(given)
        raise DefinitionError(f"{argument}={given!r} is neither a number of rows, like 10, nor a share, like '5%'.")

    def exceeded(self, bad: int, rows: int) -> bool:
        """Whether `bad` rows out of `rows` are more than the limit allows."""
        if isinstance(self.limit, int):
            return bad > self.limit
        return bad > 0 and bad / rows > self.limit + 1e-15  # The margin allows for rounding in the division.

    def __str__(self) -> str:
        return f"{self.limit:,} rows" if isinstance(self.limit, int) else f"{self.limit * 100:g}%"


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A named check on a table. A plain `Rule` is a built-in check, whose result the product works out itself.

    `text` is the rule as a person reads it, and `where` is the file and line that declared it.
    """

    name: str
    action: Action
    text: str
    tolerance: Tolerance | None = None
    where: str = field(default="", compare=False, repr=False)

    # Whether each new row passes or breaks the rule, so that the result can be stored beside the row.
    is_row_level: ClassVar[bool] = False
    # Whether the rule is validated on the whole table, as it will be after the update.
    is_table_level: ClassVar[bool] = False
    # Whether a row's own values are enough to validate it. Only such a rule can be put on a view.
    needs_only_the_row: ClassVar[bool] = False
    # Whether the rule is about the table's data. The rule history and the report leave out the others.
    is_about_data: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or "\0" in self.name:
            raise DefinitionError(
                f"A rule needs a name, and {self.name!r} ({self.where}) is not a valid one.",
                has_location=bool(self.where),
            )
        require_action(self.action)
        if self.tolerance and self.action == "fail":
            raise DefinitionError(
                f"{self} fails on any row, so it cannot have a tolerance. Make it warn or drop.",
                has_location=bool(self.where),
            )

    def __str__(self) -> str:
        return f"the expectation {self.name!r}" + (f" ({self.where})" if self.where else "")

    @property
    def can_stop(self) -> bool:
        """Whether breaking the rule can fail an update."""
        return self.action == "fail" or self.tolerance is not None

    @property
    def users_sql(self) -> str | None:
        """The SQL that the user wrote for the rule, whose syntax has to be checked."""
        return None

    @property
    def reads_clock(self) -> bool:
        """Whether the same rows may pass today and break the rule tomorrow."""
        return False

    @property
    def other_table(self) -> str | None:
        """The other table that the rule reads."""
        return None

    @property
    def referenced_columns(self) -> Mapping[str, str]:
        """For each column of `other_table` that the rule looks values up in: the column whose values those are."""
        return {}

    @property
    def unique_columns(self) -> tuple[str, ...]:
        """The columns in which no two rows may have the same values."""
        return ()

    @property
    def converted_column(self) -> str | None:
        """The column whose text has to convert to its declared type. It is "" if one rule covers all columns."""
        return None

    @property
    def required_column(self) -> str | None:
        """The column that a contract's rule requires not to be NULL."""
        return None

    def definition(self) -> dict[str, Any]:
        """What decides the rule's results, as JSON. Lakes store a digest of it, so the keys must not change."""
        return {"name": self.name, "action": self.action, "tolerance": self.tolerance.limit if self.tolerance else None}

    def resolved(self, resolver: Resolver, columns: Sequence[str], other_tables: Mapping[str, DataFrame]) -> Self:
        """The rule with each column that it mentions spelled as in `columns`, the names that the rows really have."""
        return self

    def look_up(self, rows: DataFrame, other_tables: Mapping[str, DataFrame]) -> tuple[DataFrame, Column] | None:
        """For a row-level rule that reads another table: the rows joined to it, and the condition to meet."""
        return None

    def remedy(self, has_example_rows: bool) -> str:
        """What to tell a user whose update the rule has failed."""
        if self.tolerance:
            return "Correct the rule, or raise the tolerance"
        return "Correct the rule" + (", or make it drop to quarantine such rows" if has_example_rows else "")


@dataclass(frozen=True, kw_only=True)
class Notice(Rule):
    """A built-in check on how a table is kept, such as its freshness, rather than on its rows."""

    is_about_data = False
