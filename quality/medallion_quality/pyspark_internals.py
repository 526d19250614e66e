"""The adapter to the private parts of PySpark's sessions, DataFrames and UDFs.

PySpark has two implementations of these. *Classic* Spark calls a JVM that PySpark has started. *Spark Connect*
sends plans to a server, which may be Sail. Spark Connect is slow to import, so this module imports it only on use.
What needs that import at once is in connect_internals.py (sessions and plans) and connect_columns.py (Columns).

PySpark may change its private parts in any release. tests/quality/test_pyspark_internals.py fails when an upgrade
changes one that these three modules use.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pyspark import cloudpickle
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import DataFrame, SparkSession, is_remote
from pyspark.sql.types import DataType
from pyspark.sql.udf import UserDefinedFunction

# The conditions of the errors that PySpark raises when it needs a session and there is none.
_NO_SESSION = ("SESSION_OR_CONTEXT_NOT_EXISTS", "NO_ACTIVE_OR_DEFAULT_SESSION")


def is_classic(session_or_frame: SparkSession | DataFrame) -> bool:
    """Whether a session or a DataFrame is classic Spark's, and not Spark Connect's."""
    attributes = vars(session_or_frame)
    return "_jsparkSession" in attributes or "_jdf" in attributes


class ClassicPlan:
    """The analysed plan of a classic DataFrame, as the JVM holds it."""

    def __init__(self, frame: DataFrame) -> None:
        self._in_jvm = vars(frame)["_jdf"].queryExecution().analyzed()

    def printed(self) -> str:
        return str(self._in_jvm.toString())

    def as_json(self) -> str:
        return str(self._in_jvm.toJSON())


def explained(frame: DataFrame) -> str:
    """The text that `explain(extended=True)` prints. Capturing standard output would take other threads' output too."""
    private: Any = frame
    if is_classic(frame):
        return str(private._sc._jvm.PythonSQLUtils.explainString(private._jdf.queryExecution(), "extended"))
    return str(private._explain_string(extended=True))


def copy_as(frame: DataFrame, subclass: type[DataFrame]) -> DataFrame:
    """Return a DataFrame of the same plan and session whose class is `subclass`, a subclass of the frame's class."""
    copy = object.__new__(subclass)
    vars(copy).update(vars(frame))
    return copy


def grouped_data_class(frame_module: str) -> Any:
    """The class that `groupBy` returns, given the name of the module that defines the DataFrame's class."""
    group_module = "pyspark.sql.connect.group" if ".connect." in frame_module else "pyspark.sql.group"
    return importlib.import_module(group_module).GroupedData


def frame_behind(grouped: Any) -> DataFrame:
    """The DataFrame on which `groupBy` was called, given the result of that call."""
    frame: DataFrame = grouped._df
    return frame


def read_udf_types_without_session(read_type: Callable[[str], DataType]) -> None:
    """Patch PySpark's UDFs so that `read_type` parses a return type such as "int" while there is no session."""
    _patch_return_type(UserDefinedFunction, read_type)
    if is_remote():  # A process inherits this from a parent that has a Spark Connect session.
        _patch_return_type(_connect_udf_class(), read_type)


def _patch_return_type(udf_class: Any, read_type: Callable[[str], DataType]) -> None:
    ask_session: Callable[[Any], DataType] = udf_class.returnType.fget

    def return_type(udf: Any) -> DataType:
        try:
            return ask_session(udf)
        except PySparkRuntimeError as error:
            if error.getCondition() not in _NO_SESSION:
                raise
        # The result is not cached, so that the engine parses the text itself when the UDF is used.
        return read_type(udf._returnType)

    udf_class.returnType = property(return_type)


def allow_classic_udfs_on_connect() -> None:
    """Patch classic UDFs so that one that is called under Spark Connect is converted at that moment.

    Any other call works as it did.
    """
    classic: Any = UserDefinedFunction
    call_classic = classic.__call__

    def call(udf: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_remote():
            return call_classic(udf, *args, **kwargs)
        on_connect = _connect_udf_class()(udf.func, udf._returnType, udf._name, udf.evalType, udf.deterministic)
        return on_connect(*args, **kwargs)

    classic.__call__ = call


def _connect_udf_class() -> Any:
    from pyspark.sql.connect.udf import UserDefinedFunction as ConnectFunction  # Spark Connect is slow to import.

    return ConnectFunction


def send_code_with_udfs(module: ModuleType) -> None:
    """Make PySpark pickle the code of the module's functions and classes, where it would pickle only their names."""
    cloudpickle.register_pickle_by_value(module)


def pickle_reducer(kind: type) -> Callable[[Any], Any] | None:
    """The function that PySpark's pickler calls in place of `__reduce_ex__` on objects of a class, if it has one.

    It has one for some classes that Python's own pickle refuses, such as `property`.
    """
    reducer: Callable[[Any], Any] | None = cloudpickle.Pickler.dispatch_table.get(kind)
    return reducer
