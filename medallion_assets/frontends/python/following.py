"""DataFrames that remember which input row each of their rows came from.

Quarantine needs the source row of each rejected row. That travels in a hidden column, the trace, which a user's
function must not see. So the function gets DataFrames that show only its own columns. Behind each stands a twin that
also has the trace. A method such as `select` or `join` is applied to the twin. Any other method, such as `groupBy`,
gives an ordinary DataFrame, and the trace ends there.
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
from medallion_assets.frontends.python.watermarks import PERIOD, Watermark, with_periods
from medallion_quality.errors import DefinitionError
from medallion_quality.pyspark_internals import copy_as
from medallion_quality.spelling import INTERNAL, identifier

JOIN_METHODS = ("join", "crossJoin")
# The methods through which the trace is carried.
TRACED_METHODS = (
    "select selectExpr toDF filter where withColumn withColumns withColumnRenamed withColumnsRenamed "
    "withMetadata drop alias fillna replace dropna join crossJoin hint repartition coalesce sort orderBy "
    "sortWithinPartitions"
).split()
# The text of an expression that may have a `*` within a call, as struct(*) has.
_MAY_BE_A_NESTED_STAR = re.compile(r"\((?:.*[,.])?\s*\*|[(,]\s*unresolved(star|regex)", re.IGNORECASE | re.DOTALL)
DE_DUPLICATING = ("dropDuplicates", "drop_duplicates", "dropDuplicatesWithinWatermark")
METADATA = "_metadata"
_SPARE = f"{INTERNAL}spare"


@dataclass(frozen=True)
class Twin:
    """A `frame` of which a user's function sees all but the `hidden` columns.

    Those are the trace, and a file's `_metadata` until the function selects it. `unmatched` has, for each inner join
    that led to the frame, the traced rows that the join dropped. With `keeps_first`, `dropDuplicates` keeps the row
    that arrived first. `watermark` is the last one that the function has set on the way to the frame.
    """

    frame: DataFrame
    hidden: tuple[str, ...] = ()
    unmatched: tuple[DataFrame, ...] = ()
    keeps_first: bool = False
    watermark: Watermark | None = None

    @property
    def traced(self) -> bool:
        return TRACE in self.hidden

    @functools.cached_property
    def shown(self) -> DataFrame:
        """The frame without its hidden columns."""
        return self.frame.drop(*self.hidden) if self.hidden else self.frame


def twin_of(frame: DataFrame) -> Twin:
    """Return the twin behind a DataFrame. An ordinary DataFrame gets one with no hidden columns."""
    twin: Twin = vars(frame).get("_medallion_twin") or Twin(frame)
    return twin


def follow(twin: Twin) -> DataFrame:
    """Return the DataFrame for a user's function: it shows no hidden column, and its methods carry them on."""
    base: type = type(twin.shown)
    followed = copy_as(twin.shown, _followed_class(base))
    vars(followed)["_medallion_twin"] = twin
    return followed


@functools.cache
def _followed_class(base: type) -> type[DataFrame]:
    """Return a subclass of `base` whose methods work on the twin.

    It is made at run time, because classic Spark and Spark Connect have a DataFrame class each.
    """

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
    methods["dropDuplicatesWithinWatermark"] = _without_duplicates_within_watermark
    methods["withWatermark"] = _with_watermark
    return type(base.__name__, (base,), {**methods, "__getitem__": column, "__getattr__": attribute})


def _without_duplicates(frame: DataFrame, subset: Sequence[str] | None = None) -> DataFrame:
    """`dropDuplicates`. The trace is kept only if it decides which duplicate stays: the first one to arrive."""
    twin = twin_of(frame)
    if not (twin.keeps_first and twin.traced and subset):
        return follow(Twin(twin.shown.dropDuplicates(None if subset is None else list(subset))))
    arrival = [F.col(TRACE)[part] for part in ("landed", "position", "id")]
    rank = F.row_number().over(Window.partitionBy(*map(identifier, subset)).orderBy(*arrival))
    first_rows = twin.frame.withColumn(_SPARE, rank).filter(F.col(_SPARE) == 1).drop(_SPARE)
    return follow(replace(twin, frame=first_rows))


def _with_watermark(frame: DataFrame, eventTime: str, delayThreshold: str) -> DataFrame:
    """`withWatermark`. It drops no late row, and is only noted for `dropDuplicatesWithinWatermark`."""
    return follow(replace(twin_of(frame), watermark=Watermark(eventTime, delayThreshold)))


def _without_duplicates_within_watermark(frame: DataFrame, subset: Sequence[str] | None = None) -> DataFrame:
    """`dropDuplicatesWithinWatermark`: like `dropDuplicates`, but a key that comes back much later is a new row."""
    twin = twin_of(frame)
    if not subset:  # All columns are compared, so duplicates have the same event time.
        return _without_duplicates(frame)
    if not twin.watermark or twin.watermark.column.lower() not in map(str.lower, frame.columns):
        raise DefinitionError(
            "dropDuplicatesWithinWatermark needs the event time and the delay. "
            "Call withWatermark right before it, in the same function."
        )
    in_periods = follow(replace(twin, frame=with_periods(twin.frame, subset, twin.watermark)))
    return _without_duplicates(in_periods, [*subset, PERIOD]).drop(PERIOD)


def _apply(frame: DataFrame, method: str, /, *args: Any, **kwargs: Any) -> DataFrame:
    """Call one of `TRACED_METHODS`: with the hidden columns if they can be carried on, and else without them."""
    if "other" in kwargs:
        args = (kwargs.pop("other"), *args)
    twins = [twin_of(frame)]
    if method in JOIN_METHODS:
        twins.append(twin_of(args[0]))
        args = args[1:]
    try:
        if carried := _with_hidden_columns(frame, method, twins, args, kwargs):
            return follow(replace(carried, watermark=twins[0].watermark))
    except PySparkException:
        pass  # Either the call aggregates, or it is wrong. The plain call below tells which.
    first, *others = (twin.shown for twin in twins)
    return follow(Twin(getattr(first, method)(*others, *args, **kwargs), watermark=twins[0].watermark))


def _with_hidden_columns(
    frame: DataFrame, method: str, twins: Sequence[Twin], args: Sequence[Any], kwargs: dict[str, Any]
) -> Twin | None:
    """Return the method's result with the hidden columns of one of the twins, or None if those cannot be carried on."""
    carriers = [twin for twin in twins if twin.traced] or [twin for twin in twins if twin.hidden]
    if len(carriers) != 1:
        return None
    carrier = carriers[0]
    frames = [twin.frame if twin is carrier else twin.shown for twin in twins]
    result, hidden = _carry(method, frames, carrier.hidden, frame.columns, args, kwargs)
    if any(_takes_in_trace(twins[0], argument) for argument in _flattened([args, kwargs])):
        return None
    if result.columns.count(TRACE) != (1 if carrier.traced else 0):
        return None
    unmatched = [rows for twin in twins for rows in twin.unmatched]
    if method in JOIN_METHODS and carrier.traced:
        unmatched += _unmatched(twins, *args, **kwargs)
    return Twin(result, hidden, tuple(unmatched), carrier.keeps_first)


def _carry(
    method: str,
    frames: list[DataFrame],
    hidden: tuple[str, ...],
    shown: list[str],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[DataFrame, tuple[str, ...]]:
    """Call the method on `frames[0]` so that the hidden columns neither get lost nor change what it does.

    `frames[1]` is the other side of a join, and `shown` are the columns that the user sees. Return the result, and the
    names of its columns that are still hidden.
    """
    if method == "toDF":
        names = iter(args)
        args = [name if name in hidden else next(names, "") for name in frames[0].columns] + list(names)
    elif method == "dropna" and len(args) < 3 and kwargs.get("subset") is None:
        kwargs = {**kwargs, "subset": shown}
    elif method in ("sort", "orderBy", "sortWithinPartitions"):
        args = [_by_position(shown, each) if isinstance(each, int) else each for each in _flattened(args)]
    elif method in ("select", "selectExpr"):
        is_one_list = len(args) == 1 and isinstance(args[0], list | tuple)
        return _select(method, frames[0], hidden, args[0] if is_one_list else args)
    elif method in ("withColumn", "drop") and METADATA in [each for each in args if isinstance(each, str)]:
        hidden = tuple(name for name in hidden if name != METADATA)
    return getattr(frames[0], method)(*frames[1:], *args, **kwargs), hidden


def _select(
    method: str, frame: DataFrame, hidden: tuple[str, ...], items: Sequence[Any]
) -> tuple[DataFrame, tuple[str, ...]]:
    """Select the items, and those hidden columns that no `*` brings along. Return the same as `_carry` does.

    If `_metadata` is one of the items, it becomes an ordinary column in that item's place.
    """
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
    """Return the traced rows that a join of these twins drops, if it is a kind of join whose losses are quarantined.

    A join with no condition drops rows only if its other side is empty.
    """
    left, right = twins
    if not join_rule(join_kind_named(how or "inner"), stream_is_left=left.traced).quarantines_unmatched:
        return []
    stream, static = (left, right) if left.traced else (right, left)
    return [stream.frame.join(static.shown, F.lit(True) if on is None else on, "left_anti")]


def _takes_in_trace(twin: Twin, argument: object) -> bool:
    """Whether an argument would take the hidden columns into its value, as struct(*) or hash(t.*) would.

    The text alone cannot tell, since a regular expression such as '(.*)' looks the same. So the engine plans the
    expression with and without the hidden columns.
    """
    if not isinstance(argument, Column | str) or not _MAY_BE_A_NESTED_STAR.search(str(argument)):
        return False
    column = (F.expr(argument) if isinstance(argument, str) else argument).alias("probe")

    def columns_used(frame: DataFrame) -> int:
        return count_column_references(frame.select(column)) - count_column_references(frame)

    return columns_used(twin.frame) != columns_used(twin.shown)


def _by_position(shown: Sequence[str], position: int) -> Column | int:
    """Return the column that `orderBy(position)` means. Shown columns count from 1, and a minus sorts descending."""
    if not 0 < abs(position) <= len(shown):
        return 0  # PySpark refuses it.
    column = F.col(identifier(shown[abs(position) - 1]))
    return column if position > 0 else column.desc()


def _flattened(value: object) -> list[Any]:
    """Return the values within nested lists, tuples and dicts as one list."""
    if isinstance(value, dict | list | tuple):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in _flattened(item)]
    return [value]
