"""Rules on aggregates of a whole table."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality import sail
from medallion_quality.errors import DefinitionError, engine_message
from medallion_quality.python_values import python_values
from medallion_quality.rules.types import CheckResult, TableRule


def require_valid(table: DataFrame, rules: Sequence[TableRule], others: Mapping[str, DataFrame]) -> None:
    for rule in rules:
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


def judge_table(table: DataFrame, rules: Sequence[TableRule], others: Mapping[str, DataFrame]) -> list[CheckResult]:
    """One pass over the table for all rules. Each counts as a single row that passes or fails."""
    if not rules:
        return []
    require_valid(table, rules, others)
    aggregates = [sail.expression(table, rule.aggregate).alias(f"r{n}") for n, rule in enumerate(rules)]
    values = _only_row(table.agg(*aggregates))
    results = []
    for rule, value in zip(rules, values, strict=True):
        if rule.table is None:
            results.append(CheckResult.of(rule, 1, int(value is not True), int(value is None)))
            continue
        rows = others[rule.table]
        other = _only_row(rows.agg(sail.expression(rows, rule.other_aggregate or rule.aggregate)))[0]
        results.append(result := CheckResult.of(rule, 1, int(not _equal(value, other))))
        if result.failed:
            result.hint = f"it is {value} here and {other} in {rule.table}"
    return results


def _only_row(aggregates: DataFrame) -> list[object]:
    values = [python_values(column)[0] for column in aggregates.toArrow().columns]
    # Python would find a TIMESTAMP unequal to every TIMESTAMP_NTZ.
    return [value.replace(tzinfo=None) if isinstance(value, dt.datetime) else value for value in values]


def _equal(one: object, other: object) -> bool:
    """Sums of doubles depend on the order of adding, so they count as equal to twelve digits."""
    if isinstance(one, float) or isinstance(other, float):
        return one is not None and other is not None and math.isclose(float(str(one)), float(str(other)), rel_tol=1e-12)
    return one == other
