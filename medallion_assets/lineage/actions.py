"""Keeping a function from looking at the new rows. What it did with them would depend on how files were batched."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from pyspark.sql import DataFrame

from medallion_assets.lineage.plans import reads_followed

# The members of a DataFrame that only build on its plan or describe it. `show` prints rows, but gives nothing back.
_LAZY = set(
    """
    agg alias asTable cache coalesce colRegex columns createGlobalTempView createOrReplaceGlobalTempView
    createOrReplaceTempView createTempView crossJoin cube describe distinct drop dropDuplicates
    dropDuplicatesWithinWatermark drop_duplicates dropna dtypes exceptAll executionInfo exists explain fillna filter
    groupBy groupby groupingSets hint intersect intersectAll isLocal isStreaming is_cached join lateralJoin limit
    mapInArrow mapInPandas melt metadataColumn na observe offset orderBy persist printSchema randomSplit
    registerTempTable repartition repartitionById repartitionByRange replace rollup sameSemantics sample sampleBy scalar
    schema select selectExpr semanticHash show sort sortWithinPartitions sparkSession sql_ctx stat storageLevel subtract
    summary to toDF transform union unionAll unionByName unpersist unpivot where withColumn withColumnRenamed
    withColumns withColumnsRenamed withMetadata withWatermark
    """.split()
)
_attempted: ContextVar[list[str] | None] = ContextVar("attempted", default=None)


class ActionOnNewRows(Exception):
    """A function called this member of a DataFrame that is made from the new rows."""


@contextlib.contextmanager
def refusing_actions(frame_class: type) -> Iterator[None]:
    """Raises `ActionOnNewRows`, also if the code within has caught it."""
    _guard_class(frame_class)
    attempted: list[str] = []
    token = _attempted.set(attempted)
    try:
        yield
    finally:
        _attempted.reset(token)
        if attempted:
            raise ActionOnNewRows(attempted[0])


@functools.cache
def _guard_class(frame_class: type) -> None:
    """Any DataFrame can be made from the new rows, by way of a view or a group, so the class itself has to ask.

    Outside `refusing_actions`, a guarded member does just what it did.
    """
    for name, member in list(vars(frame_class).items()):
        if name.startswith("_") or name in _LAZY:
            continue
        if isinstance(member, property | functools.cached_property):
            setattr(frame_class, name, property(_guarded(name, member.__get__)))
        elif callable(member):
            setattr(frame_class, name, functools.wraps(member)(_guarded(name, member)))


def _guarded(name: str, action: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(frame: DataFrame, *args: Any, **kwargs: Any) -> Any:
        attempted = _attempted.get()
        if attempted is not None and reads_followed(frame):
            attempted.append(name)
            raise ActionOnNewRows(name)
        return action(frame, *args, **kwargs)

    return guarded
