"""One function, operator or cast of a user's query, whether it was written in SQL or in Python, and its correction."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import literal

# In the SQL of a correction, these stand for the user's own expressions.
OPERAND, CALL = "__ma_operand", "__ma_call"
_SLOT = re.compile(r"\b__ma_(?:operand\d*|call)\b")
_RANDOM = re.compile(r'\b(randn?|random|uuid)\s*\(|function_name: "(randn?|random|uuid)"', re.IGNORECASE)
_MOST_CALLS = 1000


class Differs(DefinitionError):
    """Sail could give another answer than Spark, and cannot be corrected."""

    def __init__(self, what: str, instead: str = "") -> None:
        remedy = f"{instead}, or use" if instead else "Use"
        super().__init__(f"Sail may not give Spark's answer for {what}. {remedy} --engine spark.")


class UnknownType(Exception):
    """Sail could not analyse an operand on its own."""


@dataclass
class Operand:
    """An argument of a call. `constant` is its value if it is a literal string or whole number."""

    analyse: Callable[[], T.DataType]
    constant: str | int | None = None

    @functools.cached_property
    def kind(self) -> T.DataType:
        """Its type. Sail is asked only when a correction depends on it."""
        return self.analyse()


@dataclass(frozen=True)
class Call:
    """`name` is in lower case, as Spark Connect spells it. `zone` is the session's, and `target` a cast's type."""

    name: str
    operands: Sequence[Operand]
    zone: str
    target: T.DataType | None = None
    # How many of +, - and * stand to its left in one chain, as in a + b + c.
    chained: int = 0


@dataclass(frozen=True)
class Correction:
    """SQL that makes Sail give Spark's answer to a call. The default changes nothing.

    Each of `operands` takes the place of the operand at that position, for which it says OPERAND. Then `whole` takes
    the place of the call. It says CALL for the call, and `slot(n)` for its operands.
    """

    operands: Mapping[int, str] = field(default_factory=dict)
    whole: str = CALL


def slot(position: int) -> str:
    return f"{OPERAND}{position}"


def filled(template: str, texts: Mapping[str, str]) -> str:
    """The SQL of a correction, with these expressions in its slots."""
    for name, text in texts.items():
        require_repeatable(template, name, text)
    return _SLOT.sub(lambda found: texts.get(found[0], found[0]), template)


def require_repeatable(template: str, name: str, expression: str) -> None:
    """A correction that uses an expression twice needs it to give one value, and not to grow without bounds."""
    uses = _SLOT.findall(template).count(name)
    if uses > 1 and _RANDOM.search(expression):
        raise Differs("a random value that is rounded or converted", "Compute it as a column first")
    # Calls are counted alike in SQL and in a printed plan.
    if uses > 1 and uses * len(re.findall(r"\w\(|function_name", expression)) > _MOST_CALLS:
        raise Differs("rounding and casts that are nested this deeply", "Compute the inner part as a column first")


def has_slot(sql: str) -> bool:
    return _SLOT.search(sql) is not None


def failure(message: str) -> str:
    """SQL that fails the query at the first row that reaches it."""
    return f"raise_error({literal(message)})"


def unless(doubt: str, what: str, value: str = CALL) -> str:
    """SQL: the value, but a row for which the condition `doubt` holds fails the query."""
    # Sail takes the type of a CASE from its first branch.
    return f"CASE WHEN NOT coalesce({doubt}, FALSE) THEN {value} ELSE {failure(str(Differs(what)))} END"
