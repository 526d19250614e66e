"""A pipeline file defines UDFs before any session exists, which only a new process can show."""

import json
import os
import subprocess
import sys

import pytest

from harness import DEEP, MEDALLION

PIPELINE = """
    import pandas as pd
    from pyspark.sql import functions as F
    from pyspark.sql import types as T

    import medallion_assets as ma

    UNUSED = 1

    @F.udf(returnType="int")
    def by_keyword(n):
        return n + 1

    @F.udf("int")
    def by_position(n):
        return n + 2

    @F.udf
    def as_text(n):
        return f"#{n}"

    @F.pandas_udf("long")
    def in_pandas(n: pd.Series) -> pd.Series:
        return n + 3

    called = F.udf(lambda n: n + 4, "int").asNondeterministic()
    typed = F.udf(lambda n: n + 5, T.IntegerType())
    nested = F.udf(lambda n: ([n],), "ns: array<int>")

    @ma.silver(inputs=[ma.bronze("raw", ma.Files("landing/raw"))])
    def applied(rows):
        udfs = [by_keyword, by_position, as_text, in_pandas, called, typed, nested]
        allowed = rows.filter(F.col("n").isin({"10", "20", "30", "40"}))
        return allowed.select(*[udf(F.col("n").cast("int")).alias(f"c{n}") for n, udf in enumerate(udfs)])

    defs = ma.definitions([applied])
"""
EXPECTED = [{"c0": 11, "c1": 12, "c2": "#10", "c3": 13, "c4": 14, "c5": 15, "c6": {"ns": [10]}}]


def start(yard, *command, **variables):
    """A new process, which does not inherit PySpark's mark of a Spark Connect session."""
    inherited = {name: value for name, value in os.environ.items() if name != "SPARK_CONNECT_MODE_ENABLED"}
    environment = inherited | {"PYTHONHASHSEED": "1"} | variables
    return subprocess.run(command, cwd=yard.folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.deep
@pytest.mark.parametrize("engine", ["sail", "spark"] if DEEP else ["sail"])
def test_they_work_under_dagster_and_another_process_sees_no_edit_in_them(yard, engine, monkeypatch):
    monkeypatch.setenv("MEDALLION_ENGINE", engine)
    yard.land("raw/a.csv", "n\n10")
    pipeline = yard.write("pipeline.py", PIPELINE)
    first = start(yard, sys.executable, "-m", "dagster", "asset", "materialize", "-f", "pipeline.py", "--select", "*")
    assert first.returncode == 0, first.stderr
    assert yard.rows("silver.applied") == EXPECTED

    pipeline.write_text(pipeline.read_text().replace("UNUSED = 1", "UNUSED = 2\nMORE = 3"))
    yard.land("raw/b.csv", "n\n10\n99")
    second = start(yard, MEDALLION, "run", "pipeline.py", "--json", PYTHONHASHSEED="2")
    assert second.returncode == 0, second.stderr
    assert yard.rows("silver.applied") == EXPECTED * 2
    checks = json.loads(second.stdout)["tables"]["silver.applied"]["checks"]
    assert checks["definition_unchanged"]["failed"] == 0


@pytest.mark.parametrize("variables", [{}, {"SPARK_CONNECT_MODE_ENABLED": "1"}], ids=["classic", "connect"])
def test_a_return_type_that_cannot_be_read_is_named_with_its_line(yard, variables):
    yard.write("pipeline.py", "from pyspark.sql import functions as F\nbad = F.udf(len, 'itn')")
    done = start(yard, MEDALLION, "check", "pipeline.py", **variables)
    assert "pipeline.py:2: a UDF's return type 'itn' cannot be read" in done.stderr
