"""Whether a query makes each group of its rows from that group's rows of one input alone, read from its plan.

A key is a column of the result by which every grouping and window divides the rows. The result's rows for some values
of a key can then be computed again, and the others left as they are.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.plan_columns import PlanColumn, Scope, definition, items_in, lists_in, sails_name
from medallion_assets.analysis.plan_tree import PlanNode, mark, tree
from medallion_assets.analysis.plans import ONE_FOR_ONE, join_kind, verb_of
from medallion_quality import sail
from medallion_quality.changes.comparing import comparable
from medallion_quality.plan_text import analysed
from medallion_quality.spelling import INTERNAL, identifier

TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
GROUP = f"{INTERNAL}group_"
_MOST_KEYS = 3
_EXPANDING = ("Generate", "Expand", "Unnest")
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
    """A column of a query's result, at this `position`.

    If it is plainly made of one column of the input, that is its `source`, and `sql` makes it with the source in place
    of `{}`. It is then the source itself, or a period of at most so many `days`.
    """

    column: str
    position: int
    source: str | None = None
    sql: str = "{}"
    days: int = 0

    @property
    def hidden(self) -> str:
        """The column in which the table's files have it, as text and before the contract has converted it."""
        return f"{GROUP}{self.position}"


@dataclass(frozen=True)
class Grouping:
    """How a query's rows follow a change of one input: by `keys`, all or none with a source, or else not at all."""

    keys: list[Key] = field(default_factory=list)
    whole_because: str = ""


class _NotByGroup(Exception):
    """Why the query's rows do not fall into groups."""


def groupings_of(
    frame: DataFrame, inputs: Sequence[tuple[int, str, T.StructType]], stored: Collection[str]
) -> dict[str, Grouping]:
    """By the name of each input, which is given after its number in the plan's marks, and before its columns.

    Only those of the frame's columns that are `stored` can be keys.
    """
    plan, groupings = analysed(frame.select("*")), {}
    for number, name, columns in inputs:
        try:
            if "session_window" in plan:
                raise _NotByGroup("it groups by session")
            groupings[name] = Grouping(_keys(frame, tree(plan), _Walk(number, name, columns), columns, stored))
        except _NotByGroup as reason:
            groupings[name] = Grouping(whole_because=str(reason))
    return groupings


@dataclass(frozen=True)
class _Rows:
    """What a step makes of the input's rows. After the first grouping, its scope is closed and has just the keys.

    `listed` are the names of its columns in order, if it lists them. It `drops_groups` if a whole group can vanish.
    """

    scope: Scope
    listed: Sequence[str] = ()
    drops_groups: bool = False


class _Walk:
    """Follows one input, which has these `columns`, up through a plan."""

    def __init__(self, number: int, name: str, columns: T.StructType) -> None:
        self._number, self.name, self._columns = number, name, columns
        self._named: dict[str, _Rows | None] = {}

    def rows(self, node: PlanNode) -> _Rows | None:
        """None if the input's rows do not reach this step."""
        if node.children and (marked := node.children[-1].mark) and marked.input is not None:
            return self._input(node) if marked.input == self._number else None
        if named := re.match(r"CTERelation(Def|Ref) (\d+)", node.text):
            if named[1] == "Def":
                self._named[named[2]] = self.rows(node.children[-1])
            return self._named.get(named[2]) if named[1] == "Ref" else None
        children = [self.rows(child) for child in node.children]
        reached = [rows for rows in children if rows]
        if not reached:
            return None
        if node.name == "Union":
            raise _NotByGroup(f"it unions {self.name} with other rows")
        if len(reached) > 1:
            raise _NotByGroup(f"it combines rows of {self.name} with each other")
        sides = 2 if join_kind(node) else 1
        if not any(children[-sides:]):
            raise _NotByGroup(f"it reads {self.name} in a subquery")
        if kind := join_kind(node):
            return self._joined(reached[0], kind, is_left=children[-1] is None)
        return self._step(node, reached[0])

    def _input(self, projection: PlanNode) -> _Rows:
        names = [definition(item)[0] for item in _projected(projection)]
        if len(names) != len(self._columns):
            return _Rows(Scope({}))
        columns = {
            name: PlanColumn.of_input(position, _has_one_spelling(self._columns[position].dataType))
            for position, name in enumerate(names)
        }
        return _Rows(Scope(columns), names)

    def _joined(self, rows: _Rows, kind: str, is_left: bool) -> _Rows:
        if kind not in ("Inner", "Cross") and not kind.startswith("Left" if is_left else "Right"):
            raise _NotByGroup(f"it has {self.name} on the optional side of a join")
        keeps_all = kind in ("Left", "Right", "LeftOuter", "RightOuter")
        return _Rows(rows.scope, (), rows.drops_groups or (rows.scope.is_closed and not keeps_all))

    def _step(self, node: PlanNode, rows: _Rows) -> _Rows:
        scope, verb = rows.scope, verb_of(node)
        if verb in ("limits", "numbers"):
            raise _NotByGroup(f"it {verb} its rows")
        if node.name in ("Project", "Projection"):
            return _projection(rows, _projected(node))
        if node.name == "Filter":
            return replace(rows, drops_groups=rows.drops_groups or scope.is_closed)
        if node.name in ONE_FOR_ONE:
            return rows
        if node.name in _EXPANDING and not scope.is_closed:
            # Sail gives the elements of an array the name of that array.
            unnested = set(re.findall(r"#\d+", node.text)) if node.name == "Unnest" else set()
            return _Rows(Scope({name: each for name, each in scope.columns.items() if name not in unnested}))
        if grouped := _grouped(node, rows):
            if not grouped.columns:
                raise _NotByGroup(f"it {verb} rows by no key that its result has")
            return _Rows(grouped, (), rows.drops_groups)
        raise _NotByGroup(f"it passes its rows through {node.name}, which is not known to keep groups apart")


def _projected(node: PlanNode) -> list[str]:
    if node.name == "Projection":
        return items_in(node.text.partition(": ")[2])
    return next(iter(lists_in(node.text)), [])


def _projection(rows: _Rows, items: Sequence[str]) -> _Rows:
    defined = [definition(item) for item in items]
    names = [name for name, _ in defined]
    made = {name: rows.scope.resolve(expression) for name, expression in defined if expression}
    columns = {name: column for name, column in made.items() if column}
    has_plain_names = any(not re.search(r"#\d+l?$", name) for name in names)
    return _Rows(Scope(columns, rows.scope.is_closed, has_plain_names), names, rows.drops_groups)


def _grouped(node: PlanNode, rows: _Rows) -> Scope | None:
    """The keys that are left after a step that works on groups of rows. None for any other step."""
    scope, lists = rows.scope, [*lists_in(node.text), [], []]
    if node.name == "Aggregate" and node.text.startswith("Aggregate:"):
        named = {sails_name(item): key for item in _inner(lists[0]) for key in _by_name(scope, [item]).values()}
        return Scope(named, is_closed=True, has_bare_aggregates=True)
    if node.name == "Aggregate":
        keys = Scope(_by_name(scope, lists[0]), is_closed=True, has_bare_aggregates=True)
        return replace(_projection(_Rows(keys), lists[1]).scope, has_bare_aggregates=False)
    if node.name == "Window":
        partitions = [item for item in lists[1] if " NULLS " not in item]  # With none, its order stands here.
        return Scope(_copies(scope, [partitions]), is_closed=True)
    if node.name == "WindowAggr":
        partitions = [window.partition(" PARTITION BY ")[2] for window in _inner(lists[0])]
        return Scope(_copies(scope, [next(iter(lists_in(each)), []) for each in partitions]), True, True)
    if node.name == "Deduplicate":
        return Scope(_copies(scope, [lists[0]]), is_closed=True)
    if node.name == "DistinctOn":
        return Scope(_copies(scope, [_inner(lists[0])]), is_closed=True)
    return replace(scope, is_closed=True) if node.name == "Distinct" else None


def _inner(items: Sequence[str]) -> list[str]:
    """Sail puts its lists in two pairs of brackets."""
    return next(iter(lists_in(items[0])), []) if items else []


def _by_name(scope: Scope, items: Iterable[str]) -> dict[str, PlanColumn]:
    defined = [definition(item) for item in items if not re.match("ROLLUP|CUBE|GROUPING SETS", item)]
    return {name: column for name, expression in defined if expression and (column := scope.resolve(expression))}


def _copies(scope: Scope, partitionings: Sequence[Sequence[str]]) -> dict[str, PlanColumn]:
    """The columns that each of these lists of expressions has, under all their names."""
    listed = [_by_name(scope, items) for items in partitionings]
    shared = set.intersection(*[{column.formula for column in each.values()} for each in listed]) if listed else set()
    everything = {name: column for each in (*listed, scope.columns) for name, column in each.items()}
    return {name: column for name, column in everything.items() if column.formula in shared}


def _keys(frame: DataFrame, plan: PlanNode, walk: _Walk, inputs: T.StructType, stored: Collection[str]) -> list[Key]:
    rows = walk.rows(plan)
    if rows is None:
        raise _NotByGroup(f"its rows are not seen to come from {walk.name}")
    if not rows.scope.is_closed:
        raise _NotByGroup("it has no grouping or window")
    results = frame.schema.fields
    made = [rows.scope.columns.get(name) for name in rows.listed] if len(rows.listed) == len(results) else []
    keys = [
        _with_source(Key(result.name, position), result.dataType, column, inputs, frame)
        for position, (result, column) in enumerate(zip(results, made, strict=False))
        if column
        and result.name in stored
        and _has_one_spelling(result.dataType)
        and not result.name.startswith(INTERNAL)
    ]
    if sourced := [key for key in keys if key.source]:
        return sourced[:_MOST_KEYS]
    if not keys:
        raise _NotByGroup("none of its keys is plainly a column of its result, other than a floating-point one")
    if rows.drops_groups:
        raise _NotByGroup("it filters groups whose keys are neither columns of the input nor periods of one")
    return keys[:_MOST_KEYS]


def key_text(key: T.StructField) -> Column:
    """A key's values as text. An instant is in microseconds: a zone spells two alike when its clocks go back."""
    value = F.col(identifier(key.name))
    if isinstance(key.dataType, T.StructType):
        return comparable([key])
    return (F.unix_micros(value) if key.dataType == T.TimestampType() else value).cast("string")


def _has_one_spelling(kind: T.DataType) -> bool:
    """Whether values that group together are the same as text. 0.0 and -0.0 are not, nor is text under a collation."""
    if isinstance(kind, T.StructType):
        return all(_has_one_spelling(member.dataType) for member in kind)
    return kind == T.StringType() or isinstance(kind, (T.IntegralType, T.DecimalType, T.BooleanType, *TIMES))


def _with_source(key: Key, kind: T.DataType, column: PlanColumn, inputs: T.StructType, frame: DataFrame) -> Key:
    position = next(iter(column.sources)) if len(column.sources) == 1 else None
    if position is None or inputs[position].name.startswith(INTERNAL):
        return key
    source = inputs[position]
    if column == PlanColumn.of_input(position):
        return replace(key, source=source.name) if source.dataType.simpleString() == kind.simpleString() else key
    sql = _periods(frame, position, source).get(column.formula) if isinstance(source.dataType, TIMES) else None
    return replace(key, source=source.name, sql=sql, days=_PERIODS[sql]) if sql else key


def _periods(frame: DataFrame, position: int, source: T.StructField) -> dict[str, str]:
    """Each way to write a period of this column, by the formula that the engine's plans have for it."""
    times = mark(frame.sparkSession.range(0).selectExpr(f"CAST(NULL AS {source.dataType.simpleString()}) AS t"), False)
    periods = [sail.expression(times, sql.format(identifier("t"))).alias(f"p{n}") for n, sql in enumerate(_PERIODS)]
    root = tree(analysed(times.select(*periods)))
    (name,) = [definition(item)[0] for item in _projected(root.children[-1])]
    made = _projection(_Rows(Scope({name: PlanColumn.of_input(position)})), _projected(root))
    formulas = [made.scope.columns[each].formula for each in made.listed]
    return dict(zip(formulas, _PERIODS, strict=True))
