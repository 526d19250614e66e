"""What projects that were written on Databricks take for granted: names, settings, and ANSI mode being off."""

import pyspark.sql.functions
import pytest

HEAD = "from pyspark import pipelines as dp\n"


def test_a_star_import_has_the_older_names_in_the_projects_files_only(yard):
    text = """
from pyspark.sql.functions import *

@dp.table
def total():
    return spark.range(3).agg(countDistinct("id").cast(StringType()).alias("n"))
"""
    yard.update(*yard.lakeflow_tables(HEAD + text))
    assert yard.rows("default.total", "n") == ["3"]
    assert "countDistinct" not in pyspark.sql.functions.__all__


def test_check_warns_of_an_expectation_inside_a_function(yard):
    text = """
@dp.table
@dp.expect("above", "id >= 0")
def numbers():
    dp.expect_or_drop("inside", "id > 0")
    return spark.range(3)
"""
    result = yard.cli("check", yard.write("project/pipeline.py", HEAD + text), "--lake", yard.lake)
    assert result.exit_code == 0
    assert "default.numbers: warning: the expectation 'inside' (pipeline.py:6) has no effect" in result.stdout
    assert "'above'" not in result.stdout


@pytest.mark.on_spark
def test_settings_that_only_databricks_has_a_use_for_are_accepted(yard):
    text = """
        SET spark.sql.shuffle.partitions = auto;
        SET spark.sql.streaming.stateStore.providerClass = com.databricks.sql.streaming.state.RocksDBStateStoreProvider;
        SET spark.databricks.adaptive.autoOptimizeShuffle.enabled = true;
        CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM range(3);
    """
    yard.update(*yard.sql_tables(text))
    assert yard.rows("default.total", "n") == [3]


@pytest.mark.on_spark
@pytest.mark.parametrize(
    "expression", ["t / t", "t * t", "CAST(e AS INT)", "unix_timestamp(t)", "1 % id", "2147483647 + int(id + 1)"]
)
def test_a_failure_that_ansi_mode_causes_names_the_setting(yard, expression):
    rows = "SELECT id, concat('2026-01-01T00:00:0', id) AS t, repeat('a', int(id)) AS e FROM range(1)"
    tables = yard.sql_tables(f"CREATE MATERIALIZED VIEW v AS SELECT {expression} AS x FROM ({rows})")
    assert "spark.sql.ansi.enabled=false" in yard.failure(*tables).message
