"""Noticing when a function looks at rows. What it makes of them is in no plan, and depends on which rows it got."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from pyspark.sql import DataFrame

from medallion_assets.analysis.plan_tree import marks_in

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
_MODELS = "pyspark.ml"
# Told of each other member that is used, with its DataFrame.
_watcher: ContextVar[Callable[[str, DataFrame], None] | None] = ContextVar("watcher", default=None)


class ActionOnNewRows(Exception):
    """A function called this member of a DataFrame that is made from the new rows."""


@contextlib.contextmanager
def refusing_actions(frame_class: type) -> Iterator[None]:
    """Raises `ActionOnNewRows`, also if the code within has caught it."""
    attempted: list[str] = []

    def refuse(name: str, frame: DataFrame) -> None:
        if any(mark.followed for mark in marks_in(frame)):
            attempted.append(name)
            raise ActionOnNewRows(name)

    try:
        with _watching(frame_class, refuse):
            yield
    finally:
        if attempted:
            raise ActionOnNewRows(attempted[0])


@contextlib.contextmanager
def noting_actions(inputs: Sequence[DataFrame], actions: dict[int | None, str]) -> Iterator[None]:
    """Put into `actions`, for each of the inputs whose rows the code within looks at, the first member that does."""

    def note(name: str, frame: DataFrame) -> None:
        for mark in marks_in(frame):
            actions.setdefault(mark.input, name)

    knows_models = _MODELS in sys.modules
    with _watching(type(inputs[0]), note) if inputs else contextlib.nullcontext():
        yield
    for frame in inputs if _MODELS in sys.modules and not knows_models else ():
        note(_MODELS, frame)  # The code has imported it, too late for its fitting to be seen.


@contextlib.contextmanager
def _watching(frame_class: type, watcher: Callable[[str, DataFrame], None]) -> Iterator[None]:
    _guard_class(frame_class)
    _guard_pivot(frame_class.__module__)
    if _MODELS in sys.modules:
        _guard_models()
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@functools.cache
def _guard_class(frame_class: type) -> None:
    """Any DataFrame can be made from the new rows, by way of a view or a group, so the class itself has to ask.

    While nothing watches, a guarded member does just what it did.
    """
    for name, member in list(vars(frame_class).items()):
        if name.startswith("_") or name in _LAZY:
            continue
        if isinstance(member, property | functools.cached_property):
            setattr(frame_class, name, property(_guarded(name, member.__get__)))
        elif callable(member):
            setattr(frame_class, name, functools.wraps(member)(_guarded(name, member)))


@functools.cache
def _guard_pivot(frame_module: str) -> None:
    """Without a list of values, a pivot collects them from the rows."""
    grouped = importlib.import_module(
        f"pyspark.sql{'.connect' if '.connect.' in frame_module else ''}.group"
    ).GroupedData
    pivot = grouped.pivot

    @functools.wraps(pivot)
    def guarded(self: Any, pivot_col: Any, values: Any = None) -> Any:
        if values is None and (watcher := _watcher.get()):
            watcher("pivot", self._df)
        return pivot(self, pivot_col, values)

    grouped.pivot = guarded


@functools.cache
def _guard_models() -> None:
    """Spark's estimators and evaluators read rows without calling any member of their DataFrame."""

    def guard(owner: type, name: str) -> None:
        method = getattr(owner, name)

        @functools.wraps(method)
        def guarded(self: object, dataset: DataFrame, *args: Any, **kwargs: Any) -> Any:
            if watcher := _watcher.get():
                watcher(name, dataset)
            return method(self, dataset, *args, **kwargs)

        setattr(owner, name, guarded)

    guard(importlib.import_module(f"{_MODELS}.base").Estimator, "fit")
    guard(importlib.import_module(f"{_MODELS}.evaluation").Evaluator, "evaluate")


def _guarded(name: str, action: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(frame: DataFrame, *args: Any, **kwargs: Any) -> Any:
        if watcher := _watcher.get():
            watcher(name, frame)
        return action(frame, *args, **kwargs)

    return guarded
