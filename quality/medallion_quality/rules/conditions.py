"""Refusing a condition that is not a plain boolean over one row."""

import re
from collections.abc import Sequence

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality import sail
from medallion_quality.errors import DefinitionError, engine_message, nearest
from medallion_quality.plan_text import TEXT_OR_COMMENT, plan_text
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import type_name, visible

_QUERY = re.compile(r"\(\s*(select\b|(with|table|from)\s+(?!(is|in|not|r?like|between)\b)\w)", re.IGNORECASE)
_SUBQUERY = "has a subquery. Join the other table in the transform, or use ma.expect_reference"
_UDF = "calls a Python UDF. Compute the value in the transform, and test that column"
_AGGREGATE = "is an aggregate. Use ma.expect_table for a rule on the whole table"
_IN_PLAN = {
    r"EvalPython|pythonUDF|@\w{20,}\(": _UDF,
    r"^[ :+-]*Window": "uses a window function. Compute it in the transform, or use ma.expect_unique",
    r"^[ :+-]*(Generate|Unnest)": "makes several rows of one. Use exists() or forall() on an array",
    r"^[ :+-]*Aggregate": _AGGREGATE,
}


def require_text(rule: str, condition: object) -> None:
    """What can be told without an engine."""
    if not isinstance(condition, str) or not condition.strip():
        raise DefinitionError(f"{rule} needs a Spark SQL condition as a string, like 'amount >= 0'.")
    if _QUERY.search(re.sub(f"{TEXT_OR_COMMENT}|`[^`]*`", " _ ", condition)):
        raise DefinitionError(f"{rule} {_SUBQUERY}.")


def conditions_of(frame: DataFrame, rules: Sequence[Rule]) -> dict[Rule, Column]:
    """The condition of each expectation among `rules`, checked against the frame's columns and fit for its engine."""
    expectations = [rule for rule in rules if isinstance(rule, Expectation)]
    require_valid(frame, expectations)
    on_sail = sail.Expressions(frame)
    return {
        rule: on_sail.corrected(rule.condition) if rule.has_users_values else F.expr(rule.condition)
        for rule in expectations
    }


def require_valid(frame: DataFrame, rules: Sequence[Expectation]) -> None:
    """Analyse users' conditions against the frame's columns: all at once, and one by one only to find the culprit."""
    written = [rule for rule in rules if rule.users_sql]
    if not written:
        return
    row = sail.row_like(frame)
    if _problem(row, written):
        for rule in written:
            if problem := _problem(row, [rule]):
                raise DefinitionError(
                    f"{rule} {problem.rstrip('.')}{'' if problem.endswith('?') else '.'}\n  {rule.text}"
                )


def _problem(row: DataFrame, rules: Sequence[Expectation]) -> str | None:
    try:
        judged = row.select(*[F.expr(rule.condition).alias(f"r{n}") for n, rule in enumerate(rules)])
        kinds = [field.dataType for field in judged.schema]
        plan = re.sub(r"== Parsed.*?(?=== Analyzed)", "", plan_text(judged), flags=re.DOTALL)
    except PySparkException as error:
        message = engine_message(error)
        if unknown := re.search(
            r"UNRESOLVED_COLUMN.*? name `(.+?)` cannot|Identifier\(\"(.+?)\"\).* is missing", message
        ):
            name = unknown[1] or unknown[2]
            return f"uses the unknown column {name!r}. {nearest(name, visible(row.columns))}"
        if routine := re.search(r"UNRESOLVED_ROUTINE.*?`(.+?)`|unknown function: (\w+)", message):
            return f"calls {routine[1] or routine[2]}(), which is not a Spark SQL function. Python UDFs cannot be used"
        return f"is not valid Spark SQL: {message}"
    if odd := next((kind for kind in kinds if not isinstance(kind, T.BooleanType)), None):
        return f"is not boolean: it gives {type_name(odd)}. Compare it with something"
    return next((problem for pattern, problem in _IN_PLAN.items() if re.search(pattern, plan, re.MULTILINE)), None)
