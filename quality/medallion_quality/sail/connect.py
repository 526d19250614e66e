"""Correcting a user's DataFrame code for Sail, so that it gives Spark's answer.

With Spark Connect, a DataFrame is a plan: a tree of protobuf messages, in which a `Relation` is a step such as a select
or a join, and an `Expression` computes a value. This module walks the plan and rewrites each call as functions.py says.
sql.py does the same for SQL text.
"""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import types as T
from sqlglot import exp

from medallion_quality.connect_internals import data_type_of, proto, schema_of
from medallion_quality.sail import casts, sql, syntax
from medallion_quality.sail.calls import (
    CALL,
    OPERAND,
    Call,
    Differs,
    Operand,
    UnknownType,
    has_slot,
    require_repeatable,
    slot,
)
from medallion_quality.sail.functions import correction
from medallion_quality.spelling import identifier

# Put before a query's text once it is corrected, so that it is not corrected twice.
_CORRECTED = "/* corrected for Sail */ "
# The type of column that each kind of fillna() literal suits. Any other literal is a number.
_TYPE_FOR_FILL_LITERAL: dict[str, type[T.DataType]] = {"string": T.StringType, "boolean": T.BooleanType}
_CROSS = proto.Join.JOIN_TYPE_CROSS
_TRY = proto.Expression.Cast.EVAL_MODE_TRY


class Corrector:
    """Corrects plans in place.

    `inputs` are the plan ids of the frames that the user's function was given. The product built those plans itself, so
    they are left as they are.
    """

    def __init__(self, spark: SparkSession, inputs: Collection[int], zone: str) -> None:
        self._spark, self._inputs, self._zone = spark, inputs, zone
        self._corrected_by_plan_id: dict[int, proto.Relation] = {}

    def on_execute_plan(self, request: proto.ExecutePlanRequest) -> proto.ExecutePlanRequest:
        """Correct a plan that is about to run.

        PySpark calls this on a session hook. That covers actions inside the user's function, such as first().
        """
        for relation in _children(request, proto.Relation):
            self.correct(relation)
        return request

    def correct(self, relation: proto.Relation) -> None:
        """Correct a relation and all the relations that it reads. One that occurs twice is worked out only once."""
        plan_id = relation.common.plan_id if relation.common.HasField("plan_id") else None
        if plan_id in self._inputs:
            return
        if plan_id in self._corrected_by_plan_id:
            relation.CopyFrom(self._corrected_by_plan_id[plan_id])
            return
        if relation.with_relations.root.HasField("sql"):  # As spark.sql("… {rows}", rows=frame) makes.
            for reference in relation.with_relations.references:
                self.correct(reference)
            self._correct_query(relation, relation.with_relations.root.sql)
            return
        inputs = list(_children(relation, proto.Relation))
        for each in inputs:
            self.correct(each)
        if relation.HasField("sql"):
            self._correct_query(relation, relation.sql)
        elif relation.HasField("set_op"):
            self._widen_sides(relation.set_op)
        elif relation.HasField("fill_na"):
            self._require_matching_fill_types(relation.fill_na)
        elif relation.aggregate.HasField("pivot"):
            raise Differs("pivot()", "Aggregate a when() for each column")
        else:
            _require_no_hidden_key(relation.project)
            self._correct_expressions(relation, inputs)
        if plan_id is not None:
            self._corrected_by_plan_id[plan_id] = _copy(relation)

    def _correct_query(self, relation: proto.Relation, query: proto.SQL) -> None:
        def analyse(text: str) -> T.StructType:
            query.query = text
            return schema_of(self._spark, relation)

        # Sail answers spark.sql() with a plan that holds the query's text, so the same text comes here a second time.
        if not query.query.startswith(_CORRECTED):
            query.query = _CORRECTED + sql.corrected(query.query, analyse, self._zone)

    def _correct_expressions(self, relation: proto.Relation, inputs: Sequence[proto.Relation]) -> None:
        """Correct the expressions of one relation. Their types are looked up on the rows of its `inputs`."""
        if relation.HasField("join"):
            rows = proto.Relation(join=proto.Join(join_type=_CROSS))
            rows.join.left.CopyFrom(inputs[0])
            rows.join.right.CopyFrom(inputs[1])
        elif inputs:
            rows = inputs[0]
        else:
            return
        expressions = Expressions(self._spark, rows, self._zone)
        names_columns = relation.HasField("project") or relation.HasField("aggregate")
        for expression in _children(relation, proto.Expression):
            try:
                expressions.correct(expression, keep_name=names_columns)
            except UnknownType as unknown:
                schema_of(self._spark, relation)  # If it is plain wrong, Sail says why.
                raise Differs(f"{unknown}, whose type is not known", "Compute it as a column first") from None

    def _require_matching_fill_types(self, fill: proto.NAFill) -> None:
        """Refuse fillna() with a value of another type than its column. Spark casts the value, and Sail ignores it."""
        kinds = {field.name.lower(): field.dataType for field in schema_of(self._spark, fill.input)}
        for column, value in zip(fill.cols, itertools.cycle(fill.values)):
            family = _TYPE_FOR_FILL_LITERAL.get(str(value.WhichOneof("literal_type")), T.NumericType)
            if column.lower() in kinds and not isinstance(kinds[column.lower()], family):
                raise Differs(f"fillna() of {column} with a value of another type", "Use coalesce() and a cast")

    def _widen_sides(self, operation: proto.SetOperation) -> None:
        """Cast both sides of a union or another set operation to common types. Sail would use the first side's."""
        if operation.is_all and operation.set_op_type != proto.SetOperation.SET_OP_TYPE_UNION:
            raise Differs("exceptAll() and intersectAll()", "Use subtract() or intersect()")
        sides = operation.left_input, operation.right_input
        schemas = [schema_of(self._spark, side) for side in sides]
        keys = [_matching_keys(schema, operation.by_name) for schema in schemas]
        kinds: dict[str | int, list[T.DataType]] = {}
        for schema, own_keys in zip(schemas, keys, strict=True):
            for key, field in zip(own_keys, schema, strict=True):
                kinds.setdefault(key, []).append(field.dataType)
        for side, schema, own_keys in zip(sides, schemas, keys, strict=True):
            widened = []
            for key, field in zip(own_keys, schema, strict=True):
                wider = casts.common_type(kinds[key], f"a union on {field.name}")
                if not casts.same_type(field.dataType, wider):
                    value = _from_sql(casts.cast(identifier(field.name), field.dataType, wider, zone=self._zone))
                    widened.append(proto.Expression.Alias(expr=value, name=[field.name]))
            if operation.allow_missing_columns and side is sides[0]:
                # Sail would leave the columns that the first side lacks without a type.
                missing = [field for field in schemas[1] if field.name.lower() not in own_keys]
                for field in missing:
                    value = _from_sql(casts.cast("NULL", T.NullType(), field.dataType))
                    widened.append(proto.Expression.Alias(expr=value, name=[field.name]))
            if widened:
                cast_side = proto.Relation(with_columns=proto.WithColumns(aliases=widened))
                cast_side.with_columns.input.CopyFrom(side)
                side.CopyFrom(cast_side)


class Expressions:
    """Corrects expressions that are evaluated on the relation `rows`."""

    def __init__(self, spark: SparkSession, rows: proto.Relation, zone: str) -> None:
        self._spark, self._rows, self._zone = spark, rows, zone
        # The lambdas around the expression that is being corrected, outermost first, as (array, lambda applied to it).
        self._lambdas: list[tuple[proto.Expression, proto.Expression]] = []

    def correct(self, expression: proto.Expression, keep_name: bool = False) -> None:
        """Correct an expression in place, from the innermost calls outwards.

        With `keep_name`, a changed expression gets an alias, so that its column keeps the name that it would have had.
        """
        if expression.HasField("expression_string"):
            written = expression.expression_string
            written.expression = sql.corrected(written.expression, self._analyse, self._zone, keep_name)
            return
        before = _copy(expression) if keep_name and not expression.HasField("alias") else None
        function = expression.window.window_function if expression.HasField("window") else expression
        self._correct_parts(function)
        if function is not expression:
            for part in [*expression.window.partition_spec, *[order.child for order in expression.window.order_spec]]:
                self.correct(part)
        if function.HasField("cast"):
            name = "try_cast" if function.cast.eval_mode == _TRY else "cast"
            self._correct_call(expression, name, [function.cast.expr], self._target(function))
        elif function.HasField("unresolved_function"):
            called = function.unresolved_function
            self._correct_call(expression, called.function_name.lower(), called.arguments)
        elif function.HasField("call_function"):
            self._correct_call(
                expression, function.call_function.function_name.lower(), function.call_function.arguments
            )
        elif function.HasField("unresolved_extract_value"):
            part = function.unresolved_extract_value
            self._correct_call(expression, "[]", [part.child, part.extraction])
        if before and before != expression:
            names = self._columns(before).names
            expression.CopyFrom(proto.Expression(alias=proto.Expression.Alias(expr=expression, name=names)))

    def _correct_parts(self, expression: proto.Expression) -> None:
        parts = list(_children(expression, proto.Expression))
        for part in parts:
            if part.HasField("lambda_function"):
                self._lambdas.append((parts[0], part))
                self.correct(part.lambda_function.function)
                self._lambdas.pop()
            else:
                self.correct(part)

    def _correct_call(
        self,
        call_site: proto.Expression,
        name: str,
        operands: Sequence[proto.Expression],
        target: T.DataType | None = None,
    ) -> None:
        """Look up the correction for one call, and apply it to the `operands` and then to the `call_site`."""
        described = [Operand(functools.partial(self._type, each), _constant(each)) for each in operands]
        chained = _chain_length(operands[0]) if operands else 0
        has_moving_frame = call_site.window.HasField("frame_spec") and not call_site.window.frame_spec.lower.unbounded
        found = correction(Call(name, described, self._zone, target, chained, has_moving_frame))
        for position, template in found.operands.items():
            operands[position].CopyFrom(_fill_in(template, {OPERAND: operands[position]}))
        if found.replacement != CALL:
            call_site.CopyFrom(
                _fill_in(found.replacement, {CALL: call_site, **{slot(n): each for n, each in enumerate(operands)}})
            )

    def _target(self, cast: proto.Expression) -> T.DataType:
        """The type that a cast gives. If it is written as text, Sail is asked."""
        return data_type_of(cast.cast.type) if cast.cast.HasField("type") else self._type(cast)

    def _type(self, expression: proto.Expression) -> T.DataType:
        # A lambda's parameter has a type only inside the lambda. So Sail is asked for the type of `transform(array, x
        # -> expression)`, and the element type of that is the answer.
        for array, function in reversed(self._lambdas):
            asking = _copy(function)
            asking.lambda_function.function.CopyFrom(expression)
            expression = _function("transform", [array, asking])
        try:
            kind = self._columns(expression)[0].dataType
        except PySparkException:
            raise UnknownType("an argument of a function") from None
        for _ in self._lambdas:
            kind = kind.elementType if isinstance(kind, T.ArrayType) else kind
        return kind

    def _analyse(self, text: str) -> T.StructType:
        return self._columns(_from_sql(text))

    def _columns(self, expression: proto.Expression) -> T.StructType:
        select = proto.Relation(project=proto.Project(expressions=[expression]))
        select.project.input.CopyFrom(self._rows)
        return schema_of(self._spark, select)


def _require_no_hidden_key(select: proto.Project) -> None:
    """Refuse select("t.*") after a join on column names, where Sail would silently leave out the join's key."""
    for expression in select.expressions:
        star = expression.unresolved_star.unparsed_target or expression.expression_string.expression.strip()
        if star.endswith(".*") and star[:-2].strip("`").lower() in _aliases_behind_name_joins(
            select.input, joined=False
        ):
            raise Differs(f"{star} after a join on column names", "Join on a condition")


def _matching_keys(schema: T.StructType, by_name: bool) -> Sequence[str | int]:
    """What matches each column with one of the other side of a union: its name in lower case, or its position."""
    return [name.lower() for name in schema.names] if by_name else range(len(schema))


def _aliases_behind_name_joins(relation: proto.Relation, joined: bool) -> set[str]:
    """The aliases in a plan whose rows go through a join on column names. `joined` says if one has been passed."""
    if relation.HasField("subquery_alias"):
        return {relation.subquery_alias.alias.lower()} if joined else set()
    joined = joined or bool(relation.join.using_columns)
    return {name for each in _children(relation, proto.Relation) for name in _aliases_behind_name_joins(each, joined)}


def _children(message: Any, kind: type) -> Iterator[Any]:
    """The nearest messages of this kind inside a protobuf message. The search does not enter other relations."""
    for field, value in message.ListFields():
        if field.message_type is None or field.message_type.GetOptions().map_entry:
            continue
        for part in [value] if hasattr(value, "ListFields") else value:
            if isinstance(part, kind):
                yield part
            elif not isinstance(part, proto.Relation):
                yield from _children(part, kind)


def _copy(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def _chain_length(expression: proto.Expression) -> int:
    """How many of the operators +, - and * the expression has in a row, such as 2 for a + b - c."""
    if expression.HasField("cast"):
        return _chain_length(expression.cast.expr)
    called = expression.unresolved_function
    return 1 + _chain_length(called.arguments[0]) if called.function_name in ("+", "-", "*") else 0


def _constant(expression: proto.Expression) -> str | int | None:
    """The value of a literal string or whole number, or else None."""
    if expression.HasField("expression_string"):
        return syntax.constant(syntax.parse(expression.expression_string.expression))
    which = expression.literal.WhichOneof("literal_type")
    return getattr(expression.literal, which) if which in ("string", "integer", "long") else None


def _from_sql(expression: str) -> proto.Expression:
    return proto.Expression(expression_string=proto.Expression.ExpressionString(expression=expression))


def _function(name: str, arguments: Sequence[proto.Expression]) -> proto.Expression:
    called = proto.Expression.UnresolvedFunction(function_name=name, arguments=arguments)
    return proto.Expression(unresolved_function=called)


def _fill_in(template: str, slots: dict[str, proto.Expression]) -> proto.Expression:
    """A correction's SQL as an expression, with each placeholder replaced by its expression from `slots`.

    The user's expressions are protobuf messages, which cannot be put into text. So the SQL is parsed, and every part
    that holds a placeholder is rebuilt as a message.
    """

    def build(node: exp.Expr) -> proto.Expression:
        node = node.unnest()
        start, end = syntax.span(node)
        if not has_slot(template[start:end]):
            return _from_sql(template[start:end])
        if isinstance(node, exp.Column):
            return slots[node.name]
        if isinstance(node, exp.Cast):
            cast = proto.Expression.Cast(expr=build(node.this), type_str=template[slice(*syntax.span(node.to))])
            if isinstance(node, exp.TryCast):
                cast.eval_mode = _TRY
            return proto.Expression(cast=cast)
        call = syntax.call_of(node)
        assert call is not None, template
        return _function(call[0], [build(operand) for operand in call[1]])

    for name, expression in slots.items():
        require_repeatable(template, name, str(expression))
    return build(syntax.parse(template))
