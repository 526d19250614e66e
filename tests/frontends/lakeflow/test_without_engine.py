"""PySpark's functions work without a session while a project is loaded, and PySpark is as it was afterwards."""

import os

import pytest
from pyspark.sql import functions as F
from pyspark.sql.connect.column import Column as ConnectColumn
from pyspark.sql.connect.session import SparkSession as ConnectSession

from medallion_assets.frontends.lakeflow.python.without_engine import columns_without_engine


def test_a_udf_can_be_defined_and_applied():
    with columns_without_engine():
        column = F.udf(lambda n: n, "int")(F.col("n"))
    assert isinstance(column, ConnectColumn)


def test_the_environment_is_put_back(monkeypatch):
    monkeypatch.setenv("CHANGED", "before")
    monkeypatch.setenv("REMOVED", "before")
    before = dict(os.environ)
    with columns_without_engine():
        os.environ.update(CHANGED="after", ADDED="after")
        del os.environ["REMOVED"]
    assert dict(os.environ) == before


def test_the_active_session_is_put_back_after_an_error():
    before = vars(ConnectSession)["active"]
    with pytest.raises(ZeroDivisionError), columns_without_engine():
        raise ZeroDivisionError
    assert vars(ConnectSession)["active"] is before
