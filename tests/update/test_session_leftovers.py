"""A session that lives for many updates gathers nothing: what an update has made there goes when the update ends."""

import itertools

import pytest

import medallion_assets as ma
from harness import ENGINE, spark_only
from medallion_resources.engines.engine import Engine
from medallion_resources.storage import local_copies


def views(spark):
    return {view.name for view in spark.catalog.listTables("global_temp")}


def update_three_times(yard, *tables):
    for n in range(3):
        yard.land(f"raw/{n}.csv", f"n\n{n}")
        yard.update(*tables)


@pytest.mark.on_spark
def test_the_views_of_a_sql_query_are_dropped(yard, spark):
    before = views(spark)
    text = "CREATE STREAMING TABLE s.t AS SELECT n FROM STREAM read_files('landing/raw', format => 'csv')"
    update_three_times(yard, *yard.sql_tables(text))
    assert len(yard.rows("s.t", "n")) == 3
    assert views(spark) == before


@pytest.mark.on_spark
def test_the_views_that_a_function_creates_are_dropped_and_earlier_ones_stay(yard, spark):
    numbers = itertools.count()

    @ma.gold(inputs=[yard.bronze()])
    def copied(rows):
        name = f"view_{next(numbers)}"
        rows.createGlobalTempView(name)
        rows.sparkSession.sql(f"CREATE TEMPORARY VIEW {name} AS SELECT n FROM global_temp.{name}")
        return rows.sparkSession.table(name)

    spark.range(1).createOrReplaceTempView("of_an_asset")
    before = views(spark)
    update_three_times(yard, copied)
    assert views(spark) == before
    spark.catalog.dropTempView("of_an_asset")


@spark_only
def test_a_frame_that_a_function_caches_is_released(yard):
    cached = []

    @ma.gold(inputs=[yard.bronze()])
    def copied(rows):
        cached.append(rows.select("n").cache())
        return cached[-1]

    update_three_times(yard, copied)
    assert cached
    assert not any(frame.storageLevel.useMemory for frame in cached)


@pytest.mark.skipif(ENGINE != "sail", reason="only Sail works on copies")
def test_sails_copies_are_removed(yard, monkeypatch):
    folder = local_copies.unused_location().parent
    before, transfer, copies = set(folder.children()), local_copies.transfer, []

    def noted_transfer(file, target):
        copies.append(target)
        transfer(file, target)

    monkeypatch.setattr(local_copies, "transfer", noted_transfer)
    monkeypatch.setattr(Engine, "_reaches", lambda _, location: location.address.startswith(folder.address))
    update_three_times(yard, ma.gold(name="copied", inputs=[yard.bronze()])(lambda rows: rows.select("n")))
    assert any(copy.parent == folder for copy in copies)
    assert set(folder.children()) == before
