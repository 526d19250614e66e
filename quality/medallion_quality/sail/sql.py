"""Correcting the text of a SQL query or expression, so that Sail gives Spark's answer.

The text is parsed, and each call in it is corrected as functions.py says. Only those parts of the text are replaced:
the rest stays as the user wrote it. Many corrections depend on the type of an operand, which is found by asking Sail
for the schema of a small query that selects that operand.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from pyspark.errors import PySparkException
from pyspark.sql import types as T
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_quality.sail import casts, syntax, zones
from medallion_quality.sail.calls import CALL, OPERAND, Call, Differs, Operand, UnknownType, fill_in, slot
from medallion_quality.sail.functions import correction
from medallion_quality.sail.syntax import span
from medallion_quality.spelling import identifier
from medallion_quality.sqlglot_internals import Span

# A function that asks Sail for the schema of a query, or of an expression on the rows that it will be used on.
Analyse = Callable[[str], T.StructType]
# Joins whose result lacks the columns of their right side.
_HIDING_JOIN = re.compile(r"\b(LEFT\s+)?(ANTI|SEMI)\s+JOIN\b", re.IGNORECASE)


def corrected(text: str, analyse: Analyse, zone: str, keep_name: bool = False) -> str:
    """The text, corrected for Sail in the session time `zone`. Raises `Differs` if it cannot be corrected.

    With `keep_name`, a changed expression gets an alias, so that its column keeps the name that it would have had.
    """
    try:
        text = syntax.without_doubled_quotes(text)
        tree = syntax.parse(text)
    except SqlglotError:
        analyse(text)  # If it is plain wrong, Sail says why.
        raise Differs(f"SQL that cannot be parsed here: {text[:80]}") from None
    editor = _Editor(text, functools.cache(analyse), zone)
    try:
        editor.visit(tree)
        if keep_name:
            editor.keep_name(tree)
    except UnknownType as unknown:
        analyse(text)
        raise Differs(f"{unknown}, whose type is not known", "Compute it as a column of a subquery first") from None
    return editor.text((0, len(text)))


class _Editor:
    """Collects the edits of one SQL text, each as a span of the source and the text that replaces it.

    It works from the innermost expressions outwards, so that each call sees its operands' corrected types.
    """

    def __init__(self, source: str, analyse: Analyse, zone: str) -> None:
        self._source, self._analyse, self._zone = source, analyse, zone
        self._edits: dict[Span, str] = {}

    def text(self, part: Span) -> str:
        """A part of the source with the edits so far applied. An edit already includes any edits inside its span."""
        position, pieces = part[0], []
        for start, end in sorted(self._edits, key=lambda edit: (edit[0], -edit[1])):
            if position <= start and end <= part[1]:
                pieces += [self._source[position:start], self._edits[start, end]]
                position = end
        return "".join([*pieces, self._source[position : part[1]]])

    def _sql(self, node: exp.Expr) -> str:
        return self.text(span(node))

    def visit(self, node: exp.Expr) -> None:
        """Correct everything inside a node, and then the node itself."""
        if isinstance(node, exp.DataType | exp.Interval | exp.Hint):
            return
        if isinstance(node, exp.Cast) and self._is_typed_literal(node):
            if syntax.simple_type(node.to) == T.TimestampType():
                zones.require_known_offset(node.this.name, self._zone)
            return
        # These clauses come first, because the types in all other clauses depend on the rows that they give.
        sources = ("with_", "from_", "joins", "laterals")
        for child in sorted(node.iter_expressions(), key=lambda child: child.arg_key not in sources):
            self.visit(child)
        if isinstance(node, exp.Select):
            _require_no_hidden_key(node)
            for item in node.expressions:
                self.keep_name(item)
        elif isinstance(node, exp.SetOperation):
            self._widen_sides(node)
        elif isinstance(node, exp.Values):
            # The values of one column get a common type, just as the operands of coalesce() do.
            for column in zip(*[row.expressions or [row] for row in node.expressions], strict=False):
                self._correct(node, "coalesce", column)
        elif isinstance(node, exp.Pivot) and not node.args.get("unpivot"):
            raise Differs("PIVOT", "Aggregate a CASE for each column")
        elif isinstance(node, exp.Case) and node.this:
            # CASE x WHEN a … WHEN b … compares its values as x IN (a, b) does.
            self._correct(node, "in", [node.this, *[branch.this for branch in node.args["ifs"]]])
        is_in_window = node.arg_key == "this" and isinstance(node.parent, syntax.WRAPPERS)
        call = syntax.call_of(node)
        if call and not is_in_window:
            self._correct(node, *call)
        elif not call and syntax.is_unknown_function(node):
            raise Differs(node.sql("spark"))

    def _is_typed_literal(self, node: exp.Expr) -> bool:
        """Whether a node is a literal such as 2.5D or DATE '2026-01-15', which sqlglot parses as a cast."""
        if not isinstance(node, exp.Cast) or not isinstance(node.this, exp.Literal):
            return False
        start, end = span(node)
        return not self._source[start:end].endswith(")") and "::" not in self._source[start:end]

    def _correct(self, node: exp.Expr, name: str, operands: Sequence[exp.Expr]) -> None:
        """Look up the correction for the call `name` with these operands, and record its edits."""
        target = (syntax.simple_type(node.to) or self._type(node)) if isinstance(node, exp.Cast) else None
        described = [Operand(functools.partial(self._type, each), syntax.constant(each)) for each in operands]
        chained = _chain_length(operands[0]) if operands else 0
        found = correction(Call(name, described, self._zone, target, chained, _has_moving_frame(node)))
        for position, template in found.operands.items():
            self._wrap(operands[position], template)
        if found.replacement != CALL:
            texts = {}
            for position, operand in enumerate(operands):
                if slot(position) in found.replacement:
                    texts[slot(position)] = f"({self._sql(operand)})"
            texts[CALL] = f"({self._sql(node)})"
            self._edits[span(node)] = f"({fill_in(found.replacement, texts)})"

    def _wrap(self, node: exp.Expr, template: str) -> None:
        """Replace a node by the SQL `template`, in which OPERAND stands for the node."""
        if node.arg_key == "query":
            raise Differs("IN with a subquery of another type", "Cast both sides to one type")
        self._edits[span(node)] = f"({fill_in(template, {OPERAND: f'({self._sql(node)})'})})"

    def keep_name(self, item: exp.Expr) -> None:
        """Give an edited item of a select list an alias, so that its column keeps the name that it would have had."""
        if isinstance(item, exp.Alias | exp.Aliases) or "span" not in item.meta:
            return
        start, end = span(item)
        if self._sql(item) != self._source[start:end]:
            name = self._columns(self._source[start:end], item).names[0]
            self._edits[start, end] = f"{self._sql(item)} AS {identifier(name)}"

    def _widen_sides(self, operation: exp.SetOperation) -> None:
        """Cast the sides of a UNION, EXCEPT or INTERSECT to common types. Sail would use the first side's types."""
        selects = list(_selects_of(operation))
        if isinstance(operation, exp.Except | exp.Intersect) and not operation.args.get("distinct"):
            raise Differs(f"{operation.key.upper()} ALL", "Leave out ALL")
        schemas = [self._columns(", ".join(map(self._sql, each.expressions)), each.expressions[0]) for each in selects]
        for position, fields in enumerate(zip(*schemas, strict=False)):
            wider = casts.common_type([field.dataType for field in fields], operation.key.upper())
            for select, field in zip(selects, fields, strict=True):
                if casts.same_type(field.dataType, wider):
                    continue
                if select.is_star or select.args.get("distinct"):
                    what = f"{operation.key.upper()} of columns with different types ({field.name})"
                    raise Differs(what, "Cast them to one type")
                item = select.expressions[position]
                self._cast_item(item, field, wider)

    def _cast_item(self, item: exp.Expr, field: T.StructField, wider: T.DataType) -> None:
        """Cast an item of a select list, which gives the column `field`, to the type `wider`, and keep its name."""
        name = f" AS {identifier(field.name)}"
        if not isinstance(item, exp.Alias):
            self._edits[span(item)] = self._sql(item).removesuffix(name)
        self._wrap(item.unalias(), casts.cast(OPERAND, field.dataType, wider, zone=self._zone))
        if not isinstance(item, exp.Alias):
            self._edits[span(item)] += name

    def _type(self, node: exp.Expr) -> T.DataType:
        """The type of an expression. Sail is asked unless the expression is a simple literal or cast."""
        if isinstance(node, exp.Null):
            return T.NullType()
        if node.unnest().is_int and abs(int(node.unnest().to_py())) < 2**31:
            return T.IntegerType()
        if node.is_string:
            return T.StringType()
        if isinstance(node, exp.Cast) and not self._is_typed_literal(node) and (kind := syntax.simple_type(node.to)):
            return kind
        if not node.find(exp.Identifier, exp.Star, exp.Window) and isinstance(node.root(), exp.Query | exp.Values):
            with contextlib.suppress(PySparkException):  # A constant needs no rows, which may be a long VALUES list.
                return self._analyse(f"SELECT {self._sql(node)}")[0].dataType
        sql, depth = f"({self._sql(node)})", 0
        # A lambda's parameter has a type only inside the lambda. So Sail is asked for the type of `transform(array, x
        # -> expression)`, and the element type of that is the answer.
        while function := node.find_ancestor(exp.Lambda):
            node, depth = function.parent or function, depth + 1
            parameters = ", ".join(each.sql("spark") for each in function.expressions)
            sql = f"transform({self._sql(node.expressions[0])}, ({parameters}) -> {sql})"
        kind = self._columns(sql, node)[0].dataType
        for _ in range(depth):
            kind = kind.elementType if isinstance(kind, T.ArrayType) else kind
        return kind

    def _columns(self, items: str, place: exp.Expr) -> T.StructType:
        """The schema that the select list `items` would give if it stood at `place` in the query."""
        for query in self._candidate_queries(items, place):
            for ctes in self._visible_ctes(place):
                query = f"{ctes}\nSELECT * FROM ({query}\n)"
            with contextlib.suppress(PySparkException):
                return self._analyse(query)
        raise UnknownType(items[:80])

    def _visible_ctes(self, place: exp.Expr) -> Iterator[str]:
        """The WITH clauses that can be used at a place, innermost first, each cut off before the CTE that it is in.

        That CTE is only partly corrected so far. Sail would reject it while its select list differs from its GROUP BY.
        """
        around = {id(each) for each in _ancestors(place)}
        for ancestor in _ancestors(place):
            if clause := ancestor.args.get("with_"):
                earlier = list(itertools.takewhile(lambda cte: id(cte) not in around, clause.expressions))
                if earlier:
                    yield self.text((span(clause)[0], span(earlier[-1])[1]))

    def _candidate_queries(self, items: str, place: exp.Expr) -> Iterator[str]:
        """Queries that select `items` as if they stood at `place`. The caller uses the first that Sail accepts.

        Which columns an expression can see depends on its clause. So these select from the rows that the enclosing
        SELECT reads, from its groups, from its own result, and finally from the rows of outer queries.
        """
        selects = [each for each in _ancestors(place) if isinstance(each, exp.Select)]
        if not selects:
            yield items if not isinstance(place.root(), exp.Query | exp.Values) else f"SELECT {items}"
            return
        select, source = selects[0], self._from(selects[0])
        listed = ", ".join(map(self._sql, select.expressions))
        group = self._sql(select.args["group"]) if select.args.get("group") else ""
        if windows := select.args.get("windows"):
            group += f" WINDOW {', '.join(map(self._sql, windows))}"
        clause = place.find_ancestor(exp.Select, exp.Join, exp.Order, exp.Having)
        if isinstance(clause, exp.Join) and clause.parent is select:
            # A condition sees no later join, but it does see the right side of its own.
            so_far = self.text((span(select.args["from_"])[0], span(clause)[1]))
            yield f"SELECT {items} {_HIDING_JOIN.sub('JOIN', so_far)}"
        elif isinstance(clause, exp.Order | exp.Having) and clause.parent is select and not _in_aggregate(place):
            # Here an alias hides the column of the same name.
            yield f"SELECT {items} FROM (SELECT {listed} {source} {group})"
        yield f"SELECT {items} {source}"
        yield f"SELECT {items} {source} {group}"
        yield f"SELECT __ma_asked FROM (SELECT {listed}, {items} AS __ma_asked {source} {group})"
        yield f"SELECT {items} FROM (SELECT {listed} {source} {group})"
        if isinstance(clause, exp.Join):  # A join that is nested in parentheses.
            yield f"SELECT {items} {_HIDING_JOIN.sub('JOIN', source)}"
        for outer in selects[1:]:
            yield f"SELECT {items} {self._from(outer)}"
            yield f"SELECT {items} {self._from(outer)}, {source[len('FROM') :]}"

    def _from(self, select: exp.Select) -> str:
        """The FROM clause of a SELECT, with its joins and lateral views."""
        clauses = [select.args.get("from_"), *(select.args.get("joins") or []), *(select.args.get("laterals") or [])]
        spans = [span(clause) for clause in clauses if clause]
        return self.text((min(spans)[0], max(spans)[1])) if spans else ""


def _ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent:
        node = node.parent
        yield node


def _has_moving_frame(node: exp.Expr) -> bool:
    """Whether the call is over a window frame that does not start at its partition's first row."""
    if not isinstance(node, exp.Window):
        return False
    # The frame may be in a named window, as in `OVER w … WINDOW w AS (ROWS 6 PRECEDING)`. Any of those may be meant.
    select = node.parent_select
    named = select.args.get("windows") or [] if select and node.args.get("alias") else []
    frames = [window.args["spec"] for window in (node, *named) if window.args.get("spec")]
    return any(frame.args.get("start") != "UNBOUNDED" for frame in frames)


def _chain_length(node: exp.Expr) -> int:
    """How many of the operators +, - and * the expression has in a row, such as 2 for a + b - c."""
    node = node.unnest()
    return 1 + _chain_length(node.this) if isinstance(node, exp.Add | exp.Sub | exp.Mul) else 0


def _in_aggregate(node: exp.Expr) -> bool:
    """Whether an expression holds an aggregate function, or stands in one."""
    names = [each.name.upper() for each in [*node.walk(), *_ancestors(node)] if isinstance(each, exp.Anonymous)]
    return any(issubclass(exp.FUNCTION_BY_NAME.get(name, exp.Func), exp.AggFunc) for name in names)


def _selects_of(query: exp.Expr) -> Iterator[exp.Select]:
    """Each SELECT that a UNION or another set operation combines."""
    if isinstance(query, exp.SetOperation):
        yield from _selects_of(query.left)
        yield from _selects_of(query.right)
    elif isinstance(query, exp.Subquery):
        yield from _selects_of(query.this)
    elif isinstance(query, exp.Select) and all("span" in item.meta for item in query.expressions):
        yield query
    else:
        raise Differs("a side of a UNION that is no SELECT", "Write it as SELECT … FROM")


def _require_no_hidden_key(select: exp.Select) -> None:
    """Refuse t.* after JOIN … USING, where Sail would silently leave out the join's key."""
    joins = select.args.get("joins") or []
    if any(join.args.get("using") or join.method == "NATURAL" for join in joins):
        for column in select.find_all(exp.Column):
            if column.is_star and column.table and column.parent_select is select:
                raise Differs(f"{column.table}.* after JOIN … USING", "Join with ON")
