"""What a Lakeflow file gets when it imports `dlt` or `pyspark.pipelines`.

Its decorators and functions build no tables. Each only records a `Statement`, which describing.py interprets later.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn

from medallion_assets.frontends.lakeflow.python.call import DriverOnly, current_call
from medallion_assets.frontends.lakeflow.python.session import Session
from medallion_assets.model.source_location import SourceLocation, caller
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule import Action

# What a statement declares. "changes" and "snapshots" are the two kinds of AUTO CDC flow.
Verb = Literal["table", "materialized_view", "view", "streaming_table", "append_flow", "changes", "snapshots"]
_TABLE_ARGUMENTS = (
    "name comment spark_conf table_properties path partition_cols cluster_by cluster_by_auto schema temporary private "
    "format refresh_policy"
).split()
# The arguments of `create_streaming_table` that hold expectations, and the action of each.
_EXPECTATION_ARGUMENTS: dict[str, Action] = {
    "expect_all": "warn",
    "expect_all_or_drop": "drop",
    "expect_all_or_fail": "fail",
}
_CHANGE_ARGUMENTS = (
    "target source keys sequence_by ignore_null_updates apply_as_deletes apply_as_truncates column_list "
    "except_column_list stored_as_scd_type track_history_column_list track_history_except_column_list name once "
    "flow_name comment spark_conf ignore_null_updates_column_list ignore_null_updates_except_column_list"
).split()
_SNAPSHOT_ARGUMENTS = (
    "target source keys stored_as_scd_type track_history_column_list track_history_except_column_list name flow_name"
).split()
# Each verb's arguments, in the order in which they may be given without their names.
_ARGUMENTS: dict[Verb, list[str]] = {
    "table": _TABLE_ARGUMENTS,
    "materialized_view": _TABLE_ARGUMENTS,
    "view": ["name", "comment", "spark_conf"],
    "streaming_table": [*_TABLE_ARGUMENTS, *_EXPECTATION_ARGUMENTS],
    "append_flow": ["target", "name", "spark_conf", "comment", "once"],
    "changes": _CHANGE_ARGUMENTS,
    "snapshots": _SNAPSHOT_ARGUMENTS,
}


@dataclass(frozen=True)
class Expected:
    """An expectation as the file gave it. Its condition is SQL text or a Column."""

    name: str
    condition: Any
    action: Action
    source_location: SourceLocation


@dataclass
class Statement:
    """One declaration in a file, such as `@dlt.table(name="orders")` or `dlt.create_streaming_table("orders")`.

    `function` is the decorated function, or the one that gives snapshots.
    `arguments` leaves out those that were given as None.
    """

    verb: Verb
    arguments: dict[str, Any]
    source_location: SourceLocation
    # The catalog that the file had chosen with USE CATALOG by then, if any.
    catalog: str | None
    function: Callable[..., Any] | None = None
    expectations: list[Expected] = field(default_factory=list)


@dataclass(frozen=True)
class Decorated:
    """What our decorators return: the user's function, which can still be called, and what has been declared about it.

    `statement` is None until a decorator such as `@dlt.table` has been applied. Until then, expectations are collected
    here.
    """

    function: Callable[..., Any]
    expectations: tuple[Expected, ...] = ()
    statement: Statement | None = None

    @property
    def __name__(self) -> str:
        return str(getattr(self.function, "__name__", ""))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


class Api(DriverOnly):
    """The `dlt` module of one run of the files. It has both Databricks' current names and the older ones.

    `statements` has the declarations that the files have made so far, in order.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.statements: list[Statement] = []
        self.table = self.create_table = functools.partial(self._decorator, "table")
        self.materialized_view = functools.partial(self._decorator, "materialized_view")
        self.view = self.create_view = self.temporary_view = functools.partial(self._decorator, "view")
        self.append_flow = functools.partial(self._decorator, "append_flow")
        self.create_streaming_table = functools.partial(self._declare, "streaming_table")
        self.create_streaming_live_table = self.create_target_table = self.create_streaming_table
        self.create_auto_cdc_flow = self.apply_changes = functools.partial(self._declare, "changes")
        self.apply_changes_from_snapshot = functools.partial(self._declare, "snapshots")
        self.create_auto_cdc_from_snapshot_flow = self.apply_changes_from_snapshot
        self.expect = functools.partial(_expect, "warn")
        self.expect_or_drop = functools.partial(_expect, "drop")
        self.expect_or_fail = functools.partial(_expect, "fail")
        self.expect_all = functools.partial(_expect_all, "warn")
        self.expect_all_or_drop = functools.partial(_expect_all, "drop")
        self.expect_all_or_fail = functools.partial(_expect_all, "fail")
        self.readStream = self.read_stream

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        what = "Sinks are" if "sink" in name else "It is"
        raise DefinitionError(f"dlt.{name} cannot be run here. {what} not supported.")

    @property
    def __all__(self) -> list[str]:
        return [name for name in vars(self) if not name.startswith("_") and name != "statements"]

    def read(self, name: str) -> Any:
        return self._session.read_table(name, stream=False)

    def read_stream(self, name: str) -> Any:
        return self._session.read_table(name, stream=True)

    def _declare(self, verb: Verb, /, *args: Any, **kwargs: Any) -> None:
        """Record a declaration that is a plain call, such as `dlt.create_streaming_table(…)`."""
        statement = _statement(verb, args, kwargs)
        if verb == "snapshots" and callable(statement.arguments.get("source")):
            statement.function = statement.arguments["source"]
        for argument, action in _EXPECTATION_ARGUMENTS.items():
            conditions = statement.arguments.pop(argument, {})
            statement.expectations += [
                Expected(name, sql, action, statement.source_location) for name, sql in conditions.items()
            ]
        self.statements.append(statement)

    def _decorator(self, verb: Verb, /, *args: Any, **kwargs: Any) -> Any:
        """Act as a decorator that is used either bare, as `@dlt.table`, or with arguments, as `@dlt.table(name=…)`."""
        function = kwargs.pop("query_function", None)
        if args and callable(args[0]):
            function, args = args[0], args[1:]
        given = _statement(verb, args, kwargs)

        def decorate(function: Callable[..., Any]) -> Decorated:
            decorated = function if isinstance(function, Decorated) else Decorated(function)
            statement = replace(given, function=decorated.function, expectations=[*decorated.expectations])
            self.statements.append(statement)
            return replace(decorated, statement=statement)

        return decorate(function) if function else decorate


def _statement(verb: Verb, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Statement:
    """Build a statement with every argument under its name. An argument that we do not know is refused."""
    names = _ARGUMENTS[verb]
    if len(args) > len(names):
        raise DefinitionError(f"It takes at most {len(names)} arguments without a name, and got {len(args)}.")
    if verb == "snapshots" and "snapshot_and_version" in kwargs:  # The earlier name of the argument.
        kwargs["source"] = kwargs.pop("snapshot_and_version")
    given = [*zip(names, args, strict=False), *kwargs.items()]
    arguments = {name: value for name, value in given if value is not None}
    if unknown := [name for name in arguments if name not in names]:
        raise DefinitionError(f"The argument {', '.join(unknown)} is not supported here.")
    return Statement(verb, arguments, caller(), current_call().catalog)


def _expect(action: Action, name: str, inv: Any) -> Callable[[Callable[..., Any]], Decorated]:
    return _expect_all(action, {name: inv})


def _expect_all(action: Action, expectations: Mapping[str, Any]) -> Callable[[Callable[..., Any]], Decorated]:
    if not isinstance(expectations, Mapping):
        raise DefinitionError(f"expect_all takes a dict of names and conditions, and got {expectations!r}.")
    added = [Expected(name, condition, action, caller()) for name, condition in expectations.items()]
    call = current_call()
    if call.look_up is None:  # A table's function is running, and not a file's top-level statement.
        call.warnings += [
            f"the expectation {each.name!r} ({each.source_location}) has no effect, because it is called inside a "
            "function. Put it above the table's function, as a decorator with @"
            for each in added
        ]

    def decorate(function: Callable[..., Any]) -> Decorated:
        decorated = function if isinstance(function, Decorated) else Decorated(function)
        if decorated.statement:  # This decorator is above `@dlt.table`, which has recorded the table already.
            decorated.statement.expectations[:0] = added
        return replace(decorated, expectations=(*added, *decorated.expectations))

    return decorate
