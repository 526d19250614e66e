"""Tables with a `partitions_def`: what an update marks, what a backfill recomputes, and what a reader gets."""

import dagster as dg
import pandas as pd
import pytest
from deltalake import DeltaTable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_quality.errors import DefinitionError

DAILY = dg.DailyPartitionsDefinition("2026-01-01")
SHOPS = dg.StaticPartitionsDefinition(["Bodø 1%", "Oslo"])
SCHEMA = "day DATE, shop STRING, n INT"


@pytest.fixture
def sales(yard):
    yard.land("raw/a.csv", "day,shop,n\n2026-01-01,Oslo,1\n2026-01-02,Bodø 1%,2\n2026-01-03,Oslo,3\n2025-06-01,Oslo,4")
    return silver(yard.bronze(), schema=SCHEMA, partition_by="day", partitions_def=DAILY)


def totals(sales, factor=1, **settings):
    def query(rows):
        return rows.groupBy("day").agg((F.sum("n") * factor).alias("n"))

    settings = {"partition_by": "day", "partitions_def": DAILY} | settings
    return ma.expect_or_drop("odd", "n % 2 = 1")(ma.gold(inputs=[sales], name="totals", **settings)(query))


def refresh(defs, **settings):
    return defs.resolve_job_def("medallion_refresh").execute_in_process(**settings)


def materialize(defs, key, partition, **settings):
    job = defs.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(asset_selection=[dg.AssetKey(key.split("."))], partition_key=partition, **settings)


def marked(result, table):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return sorted(each.partition for each in events if each.asset_key == table.key and each.partition)


def test_the_sensor_updates_a_partitioned_table_whole(yard, sales, daemon):
    yard.update(sales)
    daemon.defs = yard.definitions(totals(sales))
    assert daemon.launch("sources") == ["gold.totals"]
    assert by_day(yard, "gold.totals") == {1: 1, 3: 3}


def by_day(yard, name):
    return {day.day: n for day, n in yard.rows(name, "day n") if day.year == 2026}


def test_an_update_marks_the_partitions_that_it_touched(yard, sales):
    gold = totals(sales)
    defs = yard.definitions(gold)
    assert marked(refresh(defs), sales) == ["2026-01-01", "2026-01-02", "2026-01-03"]
    yard.land("raw/b.csv", "day,shop,n\n2026-01-03,Oslo,2")
    result = refresh(defs)
    assert marked(result, sales) == marked(result, gold) == ["2026-01-03"]
    assert marked(refresh(defs), sales) == []


def test_tables_that_are_partitioned_in_different_ways_run_together(yard, sales, daemon):
    both = dg.MultiPartitionsDefinition({"day": dg.MonthlyPartitionsDefinition("2026-01-01"), "shop": SHOPS})
    shops = dg.DynamicPartitionsDefinition(name="shops")
    by_both = ma.gold(inputs=[sales], name="both", partition_by=["shop", "day"], partitions_def=both)(lambda rows: rows)
    by_shop = ma.gold(inputs=[sales], name="shops", partition_by="shop", partitions_def=shops)(lambda rows: rows)
    defs = yard.definitions(by_both, by_shop)
    dg.Definitions.validate_loadable(defs)
    result = refresh(defs, instance=daemon.instance)
    assert marked(result, by_both) == ["2026-01-01|Bodø 1%", "2026-01-01|Oslo"]
    assert daemon.instance.get_dynamic_partitions("shops") == ["Bodø 1%", "Oslo"]
    assert {each.status for each in yard.run(by_both, by_shop).values()} == {"unchanged"}


def test_a_backfill_recomputes_just_its_partitions_and_their_quarantine(yard, sales):
    refresh(yard.definitions(totals(sales)))
    yard.land("raw/b.csv", "day,shop,n\n2026-01-01,Oslo,1\n2026-01-02,Oslo,1\n2026-01-03,Oslo,2")
    yard.update(sales)
    defs, gold = yard.definitions(totals(sales)), totals(sales)
    tags = {"dagster/asset_partition_range_start": "2026-01-01", "dagster/asset_partition_range_end": "2026-01-02"}
    assert marked(materialize(defs, "gold.totals", None, tags=tags), gold) == ["2026-01-01", "2026-01-02"]
    assert by_day(yard, "gold.totals") == {2: 3, 3: 3}
    assert yard.rows("gold.totals_quarantine", "n") == [2, 4]
    refresh(defs)
    assert by_day(yard, "gold.totals") == {2: 3, 3: 5}


def test_a_partition_made_by_other_code_does_not_outlive_the_next_refresh(yard, sales):
    refresh(yard.definitions(totals(sales)))
    materialize(yard.definitions(totals(sales, 3)), "gold.totals", "2026-01-03")
    assert by_day(yard, "gold.totals") == {1: 1, 3: 9}
    refresh(yard.definitions(totals(sales)))
    assert by_day(yard, "gold.totals") == {1: 1, 3: 3}


def test_a_backfill_leaves_the_rows_of_an_excluded_day(yard, sales):
    weekdays = dg.DailyPartitionsDefinition("2026-01-01", exclusions=["0 0 * * 0,6"])
    defs = yard.definitions(totals(sales, partitions_def=weekdays))
    refresh(defs)
    materialize(defs, "gold.totals", "2026-01-02")
    assert by_day(yard, "gold.totals") == {1: 1, 3: 3}


def test_a_first_backfill_makes_only_its_partition(yard, sales):
    yard.update(sales)
    materialize(yard.definitions(totals(sales)), "gold.totals", "2026-01-03")
    assert by_day(yard, "gold.totals") == {3: 3}


def row_counts(result):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    of_days = [each for each in events if each.partition and each.asset_key.path == ["gold", "totals"]]
    return {each.partition[-1]: each.metadata["dagster/partition_row_count"].value for each in of_days}


ALL_DAYS = {"dagster/asset_partition_range_start": "2026-01-01", "dagster/asset_partition_range_end": "2026-01-04"}


@pytest.fixture
def blocked_by_a_day(yard, sales, daemon):
    """Definitions whose gold table is blocked by a row of January 3."""
    copy = ma.gold(inputs=[sales], name="totals", partition_by="day", partitions_def=DAILY)(lambda rows: rows)
    gold = ma.expect_or_fail("small", "n < 10")(copy)
    yard.update(gold)
    yard.land("raw/b.csv", "day,shop,n\n2026-01-01,Oslo,5\n2026-01-03,Oslo,99")
    yard.failure(gold)
    return gold, yard.definitions(gold)


def test_a_good_day_is_backfilled_while_another_day_blocks_the_table(blocked_by_a_day):
    result = materialize(blocked_by_a_day[1], "gold.totals", "2026-01-01", raise_on_error=False)
    assert result.success
    assert row_counts(result) == {"1": 2}
    assert "small" in [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]


def test_a_refresh_clears_the_days_of_a_failed_backfill(yard, blocked_by_a_day, daemon):
    (gold, defs), instance = blocked_by_a_day, daemon.instance

    def statuses():
        days = [f"2026-01-0{day}" for day in range(1, 5)]
        return {each and each.value for each in instance.get_status_by_partition(gold.key, days, DAILY).values()}

    materialize(defs, "gold.totals", None, tags=ALL_DAYS, instance=instance, raise_on_error=False)
    assert statuses() == {"FAILED"}
    yard.recover([gold], "withdraw", "bronze.raw", file="b.csv")
    assert row_counts(refresh(defs, instance=instance)) == {"1": 1, "2": 1, "3": 1, "4": 0}
    assert statuses() == {"MATERIALIZED"}


def test_each_day_of_a_backfill_has_its_own_row_count(yard, sales):
    yard.update(sales)
    result = materialize(yard.definitions(totals(sales)), "gold.totals", None, tags=ALL_DAYS)
    assert row_counts(result) == {"1": 1, "2": 0, "3": 1, "4": 0}


def read_by(yard, table, partitions_def, partition, annotation=DataFrame, **asked):
    """The values of `n` that a user's asset gets."""

    @dg.asset(ins={"rows": dg.AssetIn(table.key, **asked)}, partitions_def=partitions_def, io_manager_key="memory")
    def reader(rows: annotation):
        return sorted((rows.toPandas() if annotation is DataFrame else rows)["n"])

    yard.update(table)
    own = dg.Definitions(assets=[reader], resources={"memory": dg.InMemoryIOManager()})
    return materialize(dg.Definitions.merge(yard.definitions(table), own), "reader", partition).output_for_node(
        "reader"
    )


@pytest.mark.parametrize("annotation", [DataFrame, pd.DataFrame])
def test_a_partitioned_asset_gets_only_its_own_rows(yard, sales, annotation):
    by_shop = ma.gold(inputs=[sales], name="shops", partition_by="shop", partitions_def=SHOPS)(lambda rows: rows)
    assert read_by(yard, sales, DAILY, "2026-01-02", annotation) == [2]
    assert read_by(yard, sales, dg.MonthlyPartitionsDefinition("2026-01-01"), "2026-01-01", annotation) == [1, 2, 3]
    assert read_by(yard, by_shop, SHOPS, "Bodø 1%", annotation) == [2]
    assert read_by(yard, sales, None, None, annotation) == [1, 2, 3, 4]


def test_an_hour_is_that_of_the_definitions_zone(yard):
    yard.land("raw/a.csv", "at,n\n2026-01-01T10:00:00Z,1\n2026-01-01T11:30:00Z,2")
    hourly = dg.HourlyPartitionsDefinition("2026-01-01-00:00", timezone="Europe/Oslo")
    settings = {"schema": "at TIMESTAMP, n INT", "partition_by": "at", "partitions_def": hourly, "incremental": False}
    table = silver(yard.bronze(), **settings)
    yard.update(table.flows[0].inputs[0].source)
    materialize(yard.definitions(table), "silver.clean", "2026-01-01-12:00")
    assert yard.rows("silver.clean", "n") == [2]
    assert read_by(yard, table, hourly, "2026-01-01-11:00") == [1]


def test_where_its_rows_cannot_be_told_a_partitioned_asset_fails_or_asks_for_all(yard, sales):
    plain = silver(sales, name="plain")
    with pytest.raises(dg.Failure, match="not known which rows"):
        read_by(yard, plain, DAILY, "2026-01-02")
    with pytest.raises(dg.Failure, match="A DeltaTable has all partitions"):
        read_by(yard, sales, DAILY, "2026-01-02", DeltaTable)
    assert read_by(yard, plain, DAILY, "2026-01-02", partition_mapping=dg.AllPartitionMapping()) == [1, 2, 3, 4]


def test_a_table_that_is_not_stored_by_its_partitions_gives_no_rows_as_theirs(yard, sales, monkeypatch):
    yard.update(silver(yard.bronze(), schema=SCHEMA))
    monkeypatch.setattr(yard, "update", lambda *_: None)
    with pytest.raises(dg.Failure, match="not stored by its partitions"):
        read_by(yard, sales, DAILY, "2026-01-02")


@pytest.mark.parametrize(
    ("rows", "schema", "message"),
    [("02.01.2026", "day STRING, n INT", "whose keys are like '2026-01-01'"), ("1.5", "day DOUBLE, n INT", "DOUBLE")],
)
def test_a_column_that_does_not_match_is_refused(yard, rows, schema, message):
    yard.land("raw/a.csv", f"day,n\n{rows},1")
    assert (
        message in yard.failure(silver(yard.bronze(), schema=schema, partition_by="day", partitions_def=DAILY)).message
    )


@pytest.mark.parametrize(("partition_by", "message"), [((), "needs partition_by="), (["day", "n"], "does not match")])
def test_a_definition_needs_its_columns(yard, partition_by, message):
    with pytest.raises(DefinitionError, match=message):
        silver(yard.bronze(), partition_by=partition_by, partitions_def=DAILY)
