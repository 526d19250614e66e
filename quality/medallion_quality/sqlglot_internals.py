"""The adapter that changes sqlglot's parser of Spark SQL, through its private methods and tables. It is slow to import.

The parser is changed in two ways. Each expression and clause records its span, which is where its text starts and ends.
And functions keep the names that they were written with, where sqlglot would translate them.

tests/quality/test_sqlglot_internals.py fails when an upgrade of sqlglot changes what is relied on here.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import Dialect, exp
from sqlglot.parsers.spark import SparkParser

Span = tuple[int, int]

DIALECT = Dialect.get_or_raise("spark")
# The parser's `_parse_…` methods that are wrapped to record spans. A node can be returned by several of them in turn,
# and the first gives its span, because that one has read only the node's own text.
_METHODS_WITH_SPANS = (
    "atom primary function_call column type types unary factor term bitwise range comparison equality conjunction "
    "disjunction expression from join lateral with cte group select lambda named_window"
).split()


class UnknownSpan(Exception):
    """Where a node's text starts and ends cannot be worked out. The message is the node's SQL."""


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


def parse(text: str) -> exp.Expr:
    """The syntax tree of a query or an expression."""
    tree = _Parser(dialect=DIALECT).parse(DIALECT.tokenize(text), text)[0]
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
    raise UnknownSpan(node.sql(DIALECT))
