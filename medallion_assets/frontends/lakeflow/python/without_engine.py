"""Lets a project's files call PySpark's functions, such as `F.col` and `F.udf`, while no Spark session exists.

Classic PySpark asks the JVM to build every Column. Spark Connect's Columns are plain Python objects, so PySpark is
switched to Spark Connect mode while the files run without an engine.
"""

import contextlib
import os
from collections.abc import Iterator

from pyspark.sql.types import DataType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_type_or_columns
from medallion_assets.model.source_location import caller
from medallion_quality.connect_internals import without_session


@contextlib.contextmanager
def columns_without_engine() -> Iterator[None]:
    """Within this block, PySpark's functions build Spark Connect's Columns and need no session.

    All environment variables are put back afterwards, including any that the user's code has set in the block.
    """
    environment = dict(os.environ)
    try:
        with without_session(_read_type):
            yield
    finally:
        for added in os.environ.keys() - environment.keys():
            del os.environ[added]
        os.environ.update(environment)


def _read_type(text: str) -> DataType:
    """Parse the return type of a UDF, such as "array<int>" or "id INT, name STRING"."""
    return read_type_or_columns(Tokens.of(text, caller()))
