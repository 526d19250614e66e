"""What a SQL condition looks for, where that is plain to see."""

from collections.abc import Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_assets.analysis.sql.tokens import DIALECT

# Each leaves its operand as it is, but for case and white space.
_SAME_TEXT = (exp.Paren, exp.Lower, exp.Upper, exp.Trim)


def values_looked_for(condition: str) -> list[str] | None:
    """Return some values, of which a row must have at least one to meet the condition. None if that is not known.

    For `town = 'Moss' OR id IN (7, 8)` they are "Moss", "7" and "8". For `town LIKE 'M%'` or `age > 60` there is no
    such list. The row may have the value in another case.
    """
    try:
        return _values(sqlglot.parse_one(condition, read=DIALECT))
    except SqlglotError:
        return None


def _values(condition: exp.Expr) -> list[str] | None:
    if isinstance(condition, exp.Paren):
        return _values(condition.this)
    if condition == exp.false():
        return []
    if isinstance(condition, exp.Or):
        left, right = _values(condition.this), _values(condition.expression)
        return None if left is None or right is None else [*left, *right]
    if isinstance(condition, exp.And):
        # The row has to meet both sides, so it is enough to know one.
        left, right = _values(condition.this), _values(condition.expression)
        return None if left is None and right is None else [*(left or ()), *(right or ())]
    if isinstance(condition, exp.In) and condition.expressions:
        return _literals(condition.this, condition.expressions)
    if isinstance(condition, exp.EQ):
        one, other = condition.this, condition.expression
        return _literals(one, [other]) or _literals(other, [one])
    return None


def _literals(column: exp.Expr, operands: Sequence[exp.Expr]) -> list[str] | None:
    """The operands' values, if a column is compared with them and all of them are literals that are not blank."""
    while isinstance(column, _SAME_TEXT) and not column.expression:
        column = column.this
    values = [operand.name.strip() for operand in operands if isinstance(operand, exp.Literal)]
    is_plain = isinstance(column, exp.Column) and len(values) == len(operands) and all(values)
    return values if is_plain else None
