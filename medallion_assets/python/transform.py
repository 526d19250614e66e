"""Running a user's function while remembering which input row each output row came from.

The function gets DataFrames that show only its columns. Behind each stands a twin with one more, the trace. Row-wise
methods are applied to the twin; any other method gives an ordinary DataFrame, and the trace ends there.
"""

import functools
import re
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from medallion_assets.lineage.plans import references
from medallion_assets.lineage.trace import TRACE
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.origin import is_library
from medallion_assets.model.tables import Derived
from medallion_assets.python.code_fingerprint import of_function
from medallion_quality import sail
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Rule
from medallion_quality.spelling import identifier

_ROW_WISE = (
    "select selectExpr toDF filter where withColumn withColumns withColumnRenamed withColumnsRenamed "
    "withMetadata drop alias fillna replace dropna join crossJoin hint repartition coalesce sort orderBy "
    "sortWithinPartitions"
).split()
_MAY_BE_A_NESTED_STAR = re.compile(r"\((?:.*[,.])?\s*\*|[(,]\s*unresolved(star|regex)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Transform:
    function: Callable[..., DataFrame]

    @property
    def checks(self) -> Sequence[Rule]:
        return ()

    def fingerprint(self) -> Fingerprint:
        return of_function(self.function)

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        _ship_users_modules()
        with sail.transforming(spark, inputs) as corrected:
            result = self.function(*[_follow(_Twin(frame, TRACE in frame.columns)) for frame in inputs])
        if not isinstance(result, DataFrame):
            raise DefinitionError(f"its function returned {type(result).__name__}, and must return a Spark DataFrame.")
        twin = _twin(result)
        return Derived(corrected(twin.frame), unmatched=[corrected(rows) for rows in twin.unmatched])


def _ship_users_modules() -> None:
    """Python workers cannot import a pipeline's files, so a UDF has to take its code along."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, types.ModuleType) else None
        if file and module.__name__ == name and not is_library(file):
            cloudpickle.register_pickle_by_value(module)


@dataclass(frozen=True)
class _Twin:
    frame: DataFrame
    traced: bool = False
    unmatched: tuple[DataFrame, ...] = ()

    @functools.cached_property
    def shown(self) -> DataFrame:
        return self.frame.drop(TRACE) if self.traced else self.frame


def _twin(frame: DataFrame) -> _Twin:
    twin: _Twin = vars(frame).get("_medallion_twin") or _Twin(frame)
    return twin


def _follow(twin: _Twin) -> DataFrame:
    base: type = type(twin.shown)
    followed: DataFrame = object.__new__(_followed_class(base))
    vars(followed).update(vars(twin.shown), _medallion_twin=twin)
    return followed


@functools.cache
def _followed_class(base: type) -> type[DataFrame]:
    """Classic Spark and Spark Connect have a DataFrame class each."""

    def column(self: DataFrame, item: Any) -> Any:
        if isinstance(item, str):
            shown = _twin(self).shown[item]  # Raises for an unknown name without mentioning the trace.
            return shown if item.endswith("*") else _twin(self).frame[item]
        if isinstance(item, int):
            return self[self.columns[item]]
        return self.select(*item) if isinstance(item, list | tuple) else self.filter(item)

    def attribute(self: DataFrame, name: str) -> Any:
        found = getattr(_twin(self).shown, name)
        return getattr(_twin(self).frame, name) if name in self.columns else found

    methods: dict[str, Any] = {name: functools.partialmethod(_apply, name) for name in _ROW_WISE}
    return type(base.__name__, (base,), {**methods, "__getitem__": column, "__getattr__": attribute})


def _apply(frame: DataFrame, method: str, /, *args: Any, **kwargs: Any) -> DataFrame:
    if "other" in kwargs:
        args = (kwargs.pop("other"), *args)
    twins = [_twin(frame), *([_twin(args[0])] if method in ("join", "crossJoin") else [])]
    rest = args[len(twins) - 1 :]
    if sum(twin.traced for twin in twins) == 1:
        try:
            carried = _carry(method, [twin.frame for twin in twins], frame.columns, rest, kwargs)
            exposed = any(_takes_in_trace(twins[0], each) for each in _flattened([rest, kwargs]))
            if carried.columns.count(TRACE) == 1 and not exposed:
                earlier = [rows for twin in twins for rows in twin.unmatched]
                new = _unmatched(twins, *rest, **kwargs) if twins[1:] else []
                return _follow(_Twin(carried, True, (*earlier, *new)))
        except PySparkException:
            pass  # It aggregates, or it is wrong: the plain call below tells which.
    plain: DataFrame = getattr(twins[0].shown, method)(*[twin.shown for twin in twins[1:]], *rest, **kwargs)
    return _follow(_Twin(plain))


def _carry(
    method: str, frames: list[DataFrame], shown: list[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> DataFrame:
    if method == "toDF":
        names = iter(args)
        args = [name if name == TRACE else next(names, "") for name in frames[0].columns] + list(names)
    elif method == "dropna" and len(args) < 3 and kwargs.get("subset") is None:
        kwargs = {**kwargs, "subset": shown}
    elif method in ("sort", "orderBy", "sortWithinPartitions"):
        args = [_by_position(shown, each) if isinstance(each, int) else each for each in _flattened(args)]
    elif method in ("select", "selectExpr"):
        args = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        if TRACE not in getattr(frames[0], method)(*args).columns:
            args = [*args, TRACE]
    carried: DataFrame = getattr(frames[0], method)(*frames[1:], *args, **kwargs)
    return carried


def _unmatched(twins: Sequence[_Twin], on: Any = None, how: str | None = None) -> list[DataFrame]:
    """The traced rows that an inner join drops. One with no condition drops them only if the other side is empty."""
    if (how or "inner").lower() not in ("inner", "cross"):
        return []
    new, whole = sorted(twins, key=lambda twin: not twin.traced)
    return [new.frame.join(whole.frame, F.lit(True) if on is None else on, "left_anti")]


def _takes_in_trace(twin: _Twin, argument: object) -> bool:
    """As struct(*) or hash(t.*) would. The text only raises the question, since a regular expression looks the same."""
    if not isinstance(argument, Column | str) or not _MAY_BE_A_NESTED_STAR.search(str(argument)):
        return False
    column = (F.expr(argument) if isinstance(argument, str) else argument).alias("probe")
    used = [references(frame.select(column)) - references(frame) for frame in (twin.frame, twin.shown)]
    return used[0] != used[1]


def _by_position(shown: Sequence[str], position: int) -> Column | int:
    """Sorting takes positions from 1, and negative ones for descending order. The trace must not be counted."""
    if not 0 < abs(position) <= len(shown):
        return 0  # PySpark refuses it.
    column = F.col(identifier(shown[abs(position) - 1]))
    return column if position > 0 else column.desc()


def _flattened(value: object) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in _flattened(item)]
    return [value]
