"""The terms in which corrections for Sail are written: a `Call` goes in, and a `Correction` comes out.

A call is one use of a function, an operator or a cast in a user's query, whether that was written in SQL or with
DataFrames. Its correction is SQL with placeholders for the user's own expressions. For example, Sail's `weekday(d)`
gives -1 for Sunday, and `Correction(replacement=f"pmod({CALL}, 7)")` turns it into `pmod(weekday(d), 7)`.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import literal

# The placeholders, together with `slot(n)`. `Correction` says what each stands for.
OPERAND, CALL = "__ma_operand", "__ma_call"
_PLACEHOLDER = re.compile(r"\b__ma_(?:operand\d*|call)\b")
_RANDOM = re.compile(r'\b(randn?|random|uuid)\s*\(|function_name: "(randn?|random|uuid)"', re.IGNORECASE)
_MOST_CALLS = 1000


class Differs(DefinitionError):
    """Sail could give another answer than Spark for `what`, and cannot be corrected. `instead` is a way around it."""

    def __init__(self, what: str, instead: str = "") -> None:
        remedy = f"{instead}, or use" if instead else "Use"
        super().__init__(f"Sail may not give Spark's answer for {what}. {remedy} --engine spark.")


class UnknownType(Exception):
    """Sail could not tell the type of an operand, when it was asked about that operand alone."""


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
    """One use of a function, an operator or a cast.

    `name` is in lower case, as Spark Connect spells it. `zone` is the session's time zone. For a cast, `target` is the
    type to cast to.
    """

    name: str
    operands: Sequence[Operand]
    zone: str
    target: T.DataType | None = None
    # How many of the operators +, - and * come before this one in a chain. It is 1 for the second + of a + b + c.
    chained: int = 0
    # Whether it is computed over a window frame whose start moves, such as ROWS BETWEEN 6 PRECEDING AND CURRENT ROW.
    has_moving_frame: bool = False


@dataclass(frozen=True)
class Correction:
    """SQL that makes Sail give Spark's answer to a call. `Correction()` changes nothing.

    It is applied in two steps:

    - `operands` has new SQL for some operands, by position. In it, OPERAND stands for the original operand.
    - `replacement` then replaces the whole call. In it, CALL stands for the call and `slot(n)` for its operand at
      position n, both as the first step has left them.
    """

    operands: Mapping[int, str] = field(default_factory=dict)
    replacement: str = CALL


def slot(position: int) -> str:
    """The placeholder for the call's operand at this position, which counts from 0."""
    return f"{OPERAND}{position}"


def fill_in(template: str, texts: Mapping[str, str]) -> str:
    """The SQL of a correction, with each placeholder replaced by its expression from `texts`."""
    for name, text in texts.items():
        require_repeatable(template, name, text)
    return _PLACEHOLDER.sub(lambda found: texts.get(found[0], found[0]), template)


def require_repeatable(template: str, name: str, expression: str) -> None:
    """Refuse to put an expression into a template that uses the placeholder `name` more than once, if that is unsafe.

    A random expression would give a different value in each place. A large one would be copied again by each correction
    around it, and grow exponentially.
    """
    uses = _PLACEHOLDER.findall(template).count(name)
    if uses > 1 and _RANDOM.search(expression):
        raise Differs("a random value that is rounded or converted", "Compute it as a column first")
    # The expression is SQL, where a call has a parenthesis, or a printed Spark Connect plan, with `function_name`.
    if uses > 1 and uses * len(re.findall(r"\w\(|function_name", expression)) > _MOST_CALLS:
        raise Differs("rounding and casts that are nested this deeply", "Compute the inner part as a column first")


def has_slot(sql: str) -> bool:
    """Whether the SQL has any placeholder in it."""
    return _PLACEHOLDER.search(sql) is not None


def failure(message: str) -> str:
    """SQL that fails the query at the first row that reaches it."""
    return f"raise_error({literal(message)})"


def fail_if(condition: str, what: str, value: str = CALL) -> str:
    """SQL: `value`, except that a row for which `condition` is true fails the query.

    This is for a call that differs only on certain values. `what` describes those values in the error message.
    """
    # Sail takes the type of a CASE from its first branch.
    return f"CASE WHEN NOT coalesce({condition}, FALSE) THEN {value} ELSE {failure(str(Differs(what)))} END"
