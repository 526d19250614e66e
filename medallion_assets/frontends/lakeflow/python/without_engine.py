"""Lets a project's files call PySpark's functions, such as `F.col` and `F.udf`, while no Spark session exists.

Classic PySpark asks the JVM to build every Column. Spark Connect's Columns are plain Python objects, so PySpark is
switched to Spark Connect mode while the files run without an engine.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from pyspark.sql.connect.session import SparkSession as ConnectSession
from pyspark.sql.types import DataType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_type_or_columns
from medallion_assets.model.source_location import caller


class _NoSession:
    """Takes the place of the active session when a UDF is defined.

    PySpark then asks the session for only two things: a setting, and the type that text such as "int" stands for.
    """

    def __init__(self) -> None:
        self.conf: dict[str, str] = {}

    def _parse_ddl(self, ddl: str) -> DataType:
        return read_type_or_columns(Tokens.of(ddl, caller()))


@contextlib.contextmanager
def columns_without_engine() -> Iterator[None]:
    """Within this block, PySpark's functions build Spark Connect's Columns and need no session.

    All environment variables are put back afterwards, including any that the user's code has set in the block.
    """
    session_class: Any = ConnectSession
    real_active = vars(session_class)["active"]
    environment = dict(os.environ)
    try:
        os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
        session_class.active = _NoSession
        yield
    finally:
        session_class.active = real_active
        for added in os.environ.keys() - environment.keys():
            del os.environ[added]
        os.environ.update(environment)
