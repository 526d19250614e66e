"""DataFrames that remember which input row each of their rows came from.

A user's function gets DataFrames that show only its columns. Behind each stands a twin with one more, the trace.
Row-wise methods are applied to the twin; any other method gives an ordinary DataFrame, and the trace ends there.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from medallion_assets.analysis.joins import join_kind_named, join_rule
from medallion_assets.analysis.plan_tree import count_column_references
from medallion_assets.analysis.trace import TRACE
from medallion_quality.spelling import INTERNAL, identifier

JOIN_METHODS = ("join", "crossJoin")
# The methods through which the trace is carried.
TRACED_METHODS = (
    "select selectExpr toDF filter where withColumn withColumns withColumnRenamed withColumnsRenamed "
    "withMetadata drop alias fillna replace dropna join crossJoin hint repartition coalesce sort orderBy "
    "sortWithinPartitions"
).split()
_MAY_BE_A_NESTED_STAR = re.compile(r"\((?:.*[,.])?\s*\*|[(,]\s*unresolved(star|regex)", re.IGNORECASE | re.DOTALL)
DE_DUPLICATING = ("dropDuplicates", "drop_duplicates", "dropDuplicatesWithinWatermark")
METADATA = "_metadata"
_SPARE = f"{INTERNAL}spare"


@dataclass(frozen=True)
class Twin:
    """A frame with its `hidden` columns: the trace, and `_metadata` until that is selected.

    `unmatched` are the traced rows that its inner joins drop. With `keeps_first`, of duplicates the first to arrive
    stays.
    """

    frame: DataFrame
    hidden: tuple[str, ...] = ()
    unmatched: tuple[DataFrame, ...] = ()
    keeps_first: bool = False

    @property
    def traced(self) -> bool:
        return TRACE in self.hidden

    @functools.cached_property
    def shown(self) -> DataFrame:
        return self.frame.drop(*self.hidden) if self.hidden else self.frame


def twin_of(frame: DataFrame) -> Twin:
    twin: Twin = vars(frame).get("_medallion_twin") or Twin(frame)
    return twin


def follow(twin: Twin) -> DataFrame:
    """The DataFrame that a user's function gets."""
    base: type = type(twin.shown)
    followed: DataFrame = object.__new__(_followed_class(base))
    vars(followed).update(vars(twin.shown), _medallion_twin=twin)
    return followed


@functools.cache
def _followed_class(base: type) -> type[DataFrame]:
    """Classic Spark and Spark Connect have a DataFrame class each."""

    def column(self: DataFrame, item: Any) -> Any:
        twin = twin_of(self)
        if isinstance(item, str):
            if item.partition(".")[0] == METADATA and METADATA in twin.hidden:
                return twin.frame[item]
            shown = twin.shown[item]  # Raises for an unknown name without mentioning the trace.
            return shown if item.endswith("*") else twin.frame[item]
        if isinstance(item, int):
            return self[self.columns[item]]
        return self.select(*item) if isinstance(item, list | tuple) else self.filter(item)

    def attribute(self: DataFrame, name: str) -> Any:
        twin = twin_of(self)
        if name == METADATA and name in twin.hidden:
            return twin.frame[name]
        found = getattr(twin.shown, name)
        return getattr(twin.frame, name) if name in self.columns else found

    methods: dict[str, Any] = {name: functools.partialmethod(_apply, name) for name in TRACED_METHODS}
    methods |= dict.fromkeys(DE_DUPLICATING, _without_duplicates)
    methods["withWatermark"] = lambda self, *_, **__: self  # No row comes too late.
    return type(base.__name__, (base,), {**methods, "__getitem__": column, "__getattr__": attribute})


def _without_duplicates(frame: DataFrame, subset: Sequence[str] | None = None) -> DataFrame:
    twin = twin_of(frame)
    if not (twin.keeps_first and twin.traced and subset):
        return follow(Twin(twin.shown.dropDuplicates(None if subset is None else list(subset))))
    arrival = [F.col(TRACE)[part] for part in ("landed", "position", "id")]
    turn = F.row_number().over(Window.partitionBy(*map(identifier, subset)).orderBy(*arrival))
    return follow(replace(twin, frame=twin.frame.withColumn(_SPARE, turn).filter(F.col(_SPARE) == 1).drop(_SPARE)))


def _apply(frame: DataFrame, method: str, /, *args: Any, **kwargs: Any) -> DataFrame:
    if "other" in kwargs:
        args = (kwargs.pop("other"), *args)
    twins = [twin_of(frame), *([twin_of(args[0])] if method in JOIN_METHODS else [])]
    rest = args[len(twins) - 1 :]
    # The one whose hidden columns are carried on.
    leads = [twin for twin in twins if twin.traced] or [twin for twin in twins if twin.hidden]
    if len(leads) == 1:
        lead = leads[0]
        try:
            frames = [twin.frame if twin is lead else twin.shown for twin in twins]
            carried, hidden = _carry(method, frames, lead.hidden, frame.columns, rest, kwargs)
            exposed = any(_takes_in_trace(twins[0], each) for each in _flattened([rest, kwargs]))
            if carried.columns.count(TRACE) == lead.traced and not exposed:
                earlier = [rows for twin in twins for rows in twin.unmatched]
                new = _unmatched(twins, *rest, **kwargs) if twins[1:] and lead.traced else []
                return follow(Twin(carried, hidden, (*earlier, *new), lead.keeps_first))
        except PySparkException:
            pass  # It aggregates, or it is wrong: the plain call below tells which.
    plain: DataFrame = getattr(twins[0].shown, method)(*[twin.shown for twin in twins[1:]], *rest, **kwargs)
    return follow(Twin(plain))


def _carry(
    method: str,
    frames: list[DataFrame],
    hidden: tuple[str, ...],
    shown: list[str],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[DataFrame, tuple[str, ...]]:
    """The method's result with the hidden columns in it, and those that are still hidden."""
    if method == "toDF":
        names = iter(args)
        args = [name if name in hidden else next(names, "") for name in frames[0].columns] + list(names)
    elif method == "dropna" and len(args) < 3 and kwargs.get("subset") is None:
        kwargs = {**kwargs, "subset": shown}
    elif method in ("sort", "orderBy", "sortWithinPartitions"):
        args = [_by_position(shown, each) if isinstance(each, int) else each for each in _flattened(args)]
    elif method in ("select", "selectExpr"):
        return _select(
            method, frames[0], hidden, args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        )
    elif method in ("withColumn", "drop") and METADATA in [each for each in args if isinstance(each, str)]:
        hidden = tuple(name for name in hidden if name != METADATA)
    return getattr(frames[0], method)(*frames[1:], *args, **kwargs), hidden


def _select(
    method: str, frame: DataFrame, hidden: tuple[str, ...], items: Sequence[Any]
) -> tuple[DataFrame, tuple[str, ...]]:
    """A star brings the hidden columns along, and any other list has them added."""
    is_named = [METADATA in hidden and str(item) in (METADATA, f"Column<'{METADATA}'>") for item in items]
    if any(is_named):
        spare = F.col(METADATA).alias(_SPARE) if method == "select" else f"{METADATA} AS {_SPARE}"
        items = [spare if named else item for item, named in zip(items, is_named, strict=True)]
    present = getattr(frame, method)(*items).columns
    selected = getattr(frame, method)(*items, *[name for name in hidden if name not in present])
    if not any(is_named):
        return selected, hidden
    return selected.drop(METADATA).withColumnRenamed(_SPARE, METADATA), tuple(n for n in hidden if n != METADATA)


def _unmatched(twins: Sequence[Twin], on: Any = None, how: str | None = None) -> list[DataFrame]:
    """The traced rows that an inner join drops. One with no condition drops them only if the other side is empty."""
    left, right = twins
    if not join_rule(join_kind_named(how or "inner"), stream_is_left=left.traced).quarantines_unmatched:
        return []
    stream, static = (left, right) if left.traced else (right, left)
    return [stream.frame.join(static.shown, F.lit(True) if on is None else on, "left_anti")]


def _takes_in_trace(twin: Twin, argument: object) -> bool:
    """As struct(*) or hash(t.*) would. The text only raises the question, since a regular expression looks the same."""
    if not isinstance(argument, Column | str) or not _MAY_BE_A_NESTED_STAR.search(str(argument)):
        return False
    column = (F.expr(argument) if isinstance(argument, str) else argument).alias("probe")

    def columns_used(frame: DataFrame) -> int:
        return count_column_references(frame.select(column)) - count_column_references(frame)

    return columns_used(twin.frame) != columns_used(twin.shown)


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
