"""Parsing Spark SQL so that single calls in it can be replaced without reformatting the rest.

The syntax tree is sqlglot's, with two differences that sqlglot_internals.py makes. Each expression and clause has
a span, which is where its text starts and ends. And functions keep the names that they were written with.
"""

import functools

from pyspark.sql import types as T
from sqlglot import TokenType, exp

from medallion_quality import sqlglot_internals
from medallion_quality.sail.calls import Differs
from medallion_quality.sqlglot_internals import DIALECT, Span, UnknownSpan

# Clauses that follow a function and belong to it.
WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div", exp.DPipe: "concat",
    exp.EQ: "==", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.NullSafeEQ: "<=>",
    exp.NullSafeNEQ: "<=>", exp.And: "and", exp.Or: "or", exp.RegexpLike: "rlike", exp.Like: "like", exp.ILike: "ilike",
    exp.BitwiseAnd: "&", exp.BitwiseOr: "|", exp.BitwiseXor: "^", exp.BitwiseLeftShift: "shiftleft",
    exp.BitwiseRightShift: "shiftright",
}  # fmt: skip
_TYPES: dict[exp.DType, T.DataType] = {
    exp.DType.TINYINT: T.ByteType(), exp.DType.SMALLINT: T.ShortType(), exp.DType.INT: T.IntegerType(),
    exp.DType.BIGINT: T.LongType(), exp.DType.FLOAT: T.FloatType(), exp.DType.DOUBLE: T.DoubleType(),
    exp.DType.BOOLEAN: T.BooleanType(), exp.DType.DATE: T.DateType(), exp.DType.TEXT: T.StringType(),
    exp.DType.TIMESTAMPTZ: T.TimestampType(), exp.DType.TIMESTAMPLTZ: T.TimestampType(),
    exp.DType.TIMESTAMPNTZ: T.TimestampNTZType(),
}  # fmt: skip
# The first of these functions' three arguments is a unit such as HOUR, which sqlglot takes for a column.
_WITH_A_UNIT = ("timestampdiff", "datediff", "date_diff")


@functools.lru_cache(maxsize=256)
def parse(text: str) -> exp.Expr:
    """The syntax tree of a query or an expression. It is cached, so callers must not change it."""
    try:
        return sqlglot_internals.parse(text)
    except UnknownSpan as error:
        raise _needs_brackets(error) from None


def span(node: exp.Expr) -> Span:
    """Where a node's text starts and ends."""
    try:
        return sqlglot_internals.span(node)
    except UnknownSpan as error:
        raise _needs_brackets(error) from None


def _needs_brackets(error: UnknownSpan) -> Differs:
    return Differs(str(error), "Put it in brackets")


def without_doubled_quotes(text: str) -> str:
    """The SQL with an escape for each doubled quote. Spark reads 'O''Brien' as O'Brien, but Sail as OBrien."""
    if "''" not in text and '""' not in text:
        return text
    for token in reversed(DIALECT.tokenize(text)):
        if token.token_type == TokenType.STRING:
            quote = text[token.end]
            closes_early = text[token.end + 1 : token.end + 2] == quote
            if closes_early:  # sqlglot sees two strings, so the escaped quote joins them.
                text = text[: token.end] + f"\\u{ord(quote):04x}" + text[token.end + 2 :]
    return text


def call_of(node: exp.Expr) -> tuple[str, list[exp.Expr]] | None:
    """The name and the operands of a function, operator or cast. A window counts as part of its function."""
    match node:
        case _ if isinstance(node, WRAPPERS):
            return call_of(node.this)
        case exp.Anonymous() if node.name.lower() in _WITH_A_UNIT and len(node.expressions) == 3:
            return node.name.lower(), [exp.var(node.expressions[0].name or "?"), *node.expressions[1:]]
        case exp.Anonymous():
            return node.name.lower(), [each for argument in node.expressions for each in _unwrapped(argument)]
        case exp.Cast():
            return "try_cast" if isinstance(node, exp.TryCast) else "cast", [node.this]
        case exp.Case():
            pairs = [part for branch in node.args["ifs"] for part in (branch.this, branch.args["true"])]
            return "when", pairs + _arguments(node, "default")
        case exp.In() if node.expressions:
            return "in", [node.this, *node.expressions]
        case exp.In() if node.args.get("query"):
            return "in", [node.this, node.args["query"]]
        case exp.Not():
            return "not", [node.this]
        case exp.BitwiseNot():
            return "~", [node.this]
        case exp.Neg() if not node.is_number:
            return "negative", [node.this]
        case exp.Bracket():
            return "[]", [node.this, *node.expressions]
        case exp.Between():
            return "between", _arguments(node, "this", "low", "high")
        case exp.Extract():
            return "date_part", _arguments(node, "this", "expression")
        case exp.Substring():
            return "substring", _arguments(node, "this", "start", "length")
        case exp.StrPosition():
            return "position", _arguments(node, "substr", "this", "position")
        case exp.Overlay():
            return "overlay", _arguments(node, "this", "expression", "from_", "for_")
        case exp.Trim():
            return "trim", _arguments(node, "this", "expression")
    name = _OPERATORS.get(type(node))
    return (name, [node.this, node.expression]) if name else None


def is_unknown_function(node: exp.Expr) -> bool:
    """For a node that `call_of` does not know: whether it is a function, which then has to be refused."""
    return isinstance(node, exp.Func) and not isinstance(
        node, exp.If | exp.Exists | exp.CurrentDate | exp.CurrentTimestamp
    )


def _arguments(node: exp.Expr, *keys: str) -> list[exp.Expr]:
    return [node.args[key] for key in keys if node.args.get(key)]


def _unwrapped(argument: exp.Expr) -> list[exp.Expr]:
    """The operands in a function's argument, without DISTINCT, IGNORE NULLS or an alias."""
    if isinstance(argument, exp.Distinct):
        return list(argument.expressions)
    if isinstance(argument, exp.Alias | exp.IgnoreNulls | exp.RespectNulls):
        return _unwrapped(argument.this)
    return [argument]


def constant(node: exp.Expr) -> str | int | None:
    """The value of a literal string or whole number, a unit such as YEAR, or an interval such as `3 DAYS`."""
    if isinstance(node, exp.Interval):
        return f"{node.name} {node.text('unit').upper()}"
    if isinstance(node, exp.RawString | exp.Var) or node.is_string:
        return node.name
    return int(node.to_py()) if node.is_int else None


def simple_type(written: exp.DataType) -> T.DataType | None:
    """The Spark type for a type in a cast, or None if the engine has to be asked."""
    if written.this == exp.DType.DECIMAL:
        return T.DecimalType(*[int(each.name) for each in written.expressions])
    return _TYPES.get(written.this)
