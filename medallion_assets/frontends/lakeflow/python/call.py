"""The state of the user's code that is running right now: a file's top-level statements, or a table's function.

The `spark`, `dlt` and `dbutils` that we supply are globals, which all functions share. They find out who is using them,
and whether there is an engine, through `current_call()`.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from pyspark.sql import DataFrame, SparkSession

from medallion_assets.frontends.lakeflow.project.declarations import Body, Reference
from medallion_assets.frontends.lakeflow.project.sources import Configuration
from medallion_quality.errors import DefinitionError


class DriverOnly:
    """The base class of objects that exist only on the driver, such as our `spark`.

    A UDF may be pickled together with its module, and so with that module's globals. An object of this class is then
    replaced by a string that says that it is not available.
    """

    def __reduce__(self) -> Any:
        return str, (f"{type(self).__name__} is not available in a UDF",)


class Inputs(Protocol):
    """Supplies the real DataFrames to code that runs on the engine."""

    spark: SparkSession

    def read(self, reference: Reference) -> DataFrame: ...

    def query(self, body: Body, temp_view: Callable[[Reference], DataFrame | None]) -> DataFrame:
        """Return the result of `spark.sql`.

        `temp_view` returns the DataFrame for a name in the query that is a temporary view, and None for any other name.
        """


@dataclass
class Call:
    """One call of a table's function, or one run of the files' top-level statements.

    Without an engine, the code works on *symbolic DataFrames*, which record their steps but have no columns or rows.
    """

    session: Any
    configuration: Configuration
    # Gives the real rows or columns of a symbolic DataFrame. It is set only for the top-level statements.
    look_up: Callable[..., Any] | None = None
    # Gives the real DataFrames. It is set only when the code runs on the engine.
    inputs: Inputs | None = None
    temp_views: dict[str, Any] = field(default_factory=dict)
    # The catalog that the code has chosen with USE CATALOG, if it has.
    catalog: str | None = None
    # The tables and files that the code has read so far.
    reads: list[Reference] = field(default_factory=list)
    # The settings, folder listings, SQL texts and temporary views that the code has used. They go into its fingerprint.
    used: list[Any] = field(default_factory=list)
    # Whether the code ran without columns or rows that it asked for. It may then take another branch on the engine.
    guessed: bool = False
    # What the code has done that has no effect, although its author must have meant it to have one.
    warnings: list[str] = field(default_factory=list)
    # By the id of a symbolic DataFrame: that object, so that its id is not used again, and the real DataFrame for it.
    made: dict[int, tuple[Any, Any]] = field(default_factory=dict)


_current: ContextVar[Call | None] = ContextVar("call", default=None)


def current_call() -> Call:
    call = _current.get()
    if call is None:
        raise DefinitionError("spark and dlt can be used only while a pipeline's files or its tables' functions run.")
    return call


def is_on_engine() -> bool:
    call = _current.get()
    return call is not None and call.inputs is not None


@contextlib.contextmanager
def calling(call: Call) -> Iterator[Call]:
    """Make `call` the current call within this block."""
    token = _current.set(call)
    try:
        yield call
    finally:
        _current.reset(token)
