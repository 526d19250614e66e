"""Expectations: rules that are a SQL condition on one row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from pyspark.sql import DataFrame

from medallion_quality import plan_text
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.value_checks import ValueCheck


@dataclass(frozen=True, kw_only=True)
class Expectation(Rule):
    """A Spark SQL condition that each row must make TRUE. A row for which it is NULL breaks it."""

    condition: str

    is_row_level = True
    needs_only_the_row = True

    @property
    def users_sql(self) -> str | None:
        return self.condition

    @property
    def has_users_values(self) -> bool:
        """Whether the condition holds anything that the user wrote, which Sail may evaluate differently from Spark."""
        return True

    @property
    def reads_clock(self) -> bool:
        return plan_text.reads_clock(self.text)

    def definition(self) -> dict[str, Any]:
        return super().definition() | {"condition": self.condition}

    def resolved(self, resolver: Resolver, columns: Sequence[str], other_tables: Mapping[str, DataFrame]) -> Self:
        return replace(self, condition=resolver.expression(self.condition, columns))

    def remedy(self, has_example_rows: bool) -> str:
        if self.tolerance or not self.users_sql:
            return super().remedy(has_example_rows)
        drop = "ON VIOLATION DROP ROW" if ".sql:" in self.where.lower() else "expect_or_drop"
        return f"Correct the rule, or make it {drop} to quarantine such rows"


@dataclass(frozen=True, kw_only=True)
class ColumnRule(Expectation):
    """An expectation that a contract has generated for one of its columns.

    Its `kind` says what it asks: that the text converts to the column's "type", that the value is "not_null", that the
    "value" passes a Pandera check, or that a "local_time" exists and is unambiguous in its time zone.
    """

    column: str
    kind: Literal["type", "not_null", "value", "local_time"]
    # The check that the condition was made from, if it is one of those that have a name.
    check: ValueCheck | None = field(default=None, compare=False, repr=False)

    @property
    def users_sql(self) -> str | None:
        return None

    @property
    def has_users_values(self) -> bool:
        return self.kind == "value"

    @property
    def converted_column(self) -> str | None:
        return self.column if self.kind == "type" else None

    @property
    def required_column(self) -> str | None:
        return self.column if self.kind == "not_null" else None
