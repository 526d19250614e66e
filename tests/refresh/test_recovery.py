import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import result, silver
from medallion_assets.refresh.updating import refresh


def at_least(yard, least, raw=None, **settings):
    settings = {"schema": "id STRING, n INT"} | settings
    return silver(raw or yard.bronze(), ma.expect_or_drop("big", f"n >= {least}"), **settings)


def total(table):
    return ma.gold(inputs=[table], name="total")(lambda rows: rows.agg(F.sum("n").alias("n")))


def held(yard, columns):
    rows = yard.rows("silver.clean_quarantine", f"{columns} _released_at")
    return [row[0] if len(row) == 2 else row[:-1] for row in rows if row[-1] is None]


def test_replay_releases_rows_once_and_they_flow_downstream(yard):
    yard.land("raw/a.csv", "id,n\na,9\nb,5\nb,5\nc,1")
    yard.update(total(at_least(yard, 9)))
    mended, before = at_least(yard, 5), yard.versions()
    assert yard.replay(mended, dry_run=True).message == "2 of 3 rows would be released"
    assert yard.versions() == before
    outcomes = yard.run(total(mended), replay="clean")
    assert (outcomes["silver.clean"].rows_released, outcomes["gold.total"].status) == (2, "updated"), outcomes
    assert (yard.rows("silver.clean", "id"), yard.rows("gold.total", "n")) == (["a", "b", "b"], [19])
    assert (yard.rows("silver.clean_quarantine", "id"), held(yard, "id")) == (["b", "b", "c"], ["c"])
    before = yard.versions()
    assert (yard.replay(mended).status, yard.versions()) == ("unchanged", before)


def test_replay_does_not_transform_an_output_again(yard):
    def transform(raw):
        return raw.select("id", F.explode(F.split("n", ";")).alias("n")).withColumn("n", F.concat("n", F.lit("0")))

    yard.land("raw/a.csv", "id,n\na,1;2")
    yard.update(at_least(yard, 20, transform=transform))
    wider = {"transform": lambda raw: transform(raw).withColumn("m", F.lit(1)), "schema": "id STRING, n INT, m INT"}
    yard.replay(at_least(yard, 0, **wider))
    assert yard.rows("silver.clean", "n m") == [(10, None), (20, None)]


def test_replay_finds_a_late_match_and_accounts_for_each_row_of_it(yard):
    def transform(raw, rates):
        return raw.select("id").join(rates.select("id", "n"), "id", "left")

    table = at_least(yard, 1, transform=transform, others=[yard.bronze("rates")])
    yard.land("raw/a.csv", "id\na\nb")
    yard.land("rates/a.csv", "id,n\nz,1")
    yard.update(table)
    yard.land("rates/b.csv", "id,n\na,1\na,0")
    yard.update(table)
    yard.replay(table)
    assert yard.rows("silver.clean", "id n") == [("a", 1)]
    assert held(yard, "id n") == [("a", "0"), ("b", None)]
    assert yard.replay(table).rows_released == 0


def test_replay_keeps_keys_unique_and_latest(yard):
    yard.land("raw/a.csv", "id,n\na,9\na,1\nb,3\nb,2")
    raw, unique = yard.bronze(), ma.expect_unique("one", "id", on_violation="drop")

    def tables(least):
        return unique(at_least(yard, least, raw)), at_least(yard, least, raw, name="latest", keys="id", sequence_by="n")

    yard.update(*tables(9))
    for table in tables(0):
        yard.replay(table)
    assert yard.rows("silver.clean", "id n") == yard.rows("silver.latest", "id n") == [("a", 9), ("b", 3)]


def test_full_refresh_rebuilds_downstream_and_a_failed_one_keeps_the_old_rows(yard):
    def pipeline(least, *rules):
        first = at_least(yard, least)
        return silver(rules[0](first) if rules else first, name="second")

    yard.land("raw/a.csv", "id,n\na,9\nb,1")
    yard.update(pipeline(9))
    yard.failure(pipeline(0, ma.expect_or_fail("no", "n > 1")), full_refresh=["silver.clean"])
    assert (yard.rows("silver.clean", "id"), held(yard, "id")) == (["a"], ["b"])
    yard.update(pipeline(0), full_refresh=["silver.clean"])
    assert (yard.rows("silver.second", "id"), held(yard, "id")) == (["a", "b"], [])
    yard.update(pipeline(0), full_refresh=["bronze.raw"])
    assert yard.rows("silver.second", "id") == ["a", "b"]


def test_full_refresh_is_refused_where_rows_would_be_lost(yard):
    path = yard.land("raw/a.csv", "id,n\na,1")
    yard.update(protected := at_least(yard, 0, allow_full_refresh=False))
    assert "forbids a full refresh" in yard.failure(protected, full_refresh=["silver.clean"]).message
    assert "forbids a full refresh" in yard.withdraw(protected.flows[0].inputs[0].source, "a.csv", protected).message
    assert "forbids a full refresh" in yard.failure(protected, full_refresh=["bronze.raw"]).message
    path.unlink()
    assert "a.csv, and their rows would be lost" in yard.failure(yard.bronze(), full_refresh=["bronze.raw"]).message
    sql = "CREATE STREAMING TABLE t TBLPROPERTIES (pipelines.reset.allowed = false) AS SELECT * FROM STREAM a"
    assert not yard.sql_tables(sql)[0].allow_full_refresh


@pytest.mark.parametrize("corrected_first", [False, True])
def test_withdrawing_a_delivery_for_good(yard, corrected_first):
    gold = total(silver(yard.bronze(), ma.expect_or_fail("positive", "n > 0"), schema="n INT"))
    yard.land("raw/a.csv", "n,m\n1,1\nragged")
    yard.land("raw/b.csv", "n,m\n10,1\nragged too")
    yard.update(gold)
    yard.land("raw/c.csv", bad := "n,m\n-1,1")
    yard.failure(gold)
    if corrected_first:
        yard.land("raw/c.csv", "n,m\n100,1")
    yard.withdraw(yard.bronze(), "b.csv")
    assert (
        yard.run(gold, withdraw_from="bronze.raw", file=str(yard.folder / "landing/raw/c.csv"))["gold.total"].status
        == "updated"
    )
    assert (yard.rows("gold.total", "n"), yard.rows("bronze.raw_quarantine", "raw_text")) == ([1], ["ragged"])
    yard.land("raw/c.csv", "n,m\n100,1")
    yard.land("raw/again.csv", bad)
    outcome = yard.update(gold, full_refresh=["bronze.raw"])["bronze.raw"]
    assert (yard.rows("gold.total", "n"), result(outcome, "files_loaded").failed) == ([101], 1)
    assert "c.csv, which was withdrawn" in result(outcome, "files_loaded").note
    assert "Did you mean" in yard.withdraw(yard.bronze(), str(yard.folder / "landing/raw/aa.csv")).message


def test_a_withdrawal_reaches_a_table_by_each_of_its_ways(yard):
    rates = yard.bronze("rates")
    early, late = (
        silver(rates, name=name, transform=lambda rows: rows.select("id", "n")) for name in ("early", "late")
    )
    transform = lambda raw, _, rates: raw.select("id").join(rates, "id", "left")  # noqa: E731
    table = silver(yard.bronze(), others=[early, late], transform=transform)
    yard.land("raw/a.csv", "id\na")
    yard.land("rates/a.csv", "id,n\na,1")
    yard.update(table)
    yard.withdraw(rates, "a.csv")
    run = yard.context(table)
    for name in ("silver.early", "silver.clean"):
        refresh(run, run.pipeline.nodes[name])
    yard.update(table)
    assert yard.rows("silver.clean", "id n") == [("a", None)]
