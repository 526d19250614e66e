"""A recomputed table makes only the groups that have changed, where its query plainly allows that."""

import datetime as dt
import json
import re

import pandera.pyspark as pandera
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from harness import failed, result, silver, spark_only
from medallion_assets.service.maintain import maintain
from planted import files_with

pytestmark = pytest.mark.on_spark

SCHEMA = "id INT, at TIMESTAMP, shop STRING, amount INT"


def deliver(yard, name, *rows):
    """Each row is an id, a day of January, a shop and an amount."""
    lines = [f"{id_},2026-01-{day:02}T12:00:00Z,{shop},{amount}" for id_, day, shop, amount in rows]
    yard.land(f"raw/{name}.csv", "\n".join(["id,at,shop,amount", *lines]))


def daily(rows):
    return rows.groupBy(F.to_date("at").alias("day")).agg(F.sum("amount").alias("total"))


def gold(source, query=daily, *rules, others=(), **settings):
    table = ma.gold(inputs=[source, *others], name="totals", **settings)(query)
    for rule in rules:
        table = rule(table)
    return table


@pytest.fixture
def sales(yard):
    """One sale on each of the days 1, 5, 10, 15 and 20."""
    deliver(yard, "first", *[(day, day, f"s{day}", day) for day in (1, 5, 10, 15, 20)])
    return silver(yard.bronze(), schema=SCHEMA)


def after_a_sale(yard, table, amount=100):
    yard.update(table)
    deliver(yard, "second", (21, 20, "s20", amount))
    return yard.update(table, may_fail=True)["gold.totals"]


def totals(yard):
    return {day.day: total for day, total in yard.rows("gold.totals", "day total")}


def test_only_the_files_of_a_touched_day_are_read(yard, sales):
    table = gold(sales)
    yard.update(table)
    for name, amount in (("second", 1), ("third", 2)):
        deliver(yard, name, (amount, 25, "s", amount))
        outcome = yard.update(table)["gold.totals"]
    assert outcome.refresh == "incremental"
    assert outcome.rows_read == 2
    assert outcome.rows_written == 1
    assert totals(yard) == {1: 1, 5: 5, 10: 10, 15: 15, 20: 20, 25: 3}


def test_a_day_is_that_of_the_pipelines_zone(yard, sales):
    table = gold(sales)
    yard.update(table, timezone="Pacific/Kiritimati")
    yard.land("raw/second.csv", "id,at,shop,amount\n21,2026-01-21T09:00:00Z,s,100")
    assert yard.update(table, timezone="Pacific/Kiritimati")["gold.totals"].refresh == "incremental"
    assert totals(yard)[21] == 120


@pytest.mark.parametrize(
    ("query", "because"),
    [
        (lambda rows: rows.agg(F.sum("amount").alias("total")), "aggregates rows by no key"),
        (lambda rows: daily(rows).orderBy("total").limit(3), "limits its rows"),
        (lambda rows: daily(rows).withColumn("n", F.rank().over(Window.orderBy("total"))), "windows rows by no key"),
        (lambda rows: daily(rows).withColumn("n", F.lit(rows.count())), "calls count on the rows of silver.clean"),
        (lambda rows: daily(rows.union(rows)), "unions silver.clean"),
        (lambda rows: daily(rows).crossJoin(rows.agg(F.max("id").alias("n"))), "aggregates rows by no key"),
        (lambda rows: daily(rows).withColumn("now", F.current_timestamp()), "clock"),
        (lambda rows: rows.filter("amount > 1"), "no grouping or window"),
        (lambda rows: rows.groupBy(F.upper("shop").alias("s")).count().filter("count < 2"), "filters groups"),
        (lambda rows: rows.groupBy((F.col("amount") * 1.0).alias("a")).count(), "none of its keys"),
        (lambda rows: rows.groupBy((F.col("id") > 1).alias("a")).count().limit(9), "limits"),
    ],
)
def test_any_other_query_is_fully_recomputed_and_says_why(yard, sales, query, because):
    outcome = after_a_sale(yard, gold(sales, query))
    assert outcome.refresh == "full"
    assert because in outcome.refresh_reason


@spark_only
@pytest.mark.parametrize("as_plain_text", [lambda key: key.cast("string"), lambda key: F.collate(key, "UTF8_BINARY")])
def test_keys_that_a_collation_groups_together_stay_one_group(yard, sales, as_plain_text):
    def query(rows):
        counts = rows.groupBy(F.collate("shop", "UTF8_LCASE").alias("shop")).count()
        return counts.select(as_plain_text(F.col("shop")).alias("shop"), "count")

    yard.update(table := gold(sales, query))
    deliver(yard, "second", (21, 20, "S20", 1))
    yard.update(table)
    assert yard.rows("gold.totals", "count") == [1, 1, 1, 1, 2]


@spark_only
def test_a_pivot_gains_and_keeps_its_columns(yard, sales):
    table = gold(sales, lambda rows: rows.groupBy(F.to_date("at").alias("day")).pivot("shop").sum("amount"))
    assert after_a_sale(yard, table).refresh == "full"
    assert yard.rows("gold.totals", "s20 s1") == [(120, None), (None, 1), *[(None, None)] * 3]


@spark_only
def test_a_pivot_that_no_column_name_shows_is_fully_recomputed(yard, sales):
    def query(rows):
        wide = rows.groupBy("id").pivot("shop").sum("amount")
        return wide.select("id", F.array(*wide.columns[1:]).alias("amounts"))

    assert "calls pivot" in after_a_sale(yard, gold(sales, query)).refresh_reason


@spark_only
def test_a_fitted_model_is_fully_recomputed(yard, sales):
    def query(rows):
        from pyspark.ml.feature import Imputer

        return daily(Imputer(inputCols=["amount"], outputCols=["filled"]).fit(rows).transform(rows))

    assert "its function calls" in after_a_sale(yard, gold(sales, query)).refresh_reason
    deliver(yard, "third", (22, 20, "s20", 1))
    assert "calls fit" in yard.update(gold(sales, query))["gold.totals"].refresh_reason


def test_a_partition_that_another_tool_logs_without_a_zone_is_in_utc(yard):
    def append(*days):
        times = pa.array([dt.datetime(2026, 1, day, tzinfo=dt.UTC) for day in days])
        write_deltalake(yard.lake / "shop/sold", pa.table({"at": times, "n": days}), partition_by="at", mode="append")
        entry = max((yard.lake / "shop/sold/_delta_log").glob("*.json"))
        entry.write_text(re.sub(r'("at":"2026-01-..)[T ]00:00:00[.0Z]*"', r'\1 00:00:00"', entry.read_text()))

    table = gold("shop.sold", lambda rows: rows.groupBy("at").agg(F.sum("n").alias("n")))
    append(1, 2, 3)
    yard.update(table, timezone="Europe/Berlin")
    append(3)
    assert yard.update(table, timezone="Europe/Berlin")["gold.totals"].refresh == "incremental"
    assert yard.rows("gold.totals", "n") == [1, 2, 6]


def test_a_change_to_most_groups_is_fully_recomputed(yard, sales):
    yard.update(gold(sales))
    deliver(yard, "second", *[(30 + day, day, "s", 1) for day in (1, 5, 10)])
    assert "most of its rows" in yard.update(gold(sales))["gold.totals"].refresh_reason


def test_a_group_that_stops_passing_a_filter_goes(yard, sales):
    outcome = after_a_sale(yard, gold(sales, lambda rows: daily(rows).filter("total < 50")))
    assert outcome.refresh == "incremental"
    assert totals(yard) == {1: 1, 5: 5, 10: 10, 15: 15}


def test_keys_that_the_contract_makes_alike_stay_two_groups(yard):
    yard.land("raw/a.csv", "shop\n01\n1\n2\n3\n4")
    table = gold(yard.bronze(), lambda rows: rows.groupBy("shop").count(), schema="shop INT, count BIGINT")
    yard.update(table)
    yard.land("raw/b.csv", "shop\n1")
    assert yard.update(table)["gold.totals"].refresh == "incremental"
    assert yard.rows("gold.totals", "shop count")[:2] == [(1, 1), (1, 2)]


def test_a_key_that_the_contract_leaves_out_is_in_no_file(yard, sales):
    yard.land("raw/more.csv", "id,at,shop,amount\n2,2026-01-02T12:00:00Z,planted-secret,1")
    yard.update(gold(sales, lambda rows: rows.groupBy("shop").count(), schema="count BIGINT"))
    assert files_with("planted-secret", yard.lake / "silver")
    assert not files_with("planted-secret", yard.lake / "gold")


def shop_column(kind, **options):
    shop = pandera.Column(kind, nullable=True, metadata=ma.column(**options))
    return pandera.DataFrameSchema({"shop": shop, "count": pandera.Column(T.LongType())})


@pytest.mark.on_spark_deep
@pytest.mark.parametrize(
    ("shop", "hidden", "contract"),
    [
        ("shop", "planted-secret", shop_column(T.IntegerType(), on_violation="warn")),
        ("'2026-01-15 07:43:11'", "07:43:11", shop_column(T.DateType(), formats="yyyy-MM-dd HH:mm:ss")),
        ("CAST(1.23457 AS DECIMAL(9, 5))", "1.23457", shop_column(T.DecimalType(9, 1))),
    ],
    ids=["unconverted", "time of day", "rounded"],
)
def test_what_the_contract_hides_of_a_key_is_in_no_file(yard, shop, hidden, contract):
    yard.land("raw/a.csv", "shop\nplanted-secret")
    source = silver(yard.bronze(), transform=lambda rows: rows.selectExpr(f"{shop} AS shop"))
    yard.update(gold(source, lambda rows: rows.groupBy("shop").count(), schema=contract))
    assert yard.rows("gold.totals", "count") == [1]
    assert not files_with(hidden, yard.lake / "gold/totals", "*.parquet")


def test_a_source_that_the_contract_passes_over_is_in_no_file(yard):
    yard.land("raw/a.csv", "alias,name\nkari,planted-secret")
    contract = shop_column(T.StringType(), source=["alias", "name"])
    yard.update(gold(yard.bronze(), lambda rows: rows.groupBy("alias", "name").count(), schema=contract))
    assert yard.rows("gold.totals", "shop") == ["kari"]
    assert not files_with("planted-secret", yard.lake / "gold")


def test_rules_count_the_rows_that_were_left_as_they_were(yard, sales):
    rules = ma.expect("large", "total > 7"), ma.expect_or_drop("not_ten", "total != 10")
    outcome = after_a_sale(yard, gold(sales, daily, *rules))
    assert outcome.refresh == "incremental"
    assert failed(outcome) == {"large": 2, "not_ten": 1}
    assert result(outcome, "large").passed == 3
    assert outcome.rows_quarantined == 1
    assert yard.rows("gold.totals_quarantine", "total") == [10]


def test_a_tolerance_is_a_share_of_all_rows(yard, sales):
    outcome = after_a_sale(yard, gold(sales, daily, ma.expect_or_drop("small", "total < 50"), tolerance="25%"))
    assert outcome.status == "updated"
    assert outcome.refresh == "incremental"


@pytest.mark.on_spark_deep
def test_a_duplicate_of_a_row_in_another_group_is_validated_on_all_rows(yard, sales):
    outcome = after_a_sale(yard, gold(sales, daily, ma.expect_unique("one", "total")), amount=-5)
    assert outcome.refresh == "full"
    assert failed(outcome) == {"one": 1}


def test_a_broken_fail_rule_leaves_the_table_as_it_was(yard, sales):
    outcome = after_a_sale(yard, gold(sales, daily, ma.expect_or_fail("small", "total < 50")))
    assert "1 of 5 rows broke it" in outcome.message
    assert totals(yard)[20] == 20


def test_rows_that_another_tool_has_changed_are_put_right(yard, sales):
    yard.update(gold(sales))
    yard.delta("gold.totals").update({"total": "0"})
    assert "another tool" in after_a_sale(yard, gold(sales)).refresh_reason
    assert totals(yard)[1] == 1


@pytest.mark.on_spark_deep
def test_groups_outlive_maintenance_of_both_tables(yard, sales):
    table = gold(sales, daily, ma.expect("large", "total > 7"))
    after_a_sale(yard, table)
    deliver(yard, "third", (22, 1, "s", 10))
    yard.update(sales)
    run = yard.context(table)
    assert dict(maintain(run.pipeline, run.lake))["gold.totals"].files_compacted == 2
    outcome = yard.update(table)["gold.totals"]
    assert outcome.refresh == "incremental"
    assert failed(outcome) == {"large": 1}
    assert totals(yard) == {1: 11, 5: 5, 10: 10, 15: 15, 20: 120}


def test_a_table_that_another_tool_writes_is_followed_until_its_old_files_are_gone(yard):
    write_deltalake(yard.lake / "shop/stock", pa.table({"item": list("abcde"), "n": [1] * 5}), partition_by="item")
    table = gold("shop.stock", lambda rows: rows.groupBy("item").agg(F.sum("n").alias("n")))
    yard.update(table)
    yard.delta("shop.stock").delete("item = 'a'")
    assert yard.update(table)["gold.totals"].refresh == "incremental"
    yard.delta("shop.stock").delete("item = 'b'")
    yard.delta("shop.stock").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "no longer say" in yard.update(table)["gold.totals"].refresh_reason
    assert yard.rows("gold.totals", "item") == ["c", "d", "e"]


@pytest.mark.on_spark_deep
def test_a_streaming_aggregate_of_lakeflow_is_kept_by_group(yard, sales):
    tables = yard.sql_tables(
        """
        CREATE STREAMING TABLE sales AS SELECT * FROM STREAM read_files('landing/raw', format => 'csv');
        CREATE STREAMING TABLE totals AS
        SELECT to_date(at) AS day, sum(amount) AS total FROM STREAM sales GROUP BY to_date(at) HAVING count(*) > 0
        """,
        schema="gold",
    )
    assert after_a_sale(yard, tables).refresh == "incremental"
    assert totals(yard)[20] == 120


def test_check_says_it_beforehand_and_the_run_afterwards(yard, sales):
    pipeline = yard.write(
        "pipeline.py",
        """
        import medallion_assets as ma

        raw = ma.bronze("raw", ma.Files("landing/raw"))
        by_shop = ma.gold(inputs=[raw], name="by_shop")(lambda rows: rows.groupBy("shop").count())
        top = ma.gold(inputs=[raw], name="top")(lambda rows: rows.limit(1))
        defs = ma.definitions([by_shop, top])
        """,
    )
    said = yard.cli("check", pipeline).stdout
    assert "incrementally, by shop" in said
    assert "in full, because it limits its rows" in said
    yard.cli("run", pipeline)
    deliver(yard, "second", (21, 20, "s20", 1))
    tables = json.loads(yard.cli("run", pipeline, "--json").stdout)["tables"]
    assert [tables[name]["refresh"] for name in ("gold.by_shop", "gold.top")] == ["incremental", "full"]
    assert tables["gold.top"]["refresh_reason"] == "recomputed in full, because it limits its rows"
