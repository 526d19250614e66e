"""Lets a pipeline file define UDFs at module level, before any Spark session exists.

When a UDF is defined, PySpark needs a session to parse a return type such as "int". It also ties the UDF to classic
Spark, unless a Spark Connect session is active already. A pipeline is imported before its engine starts, so we put off
both steps until the UDF is used.
"""

import functools

from pyspark.sql.types import DataType

from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import caller
from medallion_quality.errors import DefinitionError
from medallion_quality.pyspark_internals import allow_classic_udfs_on_connect, read_udf_types_without_session


@functools.cache
def allow_udfs_without_session() -> None:
    """Patch PySpark's UDF classes, once for the process."""
    read_udf_types_without_session(_read_type)
    allow_classic_udfs_on_connect()


def _read_type(text: str) -> DataType:
    """Parse a type such as "array<int>", or a list of columns such as "id INT, name STRING"."""
    from medallion_assets.analysis.sql.tokens import Tokens
    from medallion_assets.frontends.column_lists import read_type_or_columns

    try:
        return read_type_or_columns(Tokens.of(text, caller()))
    except DefinitionError as error:
        reason = error.problem if isinstance(error, ErrorAtLine) else str(error)
        raise DefinitionError(
            f"a UDF's return type {text!r} cannot be read before the engine has started: {reason} "
            "Correct it, or give a type from pyspark.sql.types."
        ) from None
