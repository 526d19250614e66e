"""What projects that were written on Databricks take for granted: names, settings, and ANSI mode being off."""

import re
from pathlib import Path

import pyspark.sql.functions
import pytest
import sqlglot
import yaml

import medallion_assets as ma
from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.lakeflow.sql.json_paths import without_json_paths
from medallion_assets.model.source_location import SourceLocation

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


FLOWS = """
dp.create_streaming_table("t")

@dp.append_flow(target="t", spark_conf={})
def one():
    return spark.readStream.table("a")

@dp.append_flow(target="t", spark_conf={})
def other():
    return spark.readStream.table("b")
"""
ANSI = "spark.sql.ansi.enabled"


def test_flows_that_differ_in_a_setting_that_changes_rows_are_refused(yard):
    file = yard.write("project/pipeline.py", HEAD + FLOWS.format({ANSI: "false"}, {}))
    result = yard.cli("run", file, "--lake", yard.lake)
    assert result.exit_code == 2
    assert f"another flow into default.t has {ANSI}=false, and this one does not" in result.stderr


def test_flows_may_differ_in_a_setting_that_changes_only_speed(yard):
    [table] = yard.lakeflow_tables(HEAD + FLOWS.format({"spark.sql.shuffle.partitions": "3"}, {}))
    assert table.spark_settings == {"spark.sql.shuffle.partitions": "3"}


def test_the_setting_of_a_tables_flows_wins_over_the_pipelines(yard):
    yard.write("project/pipeline.py", HEAD + FLOWS.format({ANSI: "true"}, {ANSI: "true"}))
    pipeline = {"libraries": [{"file": {"path": "pipeline.py"}}], "configuration": {ANSI: "false"}}
    bundle = {"bundle": {"name": "shop"}, "resources": {"pipelines": {"load": pipeline}}}
    [table] = ma.load_lakeflow(yard.write("project/databricks.yml", yaml.safe_dump(bundle)))
    assert table.spark_settings == {ANSI: "true"}


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("SELECT j:owner.name, t.j:['zip code'], j:pets[0], j:age::int FROM t", ["name", "zip code", "pets", "age"]),
        ("SELECT DISTINCT j:a FROM (SELECT j:j FROM t) GROUP BY 1, j:b, j:c ORDER BY 1, j:d", ["a", "j"]),
        ("SELECT j:a AS x, j:b y, 1 + j:c, concat(j:d, j:e), j:f::int + 1 FROM t WHERE j:g IN (1, j:h)", []),
    ],
)
def test_a_json_path_that_is_selected_without_an_alias_is_named_after_its_last_field(sql, names):
    rewritten = without_json_paths(Tokens.of(sql, SourceLocation(Path("pipeline.sql"), 1)))
    assert re.findall("AS `(.*?)`", rewritten) == names
    assert sqlglot.parse_one(rewritten, "spark").key == "select"


def test_an_unknown_column_is_named_as_it_was_written(yard):
    tables = yard.sql_tables("CREATE MATERIALIZED VIEW v AS SELECT amount FROM range(1)")
    assert "`amount`" in yard.failure(*tables).message
