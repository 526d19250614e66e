"""Parsing Spark SQL so that single calls in it can be replaced without reformatting the rest.

sqlglot's parser is changed in two ways. Each expression and clause records its span, which is where its text starts and
ends. And functions keep the names that they were written with, where sqlglot would translate them.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from pyspark.sql import types as T
from sqlglot import Dialect, exp
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import TokenType

from medallion_quality.sail.calls import Differs

Span = tuple[int, int]

# Clauses that follow a function and belong to it.
WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_DIALECT = Dialect.get_or_raise("spark")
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
# The parser's `_parse_…` methods that are wrapped to record spans. A node can be returned by several of them in turn,
# and the first gives its span, because that one has read only the node's own text.
_METHODS_WITH_SPANS = (
    "atom primary function_call column type types unary factor term bitwise range comparison equality conjunction "
    "disjunction expression from join lateral with cte group select lambda named_window"
).split()


class _Parser(SparkParser):
    """Spark's parser, except that a function is parsed as `exp.Anonymous` unless it has a syntax of its own."""

    STRICT_CAST = True
    FUNCTIONS: ClassVar = {}
    EXTRACT_FUNCTIONS: ClassVar = {}
    ARRAY_CONSTRUCTORS: ClassVar = {}  # Or array(a, b)[0] would be read as the array [0].
    FUNCTION_PARSERS: ClassVar = {
        name: SparkParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "SUBSTR", "TRIM", "OVERLAY")
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {
        name: SparkParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
    }

    def _parse_bracket(self, this: exp.Expr | None = None) -> exp.Expr | None:
        """Record the span of a subscript. This is called again after each one, so a[0] in a[0][1] gets a span too."""
        if isinstance(this, exp.Bracket):
            this.meta.setdefault("span", (span(this.this)[0], self._prev.end + 1))
        return super()._parse_bracket(this)


def _start(node: exp.Expr, read_from: int) -> int:
    """Where a node's text starts, given the position at which its parser method began to read.

    The method that reads `IN (…)` or `RLIKE …` is handed the left operand, which starts earlier than that.
    """
    left = node.this
    while isinstance(left, exp.Expr) and "span" not in left.meta:
        left = left.this
    return min(read_from, int(left.meta["span"][0])) if isinstance(left, exp.Expr) else read_from


def _with_span(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a parser method so that it records the span of the node that it returns."""

    def parse_step(parser: _Parser, *args: Any, **kwargs: Any) -> Any:
        first = parser._curr
        node = step(parser, *args, **kwargs)
        if isinstance(node, exp.Expr) and first and first.start <= parser._prev.start:
            node.meta.setdefault("span", (_start(node, first.start), parser._prev.end + 1))
        return node

    return parse_step


for _step in _METHODS_WITH_SPANS:
    setattr(_Parser, f"_parse_{_step}", _with_span(getattr(SparkParser, f"_parse_{_step}")))


@functools.lru_cache(maxsize=256)
def parse(text: str) -> exp.Expr:
    """The syntax tree of a query or an expression. It is cached, so callers must not change it."""
    tree = _Parser(dialect=_DIALECT).parse(_DIALECT.tokenize(text), text)[0]
    return tree or exp.Null()


def span(node: exp.Expr) -> Span:
    """Where a node's text starts and ends. If the parser recorded no span, it is worked out from the node's parts."""
    if "span" in node.meta:
        found: Span = node.meta["span"]
        return found
    if isinstance(node, exp.Cast):  # An inner cast of a chain, such as a::int in a::int::string.
        return span(node.this)[0], span(node.to)[1]
    if isinstance(node, exp.Subquery | exp.Paren):
        return span(node.this)
    if isinstance(node, exp.Binary):  # The start of a chain, such as a + b in a + b + c.
        return span(node.left)[0], span(node.right)[1]
    if isinstance(node, exp.Column | exp.Identifier | exp.Literal | exp.Dot):
        words = [each.meta for each in node.walk() if "start" in each.meta]
        if words:
            return min(word["start"] for word in words), max(word["end"] for word in words) + 1
    raise Differs(node.sql(_DIALECT), "Put it in brackets")


def without_doubled_quotes(text: str) -> str:
    """The SQL with an escape for each doubled quote. Spark reads 'O''Brien' as O'Brien, but Sail as OBrien."""
    if "''" not in text and '""' not in text:
        return text
    for token in reversed(_DIALECT.tokenize(text)):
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
