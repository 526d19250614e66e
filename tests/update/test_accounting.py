"""Rows read = written + quarantined + filtered + superseded, wherever rows are traced."""

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, silver
from recovering import done, unreleased

pytestmark = pytest.mark.on_spark

ORDERS = "id,shop,n\n1,a,5\n2,x,5\n3,a,0\n4,a,-1\n5,x,0\n"
QUERY = """
    CREATE STREAMING TABLE silver.clean (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW) AS
    WITH wanted AS (SELECT id, shop, CAST(n AS INT) AS n FROM STREAM {orders} WHERE n != '0')
    SELECT o.id, o.n, s.town FROM wanted o JOIN bronze.shops s ON o.shop = s.shop WHERE s.town != 'closed'
"""


def join(orders, shops):
    wanted = orders.filter("n != '0'").select("id", "shop", F.col("n").cast("int").alias("n"))
    return wanted.join(shops.select("shop", "town"), "shop").filter("town != 'closed'").drop("shop")


@pytest.mark.parametrize(("language", "source"), [("python", "bronze"), ("sql", "bronze"), ("python", "silver")])
def test_an_unmatched_row_is_quarantined_and_comes_back_with_its_match(yard, language, source):
    yard.land("raw/a.csv", ORDERS + "6,c,1\n")
    yard.land("shops/a.csv", "shop,town\na,Oslo\nc,closed")
    orders, shops = yard.bronze(), yard.bronze("shops")
    orders = silver(orders, name="orders") if source == "silver" else orders
    if language == "sql":
        (table,) = yard.sql_tables(QUERY.format(orders=orders.name))
    else:
        table = silver(orders, ma.expect_or_drop("positive", "n > 0"), others=[shops], transform=join)
    outcome = yard.update(table, orders, shops)["silver.clean"]
    assert outcome.rows_read == 6
    assert outcome.rows_written == 1
    assert outcome.rows_quarantined == 2
    assert outcome.rows_filtered == 3
    assert failed(outcome) == {"positive": 1, "join_matched": 1}
    assert yard.rows("silver.clean_quarantine", "id _broken_rules") == [("2", ["join_matched"]), ("4", ["positive"])]

    yard.land("shops/b.csv", "shop,town\nx,Bodø")
    yard.update(table, orders, shops)
    assert yard.replay(table, orders, shops).rows_released == 1
    assert yard.replay(table, orders, shops).rows_released == 0
    assert yard.rows("silver.clean", "id town") == [("1", "Oslo"), ("2", "Bodø")]


def test_an_unmatched_row_stays_held_when_a_rejected_row_of_its_update_is_replayed_or_fixed(yard):
    def with_town(orders, shops):
        return orders.join(shops.select("shop", "town"), "shop")

    yard.land("raw/a.csv", "id,shop,n\n1,a,-1\n2,x,5\n")
    yard.land("shops/a.csv", "shop,town\na,Oslo")
    positive = ma.expect_or_drop("positive", "n > 0")
    table = silver(yard.bronze(), positive, others=[yard.bronze("shops")], transform=with_town, schema="id INT, n INT")
    yard.update(table)
    yard.replay(table)
    assert unreleased(yard, "id _broken_rules") == [("1", ["positive"]), ("2", ["join_matched"])]

    done(yard.recover([table], "fix", "silver.clean", where="id = '1'", assignments=["n=1"]))
    assert unreleased(yard, "id _broken_rules") == [("2", ["join_matched"])]


def test_a_row_of_which_one_part_is_matched_is_not_quarantined_as_well(yard):
    def transform(orders, shops):
        return orders.select("id", F.explode(F.split("shop", " ")).alias("shop")).join(shops.select("shop"), "shop")

    yard.land("raw/a.csv", "id,shop\n1,a x\n2,x y")
    yard.land("shops/a.csv", "shop\na")
    yard.update(silver(yard.bronze(), others=[yard.bronze("shops")], transform=transform))
    assert yard.rows("silver.clean", "id") == ["1"]
    assert yard.rows("silver.clean_quarantine", "id") == ["2"]


def test_filtered_rows_are_counted_through_a_view_and_for_keys(yard):
    yard.land("raw/a.csv", ORDERS)
    view = ma.view(inputs=[yard.bronze()], name="some")(lambda rows: rows.filter("id != '1'"))
    view = ma.expect_or_drop("not_negative", "n != '-1'")(view)
    outcome = yard.update(silver(view, schema="id INT, shop STRING", keys="shop", sequence_by="id"))["silver.clean"]
    assert outcome.rows_read == 5
    assert outcome.rows_written == 2
    assert outcome.rows_quarantined == 1
    assert outcome.rows_filtered == 1
    assert outcome.rows_superseded == 1


def test_a_recomputed_table_counts_filtered_rows_unless_it_aggregates(yard):
    yard.land("raw/a.csv", ORDERS)
    raw = yard.bronze()
    some = ma.gold(inputs=[raw], name="some")(lambda rows: rows.filter("shop = 'a'"))
    shops = ma.gold(inputs=[raw], name="shops")(lambda rows: rows.groupBy("shop").count())
    outcomes = yard.update(some, shops)
    assert outcomes["gold.some"].rows_filtered == 2
    assert outcomes["gold.shops"].rows_filtered is None


def test_a_run_says_when_it_could_not_trace_the_rows(yard):
    yard.land("raw/a.csv", ORDERS)
    outcome = yard.update(silver(yard.bronze(), transform=lambda rows: rows.union(rows)))["silver.clean"]
    assert outcome.rows_filtered is None
    assert "could not be traced" in outcome.notes[0]
