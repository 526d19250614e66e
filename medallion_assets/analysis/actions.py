"""Noticing when a user's function runs an action, such as `count` or `collect`, on the rows of its inputs.

`rows.withColumn("total", F.lit(rows.count()))` has a plan that looks incremental: the count is only a literal there.
But the count depends on which rows were in the batch. So actions cannot be found in the plan, and are watched for
instead.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from pyspark.sql import DataFrame

from medallion_assets.analysis.plan_tree import marks_in
from medallion_quality.pyspark_internals import frame_behind, grouped_data_class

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
# While it is set, the watcher is called before each action, with the action's name and its DataFrame.
_watcher: ContextVar[Callable[[str, DataFrame], None] | None] = ContextVar("watcher", default=None)


class ActionOnNewRows(Exception):
    """A function ran an action on a DataFrame that is made from the new rows. The message is the action's name."""


@contextlib.contextmanager
def refusing_actions(frame_class: type, allowed: dict[int | None, str] | None = None) -> Iterator[None]:
    """Raise `ActionOnNewRows` if the code in the `with` block runs an action on the new rows.

    It is raised at the end of the block even if that code has caught it. Actions on static inputs are allowed,
    and are noted in `allowed` as by `noting_actions`.
    """
    attempted: list[str] = []

    def refuse(name: str, frame: DataFrame) -> None:
        for mark in marks_in(frame):
            if mark.followed:
                attempted.append(name)
                raise ActionOnNewRows(name)
            if allowed is not None:
                allowed.setdefault(mark.input, name)

    try:
        with _watching(frame_class, refuse):
            yield
    finally:
        if attempted:
            raise ActionOnNewRows(attempted[0])


@contextlib.contextmanager
def noting_actions(inputs: Sequence[DataFrame], actions: dict[int | None, str]) -> Iterator[None]:
    """Note in `actions` the name of the first action that the code in the `with` block runs on each input.

    An input's key there is the number in its mark: see `plan_tree.mark`.
    """

    def note(name: str, frame: DataFrame) -> None:
        for mark in marks_in(frame):
            actions.setdefault(mark.input, name)

    models_are_guarded = _MODELS in sys.modules
    with _watching(type(inputs[0]), note) if inputs else contextlib.nullcontext():
        yield
    if _MODELS in sys.modules and not models_are_guarded:
        # The code itself imported pyspark.ml, too late for a guard. It may have fitted a model to any input.
        for frame in inputs:
            note(_MODELS, frame)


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
    """Wrap each action of the DataFrame class, once, so that it calls the watcher first.

    Wrapping only the inputs would not do: any DataFrame can be made from the new rows, by way of a temporary view or a
    grouping. While no watcher is set, a wrapped action does just what it did before.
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
    """Treat `pivot` as an action if it is given no list of values, because it then collects them from the rows."""
    grouped = grouped_data_class(frame_module)
    pivot = grouped.pivot

    @functools.wraps(pivot)
    def guarded(self: Any, pivot_col: Any, values: Any = None) -> Any:
        if values is None and (watcher := _watcher.get()):
            watcher("pivot", frame_behind(self))
        return pivot(self, pivot_col, values)

    grouped.pivot = guarded


@functools.cache
def _guard_models() -> None:
    """Treat `fit` and `evaluate` of pyspark.ml as actions. They read rows without calling a method of the DataFrame."""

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
