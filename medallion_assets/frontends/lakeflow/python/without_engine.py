"""Letting PySpark's functions be called while there is no session."""

import contextlib
import os
from collections.abc import Iterator
from unittest import mock

from pyspark.sql.connect.session import SparkSession as ConnectSession
from pyspark.sql.types import DataType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_type_or_columns
from medallion_assets.model.source_location import caller


class _NoSession:
    """Answers the two things that making a UDF asks of a session: a setting, and the meaning of a type's name."""

    def __init__(self) -> None:
        self.conf: dict[str, str] = {}

    def _parse_ddl(self, ddl: str) -> DataType:
        return read_type_or_columns(Tokens.of(ddl, caller()))


@contextlib.contextmanager
def columns_without_engine() -> Iterator[None]:
    """PySpark's functions then build Spark Connect's Columns, which are plain Python."""
    with (
        mock.patch.dict(os.environ, SPARK_CONNECT_MODE_ENABLED="1"),
        mock.patch.object(ConnectSession, "active", _NoSession),
    ):
        yield
