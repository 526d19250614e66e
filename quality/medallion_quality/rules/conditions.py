"""Checking the SQL that a user has written for an expectation: it must be a boolean condition on a single row."""

import re
from collections.abc import Sequence

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality import sail
from medallion_quality.engine_errors import Fault, engine_message, fault_of, unknown_name
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.plan_text import TEXT_OR_COMMENT, plan_text
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import type_name, visible

_SUBQUERY_START = re.compile(r"\(\s*(select\b|(with|table|from)\s+(?!(is|in|not|r?like|between)\b)\w)", re.IGNORECASE)
_SUBQUERY = "has a subquery. Join the other table in the transform, or use ma.expect_reference"
_UDF = "calls a Python UDF. Compute the value in the transform, and test that column"
_AGGREGATE = "is an aggregate. Use ma.expect_table for a rule on the whole table"
# What to tell the user if the engine's printed plan for the condition matches one of these regular expressions.
_PROBLEM_BY_PLAN_PATTERN = {
    r"EvalPython|pythonUDF|@\w{20,}\(": _UDF,
    r"^[ :+-]*Window": "uses a window function. Compute it in the transform, or use ma.expect_unique",
    r"^[ :+-]*(Generate|Unnest)": "makes several rows of one. Use exists() or forall() on an array",
    r"^[ :+-]*Aggregate": _AGGREGATE,
}


def require_text(rule: str, condition: object, has_location: bool = True) -> None:
    """Refuse a condition that is not a string, is blank or has a subquery. This needs no engine.

    The message starts with `rule`. `has_location` says whether that text gives the rule's file and line.
    """
    if not isinstance(condition, str) or not condition.strip():
        raise DefinitionError(
            f"{rule} needs a Spark SQL condition as a string, like 'amount >= 0'.", has_location=has_location
        )
    if _SUBQUERY_START.search(re.sub(f"{TEXT_OR_COMMENT}|`[^`]*`", " _ ", condition)):
        raise DefinitionError(f"{rule} {_SUBQUERY}.", has_location=has_location)


def conditions_of(frame: DataFrame, rules: Sequence[Rule]) -> dict[Rule, Column]:
    """The condition of each expectation among `rules`, as a Column that gives Spark's answer on either engine.

    Raises `DefinitionError` if a condition is not valid for the frame's columns.
    """
    expectations = [rule for rule in rules if isinstance(rule, Expectation)]
    require_valid(frame, expectations)
    on_sail = sail.Expressions(frame)
    return {
        rule: on_sail.corrected(rule.condition) if rule.has_users_values else F.expr(rule.condition)
        for rule in expectations
    }


def require_valid(frame: DataFrame, rules: Sequence[Expectation]) -> None:
    """Raise `DefinitionError` for the first condition that is not valid for the frame's columns. No row is read.

    The engine analyses all conditions at once. Only if that fails are they analysed one by one.
    """
    users_rules = [rule for rule in rules if rule.users_sql]
    if not users_rules:
        return
    row = sail.row_like(frame)
    if _problem(row, users_rules):
        for rule in users_rules:
            if problem := _problem(row, [rule]):
                full_stop = "" if problem.endswith("?") else "."
                raise DefinitionError(f"{rule} {problem.rstrip('.')}{full_stop}\n  {rule.text}")


def _problem(row: DataFrame, rules: Sequence[Expectation]) -> str | None:
    """What is wrong with these conditions, as the rest of a sentence that starts with the rule's name, or None."""
    try:
        evaluated = row.select(*[F.expr(rule.condition).alias(f"r{n}") for n, rule in enumerate(rules)])
        kinds = [field.dataType for field in evaluated.schema]
        plan = re.sub(r"== Parsed.*?(?=== Analyzed)", "", plan_text(evaluated), flags=re.DOTALL)
    except PySparkException as error:
        fault, name = fault_of(error), unknown_name(error)
        if name and Fault.UNKNOWN_COLUMN in fault:
            return f"uses the unknown column {name!r}. {nearest(name, visible(row.columns))}"
        if name and Fault.UNKNOWN_FUNCTION in fault:
            return f"calls {name}(), which is not a Spark SQL function. Python UDFs cannot be used"
        return f"is not valid Spark SQL: {engine_message(error)}"
    if other_type := next((kind for kind in kinds if not isinstance(kind, T.BooleanType)), None):
        return f"is not boolean: it gives {type_name(other_type)}. Compare it with something"
    for pattern, problem in _PROBLEM_BY_PLAN_PATTERN.items():
        if re.search(pattern, plan, re.MULTILINE):
            return problem
    return None
