"""Pipelines that share a process do not share their settings."""

import dagster as dg
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import ENGINE
from medallion_resources.engines.engine import Engine

pytestmark = pytest.mark.on_spark


def test_merged_pipelines_each_keep_their_zone_while_their_steps_take_turns(yard):
    def local_day(name, source):
        return ma.gold(inputs=[source], name=name)(
            lambda rows: rows.select("t", F.to_date(F.col("t").cast("timestamp")).cast("string").alias("day"))
        )

    yard.land("raw/a.csv", "t\n2026-01-01T20:00:00Z")
    west = [local_day("first", yard.bronze()), local_day("third", "gold.second")]
    defs = dg.Definitions.merge(
        yard.definitions(*west, name="west", timezone="America/New_York"),
        yard.definitions(local_day("second", "gold.first"), name="east", timezone="Asia/Tokyo"),
    )
    assert defs.resolve_implicit_global_asset_job_def().execute_in_process().success
    days = [yard.rows(f"gold.{name}", "day") for name in ("first", "second", "third")]
    assert days == [["2026-01-01"], ["2026-01-02"], ["2026-01-01"]]


def test_an_engine_has_its_own_sql_settings_and_not_another_ones():
    key = "spark.sql.caseSensitive"
    strict, plain = Engine(ENGINE, {key: "true"}), Engine(ENGINE)
    assert [engine.spark.conf.get(key) for engine in (strict, plain, strict, plain)] == ["true", "false"] * 2


@pytest.mark.skipif(ENGINE != "sail", reason="only Sail ends an idle session")
def test_sail_keeps_its_session_while_a_long_step_of_the_users_own_runs():
    options = Engine("sail").spark.table("system.session.options")
    assert int(options.filter("key = 'spark.session_timeout_secs'").first().value) > 30 * 24 * 3600


@pytest.mark.parametrize(
    ("name", "master", "is_distributed"),
    [
        ("spark", None, False),
        ("spark", "local", False),
        ("spark", "local[*, 2]", False),
        ("spark", "local-cluster[2, 1, 1024]", True),
        ("spark", "yarn", True),
        ("sail", "yarn", False),
        ("sc://127.0.0.1:1", "local[2]", True),
    ],
)
def test_an_engine_is_distributed_if_it_has_executors_or_a_server(name, master, is_distributed):
    assert Engine(name, {"spark.master": master} if master else {}).distributed is is_distributed
