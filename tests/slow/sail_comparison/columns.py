"""The DataFrame API's way to write a SQL expression, so that one template tests both."""

import inspect
import operator
from decimal import Decimal

from pyspark.sql import Column, Window
from pyspark.sql import functions as F
from sqlglot import exp

from medallion_quality.sail import syntax

_OPERATORS = {
    exp.Add: operator.add, exp.Sub: operator.sub, exp.Mul: operator.mul, exp.Div: operator.truediv,
    exp.Mod: operator.mod, exp.EQ: operator.eq, exp.NEQ: operator.ne, exp.LT: operator.lt, exp.LTE: operator.le,
    exp.GT: operator.gt, exp.GTE: operator.ge, exp.And: operator.and_, exp.Or: operator.or_, exp.DPipe: F.concat,
}  # fmt: skip
_METHODS = {
    exp.NullSafeEQ: "eqNullSafe",
    exp.BitwiseAnd: "bitwiseAND",
    exp.BitwiseOr: "bitwiseOR",
    exp.BitwiseXor: "bitwiseXOR",
}
# PySpark takes the arguments of these in another order than SQL does.
_REVERSED = ("trim", "ltrim", "rtrim")


class OnlySql(Exception):
    """The DataFrame API has no way of its own to write this."""


def column(sql):
    return _Builder(sql).build(syntax.parse(sql))


class _Builder:
    def __init__(self, sql):
        self._sql, self._parameters = sql, {}

    def build(self, node):
        node = node.unnest()
        if type(node) in _OPERATORS:
            return _OPERATORS[type(node)](self.build(node.left), self.build(node.right))
        if type(node) in _METHODS:
            return getattr(self.build(node.left), _METHODS[type(node)])(self.build(node.right))
        match node:
            case exp.Literal() | exp.Null() | exp.Boolean() | exp.Var():
                return F.lit(_value(node))
            case exp.Neg():
                return F.lit(_value(node)) if node.is_number else -self.build(node.this)
            case exp.Column() | exp.Identifier() if node.name in self._parameters:
                return self._parameters[node.name]
            case exp.Column() | exp.Star():
                return F.col(node.sql())
            case exp.Interval():
                return F.expr(self._text(node))
            case exp.Cast() if not self._text(node).endswith(")"):  # A literal such as DATE '2026-01-15'.
                return F.expr(self._text(node))
            case exp.TryCast():
                return self.build(node.this).try_cast(self._text(node.to))
            case exp.Cast():
                return self.build(node.this).cast(self._text(node.to))
            case exp.Not():
                return ~self.build(node.this)
            case exp.BitwiseNot():
                return F.bitwise_not(self.build(node.this))
            case exp.Is():
                return self.build(node.this).isNull()
            case exp.Dot():
                return self.build(node.this).getField(node.name)
            case exp.Bracket():
                index = node.expressions[0]
                return self.build(node.this)[_value(index) if isinstance(index, exp.Literal) else self.build(index)]
            case exp.In():
                return self.build(node.this).isin(*map(self.build, node.expressions))
            case exp.Between():
                return self.build(node.this).between(self.build(node.args["low"]), self.build(node.args["high"]))
            case exp.Case() if not node.this:
                (branch,) = node.args["ifs"]
                chosen = F.when(self.build(branch.this), self.build(branch.args["true"]))
                return chosen.otherwise(self.build(node.args["default"])) if node.args.get("default") else chosen
            case exp.Window():
                return self.build(node.this).over(self._window(node))
            case exp.Trim() if node.expression:
                raise OnlySql
            case exp.Filter() | exp.Case():
                raise OnlySql
        if node.find(exp.Distinct) or not (call := syntax.call_of(node)):
            raise OnlySql
        return self._call(*call)

    def _call(self, name, arguments):
        """By PySpark's function of that name, which takes some arguments only as Python values."""
        if name.endswith("diff") and len(arguments) == 3:
            return F.timestamp_diff(arguments[0].name, *map(self.build, arguments[1:]))
        if not inspect.isfunction(getattr(F, name, None)):
            return F.call_function(name, *map(self.build, arguments))
        function = getattr(F, name)
        arguments = arguments[::-1] if name in _REVERSED else arguments
        parameters = list(inspect.signature(function).parameters.values())
        if len(arguments) > len(parameters) and not any(each.kind is each.VAR_POSITIONAL for each in parameters):
            return F.call_function(name, *map(self.build, arguments))
        values = []
        for position, argument in enumerate(arguments):
            accepted = str(parameters[min(position, len(parameters) - 1)].annotation)
            if isinstance(argument, exp.Lambda):
                values.append(self._function(argument))
            elif "Column" in accepted and "float" not in accepted:
                values.append(self.build(argument))
            elif isinstance(argument, exp.Literal | exp.Boolean) and not isinstance(_value(argument), Decimal):
                values.append(_value(argument))
            elif "Column" in accepted:
                values.append(self.build(argument))
            else:
                raise OnlySql
        try:
            return function(*values)
        except TypeError:  # It needs an argument that SQL can leave out.
            raise OnlySql from None

    def _function(self, node):
        def body(*columns) -> Column:
            self._parameters = dict(zip([each.name for each in node.expressions], columns, strict=True))
            return self.build(node.this)

        return (lambda x: body(x)) if len(node.expressions) == 1 else (lambda x, n: body(x, n))

    def _window(self, node):
        keys = [(self.build(each.this), each.args.get("desc")) for each in node.args["order"].expressions]
        window = Window.partitionBy("grp").orderBy(*[key.desc() if descends else key for key, descends in keys])
        return window.rowsBetween(-1, 0) if node.args.get("spec") else window

    def _text(self, node):
        return self._sql[slice(*syntax.span(node))]


def _value(node):
    return node.name if isinstance(node, exp.Var) else node.to_py()
