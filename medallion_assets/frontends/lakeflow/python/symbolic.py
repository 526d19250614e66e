"""Symbolic DataFrames, which stand in for real ones while a Lakeflow pipeline is loaded with no engine.

A table's function does not declare its inputs, so it is called once with symbolic DataFrames. These have no rows. They
only record which tables are read, what is done to the streams among them, and how to make the real DataFrame later.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import Column, DataFrame, DataFrameNaFunctions, GroupedData
from pyspark.sql import functions as F

from medallion_assets.analysis.joins import join_kind_named, why_join_not_incremental
from medallion_assets.analysis.operations import NotIncremental, Operation, is_aggregate_function, why_not_incremental
from medallion_assets.frontends.lakeflow.project import databricks_only
from medallion_assets.frontends.lakeflow.project.declarations import Reference
from medallion_assets.frontends.lakeflow.python.call import DriverOnly, Inputs, calling, current_call, is_on_engine
from medallion_assets.frontends.lakeflow.python.unknowns import LAYOUT, stand_in_for
from medallion_assets.frontends.python.code_fingerprint import of_function
from medallion_assets.frontends.python.following import DE_DUPLICATING, JOIN_METHODS, TRACED_METHODS
from medallion_quality.connect_columns import ConnectColumn, udfs_in
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier

# The methods after which a row still has its trace, and so its place in the order of arrival.
_KEEPING_ORDER = (*TRACED_METHODS, "withWatermark", "na", "fill")
# What each method other than a join does to rows. Any method that is not here is an unknown operation.
_OPERATIONS = {
    **{method: Operation.MAP for method in _KEEPING_ORDER if method not in JOIN_METHODS},
    **dict.fromkeys(["to", "cache", "persist", "observe"], Operation.MAP),
    **dict.fromkeys(["mapInPandas", "mapInArrow", "unpivot", "melt", "sample"], Operation.FLAT_MAP),
    **dict.fromkeys(["union", "unionAll", "unionByName"], Operation.UNION_ALL),
    **dict.fromkeys(["distinct", *DE_DUPLICATING], Operation.DEDUPLICATE),
    **dict.fromkeys(["groupBy", "groupby", "agg"], Operation.AGGREGATE),
}
# The methods that give rows, or a fact about rows, in place of a DataFrame.
_ACTIONS = ("collect", "count", "first", "head", "take", "tail", "isEmpty", "toPandas", "toArrow", "toLocalIterator")
_REFUSED = {
    "write": "A table's function returns its rows, and writes nothing",
    "writeTo": "A table's function returns its rows, and writes nothing",
    "writeStream": "A table's function returns its rows, and writes nothing",
    "applyInPandasWithState": "No state is kept between runs. Use applyInPandas in a materialized view",
    "transformWithState": "No state is kept between runs. Use applyInPandas in a materialized view",
    "transformWithStateInPandas": "No state is kept between runs. Use applyInPandas in a materialized view",
}


@dataclass(frozen=True)
class Outline:
    """What is known of a symbolic DataFrame without an engine."""

    # The tables and files that it is made from.
    reads: tuple[Reference, ...] = ()
    # The calls that made it, as text.
    text: str = ""
    # What it does to a stream that cannot be done on the new rows alone, such as "aggregates a stream".
    not_incremental_because: str | None = None
    # Whether it drops duplicates from a stream by some columns. The row that arrived first is then the one to keep.
    keeps_first: bool = False
    # Whether each row can be followed back to a row of one stream, so that its place in the order of arrival is known.
    keeps_order: bool = True
    # The functions and data among the arguments of those calls, which `text` cannot show.
    holds: tuple[Any, ...] = ()

    @property
    def is_stream(self) -> bool:
        return any(read.stream for read in self.reads)


class SymbolicDataFrame(DriverOnly):
    """A stand-in for a DataFrame. Each of its methods records the call, and returns another symbolic DataFrame.

    `make` makes the real object, and `kind` is that object's class: `groupBy`, for one, gives a GroupedData. A symbolic
    DataFrame may outlive the loading, in a global variable. While a function runs on the engine, it acts as the real
    one.
    """

    def __init__(self, outline: Outline, make: Callable[[], Any], kind: type = DataFrame) -> None:
        self._outline, self._make, self._kind = outline, make, kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        if is_on_engine():
            return getattr(real(self), name)
        if name in _REFUSED:
            raise DefinitionError(f"{name} is not supported. {_REFUSED[name]}.")
        if name == "isStreaming":
            return self._outline.is_stream
        if name == "transform":
            return lambda function, *args, **kwargs: function(self, *args, **kwargs)
        if name == "na":
            return SymbolicDataFrame(self._outline, lambda: real(self).na, DataFrameNaFunctions)
        if name.startswith("create") and name.endswith("TempView"):
            return lambda view: current_call().temp_views.update({view.lower(): self})
        if name in LAYOUT or (name in _ACTIONS and self._kind is DataFrame):
            return _look_up(self, name)
        if name == "sparkSession":
            return current_call().session
        if hasattr(self._kind, name):
            return lambda *args, **kwargs: self._step(name, args, kwargs)
        return F.col(identifier(name))  # As in `orders.amount`.

    def __getitem__(self, item: Any) -> Any:
        if is_on_engine():
            return real(self)[item]
        if isinstance(item, str | int):
            return F.col(str(item))
        return self.select(*item) if isinstance(item, list | tuple) else self.filter(item)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that it passes for a DataFrame, in the user's code and in PySpark's."""
        return type(real(self)) if is_on_engine() else self._kind

    def _step(self, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> "SymbolicDataFrame":
        """Record a call of a method, and return the symbolic DataFrame for its result."""
        others = [each._outline for each in (*args, *kwargs.values()) if type(each) is SymbolicDataFrame]
        written = _spelled([args, kwargs])
        if method not in ("withColumnRenamed", "alias"):
            databricks_only.require_none(" ".join(_sql_within([args, kwargs])))
        outline = _outline_after(self._outline, method, others, written, args, kwargs)

        def make() -> Any:
            return getattr(real(self), method)(*map(real, args), **{key: real(each) for key, each in kwargs.items()})

        is_grouping = method in ("groupBy", "groupby", "rollup", "cube", "pivot", "cogroup")
        return SymbolicDataFrame(outline, make, GroupedData if is_grouping else DataFrame)


def outline_of(frame: SymbolicDataFrame) -> Outline:
    """Return what is known of the frame. This is no attribute, because the frame's attributes are its columns."""
    return frame._outline


def maker_of(frame: SymbolicDataFrame) -> Callable[[], Any]:
    """Return the function that makes the real DataFrame. Its closure holds the arguments of every step."""
    return frame._make


def real(value: Any) -> Any:
    """Return the real DataFrame for a symbolic one, and any other value as it is.

    The real DataFrame is made only once in each call of a table's function.
    """
    if type(value) is not SymbolicDataFrame:
        return value
    made = current_call().made
    if id(value) not in made:
        made[id(value)] = value, value._make()
    return made[id(value)][1]


def _outline_after(
    own: Outline, method: str, others: Sequence[Outline], written: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Outline:
    """Return the outline after a call of `method` on the DataFrame with the outline `own`.

    `others` are the outlines of the DataFrames among the arguments, and `written` is all arguments as text.
    """
    sides = [own, *others]
    outline = Outline(
        reads=tuple(read for side in sides for read in side.reads),
        text=f"{own.text}.{method}{written}",
        not_incremental_because=next(filter(None, (side.not_incremental_because for side in sides)), None),
        keeps_first=any(side.keeps_first for side in sides),
        keeps_order=all(side.keeps_order for side in sides if side.is_stream),
        holds=(*own.holds, *held_by([args, kwargs])),
    )
    are_streams = [side.is_stream for side in sides]
    if not any(are_streams):
        return outline

    reason: NotIncremental | None
    if method in JOIN_METHODS:
        how = args[2] if len(args) > 2 else kwargs.get("how") or "inner"
        # A DataFrame on the right that is not symbolic has no outline, and may be a stream for all that is known.
        reason = why_join_not_incremental(join_kind_named(str(how)), own.is_stream, all(are_streams[1:]))
    else:
        reason = why_not_incremental(_operation_of(method, written), are_streams, method)
    because = reason.when_loaded if reason else None

    if method in DE_DUPLICATING and (args[0] if args else kwargs.get("subset")):
        return replace(outline, not_incremental_because=because, keeps_first=True)
    # The order of arrival has to be known only up to the step that drops duplicates.
    step_keeps_order = outline.keeps_first or (method in _KEEPING_ORDER and sum(are_streams) == 1)
    return replace(
        outline,
        not_incremental_because=outline.not_incremental_because or because,
        keeps_order=outline.keeps_order and step_keeps_order,
    )


def _operation_of(method: str, written: str) -> Operation:
    """Translate a call into an operation. A window or an aggregate shows only in the text of the call's arguments."""
    operation = _OPERATIONS.get(method, Operation.UNKNOWN)
    if operation not in (Operation.MAP, Operation.FLAT_MAP):
        return operation
    if re.search(r"WindowExpression|\)\s*OVER\b", written, re.IGNORECASE):
        return Operation.WINDOW
    if method.startswith("select") and any(map(is_aggregate_function, re.findall(r"(\w+)\(", written))):
        return Operation.AGGREGATE
    return operation


def _spelled(value: Any) -> str:
    """Return a call's arguments as text. The text goes into stored fingerprints, so its form must not change."""
    if type(value) is SymbolicDataFrame:
        return str(value._outline.text)
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_spelled, value))})"
    if isinstance(value, dict):
        return _spelled(list(value.items()))
    if callable(value) and not isinstance(value, Column):
        return getattr(value, "__qualname__", "")
    return repr(value)


def held_by(value: Any) -> list[Any]:
    """Return the functions and data in a call's arguments that their text does not show, such as a Column's UDFs."""
    if type(value) is SymbolicDataFrame:
        return list(value._outline.holds)
    if isinstance(value, list | tuple | dict):
        return [held for each in (value.values() if isinstance(value, dict) else value) for held in held_by(each)]
    if isinstance(value, ConnectColumn):
        return udfs_in(value)
    return [value] if callable(value) and not isinstance(value, Column) else []


def _sql_within(value: Any) -> Iterator[str]:
    """Yield the text of each string and Column in a call's arguments, since any of them may be SQL."""
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _sql_within(each)
    elif type(value) is not SymbolicDataFrame and isinstance(value, str | Column):
        yield str(value).removeprefix("Column<'").removesuffix("'>")


def _look_up(frame: SymbolicDataFrame, name: str) -> Any:
    """Return a member that needs the real DataFrame, such as `columns` or `collect`.

    A table's function gets a stand-in, because it is called again on the engine. Code at the top level of a file gets
    the real answer, because it may declare tables by that answer.
    """
    call = current_call()

    def make(inputs: Inputs) -> Any:
        with calling(replace(call, inputs=inputs, made={})):
            return real(frame)

    if call.look_up:
        outline = frame._outline
        return call.look_up(name, outline.text + of_function(outline.holds).digest, outline.reads, make)
    call.guessed = True
    return stand_in_for(name)


class _CallsOnTheFrame(type):
    """A metaclass by which `DataFrame.union(a, b)` becomes `a.union(b)`, and `isinstance` works as for DataFrame."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, DataFrame)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or not hasattr(DataFrame, name):
            raise AttributeError(name)
        return lambda frame, *args, **kwargs: getattr(frame, name)(*args, **kwargs)


class AnyDataFrame(metaclass=_CallsOnTheFrame):
    """What a project's files get as the class `DataFrame`.

    PySpark's own class would not accept symbolic DataFrames in a call such as `reduce(DataFrame.union, frames)`.
    """
