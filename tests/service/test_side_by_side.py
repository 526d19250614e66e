"""Tables that do not depend on each other are updated side by side, and still get their own results."""

import threading
import time
from dataclasses import replace

import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import medallion_assets as ma
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Runner
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import WrongSetting


@pytest.fixture
def raw(yard):
    yard.land("raw/a.csv", "n\n1")
    return yard.bronze()


@pytest.fixture
def writing_together(monkeypatch):
    """The first two queries that the engine is to write wait for each other. They fail if only one comes."""
    barrier, write = threading.Barrier(2, timeout=60), Engine.write
    met = threading.Event()

    def write_after_meeting(*arguments):
        if not met.is_set():
            barrier.wait()
            met.set()
        return write(*arguments)

    monkeypatch.setattr(Engine, "write", write_after_meeting)
    return met


def gold(name, source, function=lambda rows: rows.select("n")):
    return ma.gold(name=name, inputs=[source])(function)


def outcomes_of(yard, *tables, width=4):
    run = replace(yard.context(*tables), width=width)
    return Runner(run).run_in_order(Recovery.refreshing(run.pipeline))


def statuses(yard, *tables, width=4):
    return {node.name: outcome.message or outcome.status for node, outcome in outcomes_of(yard, *tables, width=width)}


@pytest.mark.on_spark
def test_two_tables_are_written_at_the_same_time(yard, raw, writing_together):
    ended = statuses(yard, gold("a", raw), gold("b", raw))
    assert set(ended.values()) == {"updated"}
    assert writing_together.is_set()


def test_a_failure_holds_back_only_the_tables_behind_it(yard, raw):
    broken = ma.expect_or_fail("negative", "n < 0")(gold("broken", raw))
    ended = statuses(yard, gold("behind", broken), gold("last", gold("other", raw)))
    assert ended["gold.behind"] == "waiting for gold.broken, which has failed"
    assert yard.rows("gold.last", "n") == ["1"]


@pytest.mark.on_spark
def test_functions_with_views_of_one_name_each_read_their_own(yard, raw):
    def labelled(label):
        def through_a_view(rows):
            rows.select(F.lit(label).alias("label")).createOrReplaceTempView("mine")
            return rows.sparkSession.sql("SELECT label FROM mine")

        return gold(label, raw, through_a_view)

    statuses(yard, *map(labelled, "abc"))
    assert [yard.rows(f"gold.{label}", "label") for label in "abc"] == [["a"], ["b"], ["c"]]


@pytest.mark.on_spark
def test_a_setting_that_a_function_changes_reaches_no_other_table(yard, raw, spark):
    def hour(rows):
        return rows.select(F.hour(F.timestamp_seconds(F.lit(0))).alias("hour"))

    def in_tokyo(rows):
        try:
            SparkSession.getActiveSession().conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        except BaseException:  # Even a function that catches everything is called again, alone.
            return hour(rows)
        return hour(rows)

    tokyo = gold("tokyo", raw, in_tokyo)
    statuses(yard, gold("beside", raw, hour), tokyo, gold("after", tokyo, hour))
    assert yard.rows("gold.tokyo", "hour") == [9]
    assert yard.rows("gold.beside", "hour") == [0]
    assert yard.rows("gold.after", "hour") == [0]


@pytest.mark.on_spark
def test_tables_with_different_settings_each_get_their_own(yard, raw):
    key = "spark.sql.shuffle.partitions"

    def reporting(value):
        def setting(rows):
            time.sleep(0.1)  # Long enough for another table to apply its own.
            return rows.select(F.lit(rows.sparkSession.conf.get(key)).alias("setting"))

        return replace(gold(f"with_{value}", raw, setting), spark_settings={key: value})

    statuses(yard, *map(reporting, "357"))
    assert [yard.rows(f"gold.with_{value}", "setting") for value in "357"] == [["3"], ["5"], ["7"]]


def test_tables_that_start_together_share_one_record_and_one_rule_history(yard):
    names = [f"t{n}" for n in range(8)]
    for name in names:
        yard.land(f"{name}/a.csv", "n\n1")
    ended = statuses(yard, *map(yard.bronze, names), width=8)
    assert set(ended.values()) == {"updated"}
    assert set(yard.rows(RULE_RESULTS, "table_name")) == {f"bronze.{name}" for name in names}
    assert len(list((yard.lake / "_medallion").glob("*.lake.json.gz"))) == 1


def test_closing_the_outcomes_interrupts_the_tables_under_way(yard, raw, monkeypatch):
    write, first = Engine.write, threading.Lock()

    def write_only_the_first(*arguments):
        while not first.acquire(timeout=0.01):
            pass
        return write(*arguments)

    monkeypatch.setattr(Engine, "write", write_only_the_first)
    outcomes = outcomes_of(yard, gold("a", raw), gold("b", raw))
    ended = [next(outcomes)[0].name for _ in range(2)]
    outcomes.close()
    assert "medallion-update" not in [thread.name for thread in threading.enumerate()]
    assert [f"gold.{path.name}" for path in (yard.lake / "gold").iterdir()] == ended[1:]


@pytest.mark.parametrize("given", [0, "many", True])
def test_a_wrong_width_is_refused(yard, raw, given):
    with pytest.raises(WrongSetting, match="side_by_side= takes how many tables to update at a time"):
        yard.definitions(raw, side_by_side=given)
