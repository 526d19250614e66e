"""What is going on while a user's code runs: at the top of a file, or in a table's function."""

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
    """Something that stays behind when a UDF takes along the module whose global it is."""

    def __reduce__(self) -> Any:
        return str, (f"{type(self).__name__} is not available in a UDF",)


class Inputs(Protocol):
    """The real DataFrames of a function that runs on the engine."""

    spark: SparkSession

    def read(self, reference: Reference) -> DataFrame: ...

    def query(self, body: Body, temp_view: Callable[[Reference], DataFrame | None]) -> DataFrame:
        """The result of `spark.sql`. `temp_view` gives the frame for a name that is no table of the pipeline's."""


@dataclass
class Call:
    """One run of a function, or of the files' own statements. It has `inputs` only if it runs on the engine.

    `look_up` gives a member of a sketch at the top of a file. `reads` are those that it has made, and `used` the
    settings, listings and temporary views that it has looked at. If it has `guessed`, it asked for columns or rows
    that a sketch lacks, and may take another way on the engine.
    """

    session: Any
    configuration: Configuration
    look_up: Callable[..., Any] | None = None
    inputs: Inputs | None = None
    temp_views: dict[str, Any] = field(default_factory=dict)
    reads: list[Reference] = field(default_factory=list)
    used: list[Any] = field(default_factory=list)
    guessed: bool = False
    # The real DataFrame of each sketch, by its id. The sketch is held too, so that the id stays its own.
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
    token = _current.set(call)
    try:
        yield call
    finally:
        _current.reset(token)
