"""Lets a pipeline file define UDFs at module level, before any Spark session exists.

When a UDF is defined, PySpark needs a session to parse a return type such as "int". It also ties the UDF to classic
Spark, unless a Spark Connect session is active already. A pipeline is imported before its engine starts, so we put off
both steps until the UDF is used.
"""

import functools
from collections.abc import Callable
from typing import Any

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import is_remote
from pyspark.sql.types import DataType
from pyspark.sql.udf import UserDefinedFunction

from medallion_assets.model.source_location import caller
from medallion_quality.errors import DefinitionError

_NO_SESSION = ("SESSION_OR_CONTEXT_NOT_EXISTS", "NO_ACTIVE_OR_DEFAULT_SESSION")


@functools.cache
def allow_udfs_without_session() -> None:
    """Patch PySpark's UDF classes, once for the process.

    A classic UDF that is called under Spark Connect is converted at that moment. Any other call works as it did.
    """
    classic: Any = UserDefinedFunction
    _read_types_without_session(classic)
    if is_remote():  # A process inherits this from a parent that has a Spark Connect session.
        _read_types_without_session(_connect_udf_class())
    call_classic = classic.__call__

    def call(udf: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_remote():
            return call_classic(udf, *args, **kwargs)
        on_connect = _connect_udf_class()(udf.func, udf._returnType, udf._name, udf.evalType, udf.deterministic)
        return on_connect(*args, **kwargs)

    classic.__call__ = call


def _read_types_without_session(udf_class: Any) -> None:
    """Make the class's `returnType` property fall back on our own parser of types when there is no session."""
    ask_session: Callable[[Any], DataType] = udf_class.returnType.fget

    def return_type(udf: Any) -> DataType:
        try:
            return ask_session(udf)
        except PySparkRuntimeError as error:
            if error.getCondition() not in _NO_SESSION:
                raise
        # The result is not cached, so that the engine parses the text itself when the UDF is used.
        return _read_type(udf._returnType)

    udf_class.returnType = property(return_type)


def _read_type(text: str) -> DataType:
    """Parse a type such as "array<int>", or a list of columns such as "id INT, name STRING"."""
    from medallion_assets.analysis.sql.tokens import Tokens
    from medallion_assets.frontends.column_lists import read_type_or_columns

    try:
        return read_type_or_columns(Tokens.of(text, caller()))
    except DefinitionError as error:
        reason = str(error).partition(": ")[2] or str(error)
        raise DefinitionError(
            f"a UDF's return type {text!r} cannot be read before the engine has started: {reason} "
            "Correct it, or give a type from pyspark.sql.types."
        ) from None


def _connect_udf_class() -> Any:
    from pyspark.sql.connect.udf import UserDefinedFunction as ConnectFunction  # Spark Connect is slow to import.

    return ConnectFunction
