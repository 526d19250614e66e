"""The grouping keys of a query, by which part of its result can be computed again when one input changes.

A key is a column of the result by which every aggregate, window and de-duplication in the query divides the rows. In
`SELECT shop, sum(amount) FROM sales GROUP BY shop`, that is `shop`. When some shops have new sales, only their rows
need to be computed again, and the others are left as they are. The keys are found in the engine's plan.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.joins import JoinKind, join_rule
from medallion_assets.analysis.operations import Operation
from medallion_assets.analysis.plan_columns import (
    PlanColumn,
    Scope,
    after_explode,
    after_grouping,
    after_projection,
    projected_names,
)
from medallion_assets.analysis.plan_tree import PlanNode, PrintedPlan, mark
from medallion_quality import sail
from medallion_quality.changes.comparing import comparable
from medallion_quality.spelling import INTERNAL, identifier

TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
# The start of the name of each hidden column that holds a key.
GROUP = f"{INTERNAL}group_"
_MOST_KEYS = 3
_DAYS_IN = {"hour": 1, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
# Ways to write the period that a time falls in, each with the most days that it lasts.
_PERIODS = {
    "CAST({} AS DATE)": 1,
    "to_date({})": 1,
    "date({})": 1,
    "year({})": 366,
    "date_format({}, 'yyyy-MM-dd')": 1,
    "date_format({}, 'yyyy-MM')": 31,
    **{f"date_trunc('{each}', {{}})": days for unit, days in _DAYS_IN.items() for each in (unit, unit.upper())},
    **{f"trunc({{}}, '{each}')": _DAYS_IN[unit] for unit in ("month", "year") for each in (unit, unit.upper())},
}


@dataclass(frozen=True)
class Key:
    """A grouping key: the `column` of a query's result at this `position`. It is stored in a table's state.

    If the key is a column of the input, or the period that a time in the input falls in, that column is its `source`.
    `sql` then makes the key, with the source in place of `{}`, and a period lasts at most so many `days`. For example,
    a key with the source `sold_at` may have the SQL `year({})` and 366 days.
    """

    column: str
    position: int
    source: str | None = None
    sql: str = "{}"
    days: int = 0

    @property
    def hidden_column(self) -> str:
        """The column in which the table's files have the key, as text and before the contract has converted it."""
        return f"{GROUP}{self.position}"


@dataclass(frozen=True)
class Grouping:
    """How a query's result follows a change of one input. It is stored in a table's state.

    Either it has `keys`, of which all or none have a source, or `full_refresh_because` says why it has none.
    """

    keys: list[Key] = field(default_factory=list)
    # This text is stored, and compared with the next update's. To reword a reason costs its tables one full refresh.
    full_refresh_because: Annotated[str, Field(alias="whole_because")] = ""


class _NoKeys(Exception):
    """The query has no grouping keys for an input. The message says why."""


def groupings_of(
    frame: DataFrame, inputs: Sequence[tuple[int, str, T.StructType]], stored: Collection[str]
) -> dict[str, Grouping]:
    """Return, by the name of each input, how the frame's rows follow a change of that input.

    `inputs` has for each input the number in its mark (see `plan_tree.mark`), its name and its columns. Only those of
    the frame's columns that are `stored` in the table can be keys.
    """
    plan, groupings = PrintedPlan(frame.select("*")), {}
    for number, name, columns in inputs:
        try:
            if plan.has_session_window:
                raise _NoKeys("it groups by session")
            rows = _Walk(number, name, columns).rows_at(plan.root)
            if rows is None:
                raise _NoKeys(f"its rows are not seen to come from {name}")
            groupings[name] = Grouping(_keys(frame, rows, columns, stored))
        except _NoKeys as reason:
            groupings[name] = Grouping(full_refresh_because=str(reason))
    return groupings


def key_text(key: T.StructField) -> Column:
    """Return a key's values as text.

    A timestamp is given in microseconds, because two instants have the same local time when the clocks go back.
    """
    if isinstance(key.dataType, T.StructType):
        return comparable([key])
    value = F.col(identifier(key.name))
    if key.dataType == T.TimestampType():
        value = F.unix_micros(value)
    return value.cast("string")


@dataclass(frozen=True)
class _Rows:
    """The input's rows after some step: their known columns, and whether a step may have dropped an entire group."""

    scope: Scope
    drops_groups: bool = False


class _Walk:
    """Follows one input up through a plan, and raises `_NoKeys` at a step that may mix the rows of several groups."""

    def __init__(self, number: int, name: str, columns: T.StructType) -> None:
        self._number, self._name, self._columns = number, name, columns
        self._ctes: dict[str, _Rows | None] = {}

    def rows_at(self, node: PlanNode) -> _Rows | None:
        """Return what the input's rows are after this step, or None if they do not reach it."""
        input_mark = node.children[-1].mark if node.children else None
        if input_mark and input_mark.input is not None:
            return self._input_rows(node) if input_mark.input == self._number else None
        if cte := node.defined_cte:
            self._ctes[cte] = self.rows_at(node.children[-1])
            return None  # The rows go on from where the CTE is read.
        if cte := node.read_cte:
            return self._ctes.get(cte)

        children = [self.rows_at(child) for child in node.children]
        reached = [rows for rows in children if rows]
        if not reached:
            return None
        if node.operation is Operation.UNION_ALL:
            raise _NoKeys(f"it unions {self._name} with other rows")
        if len(reached) > 1:
            raise _NoKeys(f"it combines rows of {self._name} with each other")
        join_kind = node.join_kind
        own_inputs = children[-2:] if join_kind else children[-1:]
        if not any(own_inputs):
            raise _NoKeys(f"it reads {self._name} in a subquery")
        if join_kind:
            return self._after_join(reached[0], join_kind, is_left=children[-1] is None)
        return _after_step(node, reached[0])

    def _input_rows(self, projection: PlanNode) -> _Rows:
        """The input's own rows. The projection above the input's mark gives their columns' names in the plan."""
        names = projected_names(projection)
        if len(names) != len(self._columns):
            return _Rows(Scope({}))
        columns = {
            name: PlanColumn.of_input(position, _has_one_spelling(self._columns[position].dataType))
            for position, name in enumerate(names)
        }
        return _Rows(Scope(columns, listed=names))

    def _after_join(self, rows: _Rows, kind: JoinKind, is_left: bool) -> _Rows:
        rule = join_rule(kind, is_left)
        if not rule.is_row_by_row:
            raise _NoKeys(f"it has {self._name} on the optional side of a join")
        drops_groups = rows.drops_groups or (rows.scope.is_grouped and rule.may_drop)
        return _Rows(replace(rows.scope, listed=()), drops_groups)


def _after_step(node: PlanNode, rows: _Rows) -> _Rows:
    """The rows after a step that has one input."""
    scope, operation = rows.scope, node.operation
    if operation in (Operation.LIMIT, Operation.NUMBER):
        raise _NoKeys(f"it {operation.value} its rows")
    if projected := after_projection(node, scope):
        return replace(rows, scope=projected)
    if node.is_filter:
        return replace(rows, drops_groups=rows.drops_groups or scope.is_grouped)
    if operation is Operation.MAP:
        return rows
    if not scope.is_grouped and (exploded := after_explode(node, scope)):
        return _Rows(exploded)
    if grouped := after_grouping(node, scope):
        if not grouped.columns:
            raise _NoKeys(f"it {operation.value} rows by no key that its result has")
        return replace(rows, scope=grouped)
    raise _NoKeys(f"it passes its rows through {node.name}, which is not known to keep groups apart")


def _keys(frame: DataFrame, rows: _Rows, input_columns: T.StructType, stored: Collection[str]) -> list[Key]:
    """Choose the keys among the frame's columns, given the input's `rows` at the end of the plan."""
    scope, results = rows.scope, frame.schema.fields
    if not scope.is_grouped:
        raise _NoKeys("it has no grouping or window")
    names_in_plan = scope.listed if len(scope.listed) == len(results) else []
    keys = []
    for position, name_in_plan in enumerate(names_in_plan):
        result, column = results[position], scope.columns.get(name_in_plan)
        is_stored = result.name in stored and not result.name.startswith(INTERNAL)
        if column and is_stored and _has_one_spelling(result.dataType):
            keys.append(_with_source(Key(result.name, position), result.dataType, column, input_columns, frame))

    if keys_with_source := [key for key in keys if key.source]:
        return keys_with_source[:_MOST_KEYS]
    if not keys:
        raise _NoKeys("none of its keys is plainly a column of its result, other than a floating-point one")
    if rows.drops_groups:
        raise _NoKeys("it filters groups whose keys are neither columns of the input nor periods of one")
    return keys[:_MOST_KEYS]


def _has_one_spelling(kind: T.DataType) -> bool:
    """Whether values that group together are the same as text. 0.0 and -0.0 are not, nor is text under a collation."""
    if isinstance(kind, T.StructType):
        return all(_has_one_spelling(member.dataType) for member in kind)
    return kind == T.StringType() or isinstance(kind, (T.IntegralType, T.DecimalType, T.BooleanType, *TIMES))


def _with_source(key: Key, kind: T.DataType, column: PlanColumn, input_columns: T.StructType, frame: DataFrame) -> Key:
    """Return the key with its source, if its `column` in the plan is a column of the input or a period of one."""
    position = next(iter(column.sources)) if len(column.sources) == 1 else None
    if position is None or input_columns[position].name.startswith(INTERNAL):
        return key
    source = input_columns[position]
    if column == PlanColumn.of_input(position):
        has_same_type = source.dataType.simpleString() == kind.simpleString()
        return replace(key, source=source.name) if has_same_type else key
    if isinstance(source.dataType, TIMES) and (sql := _periods(frame, position, source).get(column.formula)):
        return replace(key, source=source.name, sql=sql, days=_PERIODS[sql])
    return key


def _periods(frame: DataFrame, position: int, source: T.StructField) -> dict[str, str]:
    """Return the SQL of each period of the input's column, by the formula that the engine's plans have for it.

    The engine is asked to plan each period, so that nothing here has to know how it prints their functions.
    """
    no_rows = frame.sparkSession.range(0).selectExpr(f"CAST(NULL AS {source.dataType.simpleString()}) AS t")
    times = mark(no_rows, followed=False)
    periods = [sail.expression(times, sql.format(identifier("t"))).alias(f"p{n}") for n, sql in enumerate(_PERIODS)]
    root = PrintedPlan(times.select(*periods)).root
    (name_in_plan,) = projected_names(root.children[-1])
    planned = after_projection(root, Scope({name_in_plan: PlanColumn.of_input(position)}))
    assert planned
    formulas = [planned.columns[name].formula for name in planned.listed]
    return dict(zip(formulas, _PERIODS, strict=True))
