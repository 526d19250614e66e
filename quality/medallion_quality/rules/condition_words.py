"""Putting a simple SQL condition into English: `toads BETWEEN 0 AND 9` is "toads must be from 0 to 9".

Only the forms that are listed here are put into words. For any other the caller gets None, and quotes the SQL.
"""

from collections.abc import Callable

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

# For each comparison: its words for numbers and text, and for dates and times.
_COMPARISONS: dict[type, tuple[str, str]] = {
    exp.EQ: ("", ""),
    exp.NEQ: ("other than ", "other than "),
    exp.GT: ("more than ", "after "),
    exp.GTE: ("at least ", "no earlier than "),
    exp.LT: ("less than ", "before "),
    exp.LTE: ("at most ", "no later than "),
}
_NOW: dict[type, str] = {exp.CurrentDate: "the day of loading", exp.CurrentTimestamp: "the time of loading"}


class _NoWords(Exception):
    """A part of the condition has no plain wording."""


def condition_in_words(condition: str, name_of: Callable[[str], str], is_about_values: bool = False) -> str | None:
    """The condition as a sentence, with each column called by `name_of`. None if it has no plain wording.

    A contract's condition `is_about_values`: it starts with `column IS NULL OR`, which the sentence leaves out.
    """
    tree = _parsed(condition)
    if tree is None:
        return None
    if is_about_values and isinstance(tree, exp.Or) and isinstance(tree.left, exp.Is):
        tree = tree.right.unnest()
    parts = [*tree.flatten()] if isinstance(tree, exp.And | exp.Or) else [tree]
    try:
        demands = [_demand(part.unnest(), name_of) for part in parts]
    except _NoWords:
        return None
    joiner = " or " if isinstance(tree, exp.Or) else " and "
    subjects = {subject for subject, _ in demands}
    if len(subjects) > 1:
        return f",{joiner}".join(f"{subject} must {demand}" for subject, demand in demands)
    wanted = [demand for _, demand in demands]
    # A condition that is NULL breaks its rule, which a reader would not guess.
    if not is_about_values and not tree.find(exp.Is):
        return f"{subjects.pop()} must {joiner.join(wanted)}, and must not be empty"
    return f"{subjects.pop()} must {joiner.join(wanted)}"


def columns_in(condition: str) -> tuple[str, ...]:
    """The names of the columns that a condition reads, in order. A field of a struct counts as its column."""
    tree = _parsed(condition)
    columns = tree.find_all(exp.Column, bfs=False) if tree else ()
    return tuple(dict.fromkeys(column.parts[0].name for column in columns))


def _parsed(condition: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(condition, "spark").unnest()
    except (SqlglotError, RecursionError):
        return None


def _demand(node: exp.Expr, name_of: Callable[[str], str]) -> tuple[str, str]:
    """What one test is about, and the words that follow "must"."""
    is_negated = isinstance(node, exp.Not)
    test = node.this.unnest() if is_negated else node
    if not isinstance(test.this, exp.Expr):
        raise _NoWords
    is_negated ^= bool(test.args.get("negate"))
    subject = _operand(test.this, name_of)
    if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null):
        return subject, "have a value" if is_negated else "be empty"
    words = _test_in_words(test, name_of)
    return subject, f"not {words}" if is_negated else words


def _test_in_words(test: exp.Expr, name_of: Callable[[str], str]) -> str:
    if type(test) in _COMPARISONS:
        other = test.expression.unnest()
        is_time = type(other) in _NOW or (isinstance(other, exp.Cast) and other.is_type(*exp.DataType.TEMPORAL_TYPES))
        return f"be {_COMPARISONS[type(test)][is_time]}{_operand(other, name_of)}"
    match test:
        case exp.Between():
            return f"be from {_operand(test.args['low'], name_of)} to {_operand(test.args['high'], name_of)}"
        case exp.In() if test.expressions:
            return "be one of " + ", ".join(_operand(each, name_of) for each in test.expressions)
        case exp.RegexpLike():
            return f"match the regular expression {_operand(test.expression, name_of)}"
        case exp.StartsWith():
            return f"start with {_operand(test.expression, name_of)}"
        case exp.EndsWith():
            return f"end with {_operand(test.expression, name_of)}"
    raise _NoWords


def _operand(node: exp.Expr, name_of: Callable[[str], str]) -> str:
    """A column, the length of a column, or a constant."""
    node = node.unnest()
    if type(node) in _NOW:
        return _NOW[type(node)]
    match node:
        case exp.Column() if not node.table:
            return name_of(node.name)
        case exp.Length():
            return f"the length of {_operand(node.this, name_of)}"
        case exp.Literal():
            return f'"{node.name}"' if node.is_string else node.name
        case exp.Boolean():
            return "true" if node.this else "false"
        case exp.Neg():
            return f"-{_operand(node.this, name_of)}"
        case exp.Cast(this=exp.Literal() as constant) if not node.is_type(*exp.DataType.INTEGER_TYPES):
            return constant.name  # A constant such as DATE '2026-01-15' or 1.5BD.
        case exp.Cast(this=exp.Neg(this=exp.Literal()) as negative):
            return _operand(negative, name_of)
    raise _NoWords
