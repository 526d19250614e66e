"""A DataFrame that is only described: what it reads, what it does to streams, and how to make the real one."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import Column, DataFrame, GroupedData
from pyspark.sql import functions as F
from pyspark.sql.connect.column import Column as ConnectColumn
from pyspark.sql.connect.expressions import CommonInlineUserDefinedFunction, PythonUDF
from pyspark.sql.dataframe import DataFrameNaFunctions

from medallion_assets.frontends.lakeflow.project import databricks_only
from medallion_assets.frontends.lakeflow.project.declarations import Reference
from medallion_assets.frontends.lakeflow.python.call import DriverOnly, Inputs, calling, current_call, is_on_engine
from medallion_assets.frontends.lakeflow.python.unknowns import LAYOUT, stand_in_for
from medallion_assets.frontends.lakeflow.sql.stream_use import AGGREGATES
from medallion_assets.frontends.python.code_fingerprint import of_function
from medallion_assets.frontends.python.following import DE_DUPLICATING, ROW_WISE
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier

_UNIONS = ("union", "unionAll", "unionByName")
_KEEPING_ORDER = (*ROW_WISE, "withWatermark", "na", "fill")
_ON_EACH_ROW = (*_KEEPING_ORDER, *"mapInPandas mapInArrow unpivot melt to sample cache persist observe".split())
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
    """What is known of a DataFrame.

    `text` spells out its steps, and `holds` has what text cannot: their functions and data. The other fields are as
    those of `Body`.
    """

    reads: tuple[Reference, ...] = ()
    text: str = ""
    whole_because: str | None = None
    keeps_first: bool = False
    keeps_order: bool = True
    holds: tuple[Any, ...] = ()

    @property
    def is_stream(self) -> bool:
        return any(read.stream for read in self.reads)


class SymbolicDataFrame(DriverOnly):
    """Its methods give further sketches. While a function runs on the engine, it acts as the real DataFrame."""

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
            return _look(self, name)
        if name == "sparkSession":
            return current_call().session
        if hasattr(self._kind, name):
            return lambda *args, **kwargs: self._step(name, args, kwargs)
        return F.col(identifier(name))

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
        others = [each._outline for each in (*args, *kwargs.values()) if type(each) is SymbolicDataFrame]
        written = _spelled([args, kwargs])
        if method not in ("withColumnRenamed", "alias"):
            databricks_only.require_none(" ".join(_sql_within([args, kwargs])))
        outline = _after(self._outline, method, others, written, args, kwargs)

        def make() -> Any:
            return getattr(real(self), method)(*map(real, args), **{key: real(each) for key, each in kwargs.items()})

        is_grouping = method in ("groupBy", "groupby", "rollup", "cube", "pivot", "cogroup")
        return SymbolicDataFrame(outline, make, GroupedData if is_grouping else DataFrame)


def outline_of(sketch: SymbolicDataFrame) -> Outline:
    return sketch._outline


def maker_of(sketch: SymbolicDataFrame) -> Callable[[], Any]:
    """The function that makes the real DataFrame. Its closure holds the arguments of every step."""
    return sketch._make


def real(value: Any) -> Any:
    """A sketch as the DataFrame that it describes, made once in each call. Any other value is as it is."""
    if type(value) is not SymbolicDataFrame:
        return value
    made = current_call().made
    if id(value) not in made:
        made[id(value)] = value, value._make()
    return made[id(value)][1]


def _after(
    own: Outline, method: str, others: Sequence[Outline], written: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Outline:
    sides = [own, *others]
    outline = Outline(
        tuple(read for side in sides for read in side.reads),
        f"{own.text}.{method}{written}",
        next(filter(None, (side.whole_because for side in sides)), None),
        any(side.keeps_first for side in sides),
        all(side.keeps_order for side in sides if side.is_stream),
        (*own.holds, *held_by([args, kwargs])),
    )
    streams = [side.is_stream for side in sides]
    if not any(streams):
        return outline
    if method in DE_DUPLICATING and (args[0] if args else kwargs.get("subset")):
        return replace(outline, whole_because="de-duplicates a stream", keeps_first=True)
    how = str(args[2] if len(args) > 2 else kwargs.get("how") or "inner").lower()
    reason = _whole_because(method, streams, how, written)
    # The order has to be known up to the step that drops duplicates.
    keeps_order = outline.keeps_order and (outline.keeps_first or (method in _KEEPING_ORDER and sum(streams) == 1))
    return replace(outline, whole_because=outline.whole_because or reason, keeps_order=keeps_order)


def _whole_because(method: str, streams: Sequence[bool], how: str, written: str) -> str | None:
    """Why one step cannot be done on the new rows alone. `streams` says which of its sides are streams."""
    if method in _UNIONS:
        return None if all(streams) else "unions a stream with a whole table"
    if method in ("join", "crossJoin"):
        if all(streams):
            return "joins two streams"
        is_kept = how in ("inner", "cross") or (
            how.startswith(("left", "semi", "anti")) if streams[0] else "right" in how
        )
        return None if is_kept else "looks for matches in a stream"
    if method in ("distinct", *DE_DUPLICATING):
        return "de-duplicates a stream"
    if method not in _ON_EACH_ROW:
        return "aggregates a stream" if method.lower() in ("groupby", "agg") else f"calls {method} on a stream"
    if re.search(r"WindowExpression|\)\s*OVER\b", written, re.IGNORECASE):
        return "windows a stream"
    calls = re.findall(r"(\w+)\(", written) if method.startswith("select") else []
    return "aggregates a stream" if any(map(AGGREGATES.fullmatch, calls)) else None


def _spelled(value: Any) -> str:
    if type(value) is SymbolicDataFrame:
        return str(value._outline.text)
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_spelled, value))})"
    if isinstance(value, dict):
        return _spelled(list(value.items()))
    return getattr(value, "__qualname__", "") if callable(value) and not isinstance(value, Column) else repr(value)


def held_by(value: Any) -> list[Any]:
    """The functions and data within a step's arguments, such as a Column's UDFs, which their text does not show."""
    if type(value) is SymbolicDataFrame:
        return list(value._outline.holds)
    if isinstance(value, list | tuple | dict):
        return [held for each in (value.values() if isinstance(value, dict) else value) for held in held_by(each)]
    if isinstance(value, ConnectColumn):
        parts: list[Any] = []
        value._expr.foreach(parts.append)
        udfs = [part._function for part in parts if isinstance(part, CommonInlineUserDefinedFunction)]
        return [(udf._func, udf._output_type) for udf in udfs if isinstance(udf, PythonUDF)]
    return [value] if callable(value) and not isinstance(value, Column) else []


def _sql_within(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _sql_within(each)
    elif type(value) is not SymbolicDataFrame and isinstance(value, str | Column):
        yield str(value).removeprefix("Column<'").removesuffix("'>")


def _look(sketch: SymbolicDataFrame, name: str) -> Any:
    """The columns or the rows of a sketch. A function gets none yet. A file's own statements need the real ones."""
    call = current_call()

    def make(inputs: Inputs) -> Any:
        with calling(replace(call, inputs=inputs, made={})):
            return real(sketch)

    if call.look_up:
        outline = sketch._outline
        return call.look_up(name, outline.text + of_function(outline.holds).digest, outline.reads, make)
    call.guessed = True
    return stand_in_for(name)


class _CallsOnTheFrame(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, DataFrame)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or not hasattr(DataFrame, name):
            raise AttributeError(name)
        return lambda frame, *args, **kwargs: getattr(frame, name)(*args, **kwargs)


class AnyDataFrame(metaclass=_CallsOnTheFrame):
    """The class `DataFrame` in a project's files. PySpark's own takes no sketch in `reduce(DataFrame.union, …)`."""
