"""The checks that a contract can put on a column's values, each with its SQL. They have Pandera's names."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from medallion_quality.spelling import literal


@dataclass(frozen=True)
class ValueCheck:
    """A check with its arguments, such as `ValueCheck("greater_than", {"min_value": 0})`."""

    name: str
    arguments: Mapping[str, Any]

    def condition(self, value: str) -> str:
        """The SQL condition that `value`, which is SQL too, passes the check."""
        return SQL_FOR_CHECK[self.name](value, **self.arguments)


def is_in(value: str, allowed: Iterable[object]) -> str:
    listed = sorted(literal(item) for item in allowed if item is not None)
    return f"{value} IN ({', '.join(listed)})" if listed else "FALSE"


def pattern_to_find(pattern: str | re.Pattern[str], anchored: bool = False) -> str:
    """The regular expression to search a value for. If it is `anchored`, it has to match at the value's start."""
    if isinstance(pattern, re.Pattern):
        if pattern.flags != re.compile(pattern.pattern).flags:
            raise ValueError("Spark cannot see a compiled pattern's flags, so write them in it, like (?i)")
        pattern = pattern.pattern
    return "^" + pattern if anchored and not pattern.startswith("^") else pattern


def _in_range(column: str, min_value: object, max_value: object, include_min: bool, include_max: bool) -> str:
    above = ">=" if include_min else ">"
    below = "<=" if include_max else "<"
    return f"{column} {above} {literal(min_value)} AND {column} {below} {literal(max_value)}"


def _length(column: str, min_value: int | None, max_value: int | None, exact_value: int | None) -> str:
    bounds = {"=": exact_value} if exact_value is not None else {">=": min_value, "<=": max_value}
    return " AND ".join(f"length({column}) {sign} {literal(n)}" for sign, n in bounds.items() if n is not None)


# For each built-in Pandera check: a function from the column's SQL and the check's arguments to a SQL condition.
SQL_FOR_CHECK: dict[str, Callable[..., str]] = {
    "equal_to": lambda column, value: f"{column} = {literal(value)}",
    "not_equal_to": lambda column, value: f"{column} != {literal(value)}",
    "greater_than": lambda column, min_value: f"{column} > {literal(min_value)}",
    "greater_than_or_equal_to": lambda column, min_value: f"{column} >= {literal(min_value)}",
    "less_than": lambda column, max_value: f"{column} < {literal(max_value)}",
    "less_than_or_equal_to": lambda column, max_value: f"{column} <= {literal(max_value)}",
    "in_range": _in_range,
    "isin": lambda column, allowed_values: is_in(column, allowed_values),
    "notin": lambda column, forbidden_values: f"NOT ({is_in(column, forbidden_values)})",
    "unique_values_eq": lambda column, values: is_in(column, values),
    "str_matches": lambda column, pattern: f"{column} RLIKE {literal(pattern_to_find(pattern, anchored=True))}",
    "str_contains": lambda column, pattern: f"{column} RLIKE {literal(pattern_to_find(pattern))}",
    "str_startswith": lambda column, string: f"startswith({column}, {literal(string)})",
    "str_endswith": lambda column, string: f"endswith({column}, {literal(string)})",
    "str_length": _length,
}
