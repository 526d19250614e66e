from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from medallion_assets.service.recovery import Recovery
from recovering import at_least, total, unreleased

pytestmark = pytest.mark.on_spark


@pytest.fixture(scope="module")
def replayed(new_yard):
    """A rule is relaxed, and its quarantine is replayed: as a dry run, for real, and once more."""
    yard = new_yard()
    yard.land("raw/a.csv", "id,n\na,9\nb,5\nb,5\nc,1")
    yard.update(total(at_least(yard, 9)))
    relaxed = at_least(yard, 5)
    seen = SimpleNamespace(yard=yard, versions_at_first=yard.versions())
    seen.dry_run = yard.replay(relaxed, dry_run=True)
    seen.versions_after_dry_run = yard.versions()
    seen.outcomes = yard.run(total(relaxed), recovery=Recovery("replay", ["silver.clean"]))
    seen.versions_after_replay = yard.versions()
    seen.again = yard.replay(relaxed)
    return seen


@pytest.mark.on_spark_deep
def test_a_dry_run_counts_the_rows_and_writes_nothing(replayed):
    assert replayed.dry_run.message == "2 of 3 rows would be released"
    assert replayed.versions_after_dry_run == replayed.versions_at_first


def test_replay_releases_the_rows_that_now_pass(replayed):
    assert replayed.outcomes["silver.clean"].rows_released == 2, replayed.outcomes
    assert replayed.yard.rows("silver.clean", "id") == ["a", "b", "b"]


def test_released_rows_flow_downstream(replayed):
    assert replayed.outcomes["gold.total"].status == "updated", replayed.outcomes
    assert replayed.yard.rows("gold.total", "n") == [19]


def test_released_rows_stay_in_quarantine_with_a_mark(replayed):
    assert replayed.yard.rows("silver.clean_quarantine", "id") == ["b", "b", "c"]
    assert unreleased(replayed.yard, "id") == ["c"]


def test_a_second_replay_commits_nothing(replayed):
    assert replayed.again.status == "unchanged"
    assert replayed.yard.versions() == replayed.versions_after_replay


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
    assert unreleased(yard, "id n") == [("a", "0"), ("b", None)]
    assert yard.replay(table).rows_released == 0


@pytest.mark.on_spark_deep
def test_replay_keeps_keys_unique_and_latest(yard):
    yard.land("raw/a.csv", "id,n\na,9\na,1\nb,3\nb,2")
    raw, unique = yard.bronze(), ma.expect_unique("one", "id", on_violation="drop")

    def tables(least):
        return unique(at_least(yard, least, raw)), at_least(yard, least, raw, name="latest", keys="id", sequence_by="n")

    yard.update(*tables(9))
    for table in tables(0):
        yard.replay(table)
    assert yard.rows("silver.clean", "id n") == yard.rows("silver.latest", "id n") == [("a", 9), ("b", 3)]
