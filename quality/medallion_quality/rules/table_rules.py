"""Rules on aggregates of a whole table, such as `count(*) > 0`."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality import plan_text, sail
from medallion_quality.engine_errors import engine_message
from medallion_quality.errors import DefinitionError
from medallion_quality.python_values import python_values
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule


@dataclass(frozen=True, kw_only=True)
class TableRule(Rule):
    """An `aggregate` of the whole table must be TRUE. Given another `table`, it must equal that table's aggregate."""

    aggregate: str
    table: str | None = None
    other_aggregate: str | None = None

    is_table_level = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.action == "drop":
            raise DefinitionError(
                f"{self} is about the whole table, so it has no rows to drop. Use 'warn' or 'fail'.",
                has_location=bool(self.where),
            )

    @property
    def users_sql(self) -> str | None:
        return self.aggregate

    @property
    def reads_clock(self) -> bool:
        return plan_text.reads_clock(self.text)

    @property
    def other_table(self) -> str | None:
        return self.table

    def definition(self) -> dict[str, Any]:
        aggregate = {"own": self.aggregate, "table": self.table, "other": self.other_aggregate}
        return super().definition() | {"aggregate": aggregate}


def require_valid(table: DataFrame, rules: Sequence[Rule], others: Mapping[str, DataFrame]) -> None:
    """Raise `DefinitionError` for a table rule among `rules` that is no valid aggregate. No row is read."""
    for rule in _table_rules(rules):
        try:
            kind = table.agg(F.expr(rule.aggregate)).schema[0].dataType
            if rule.table:
                _ = others[rule.table].agg(F.expr(rule.other_aggregate or rule.aggregate)).schema
        except PySparkException as error:
            raise DefinitionError(
                f"{rule} is not a valid aggregate, such as count(*) > 0: {engine_message(error)}"
            ) from error
        if not rule.table and not isinstance(kind, T.BooleanType):
            raise DefinitionError(f"{rule} is not boolean. Compare it with something, as in count(*) > 0.")


def validate_table(table: DataFrame, all_rules: Sequence[Rule], others: Mapping[str, DataFrame]) -> list[CheckResult]:
    """Validate the table rules among `all_rules` in one pass. Each counts as a single row that passes or fails."""
    rules = _table_rules(all_rules)
    if not rules:
        return []
    require_valid(table, rules, others)
    aggregates = [sail.expression(table, rule.aggregate).alias(f"r{n}") for n, rule in enumerate(rules)]
    values = _only_row(table.agg(*aggregates))
    results = []
    for rule, value in zip(rules, values, strict=True):
        if rule.table is None:
            results.append(CheckResult.of(rule, rows=1, failed=int(value is not True), null=int(value is None)))
            continue
        rows = others[rule.table]
        other = _only_row(rows.agg(sail.expression(rows, rule.other_aggregate or rule.aggregate)))[0]
        result = CheckResult.of(rule, rows=1, failed=int(not _equal(value, other)))
        if result.failed:
            result.hint = f"it is {value} here and {other} in {rule.table}"
        results.append(result)
    return results


def _table_rules(rules: Sequence[Rule]) -> list[TableRule]:
    return [rule for rule in rules if isinstance(rule, TableRule)]


def _only_row(aggregates: DataFrame) -> list[object]:
    values = [python_values(column)[0] for column in aggregates.toArrow().columns]
    # Python would find a TIMESTAMP unequal to every TIMESTAMP_NTZ.
    return [value.replace(tzinfo=None) if isinstance(value, dt.datetime) else value for value in values]


def _equal(one: object, other: object) -> bool:
    """Whether two aggregates agree. Doubles need only agree to twelve digits: a sum depends on the order of adding."""
    if isinstance(one, float) or isinstance(other, float):
        return one is not None and other is not None and math.isclose(float(str(one)), float(str(other)), rel_tol=1e-12)
    return one == other
