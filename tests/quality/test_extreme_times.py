"""Local times whose instants are outside the years that Python can hold."""

import pytest

import medallion_assets as ma
from harness import failed, silver

LAST, FIRST = "9999-12-31 23:59:59", "0001-01-01 00:00:00"
CASES = [("America/New_York", LAST, "+10000-01-01T04:59:59+00:00"), ("Etc/GMT-9", FIRST, "0000-12-31T15:00:00+00:00")]

pytestmark = [pytest.mark.on_spark, pytest.mark.parametrize(("zone", "local", "in_utc"), CASES)]


def test_the_row_shows_in_sql(yard, zone, local, in_utc):
    yard.land("raw/a.csv", f"id,at\n1,{local}\n")
    yard.update(silver(yard.bronze(), schema="id INT, at TIMESTAMP"), timezone=zone)

    shown = yard.sql("SELECT at, array(at) AS list, named_struct('at', at) AS struct FROM silver.clean")
    assert shown == [{"at": in_utc, "list": [in_utc], "struct": {"at": in_utc}}]
    assert in_utc in yard.cli("sql", "SELECT at FROM silver.clean", "--lake", yard.lake).output


def test_the_row_shows_in_the_message_of_a_failed_rule(yard, zone, local, in_utc):
    yard.land("raw/a.csv", f"id,at\n1,{local}\n")
    table = silver(yard.bronze(), ma.expect_or_fail("never", "id > 1"), schema="id INT, at TIMESTAMP")
    assert in_utc in yard.failure(table, timezone=zone).message


def test_the_row_shows_in_the_message_of_a_constraint(yard, zone, local, in_utc):
    yard.land("raw/a.csv", f"id,at\n1,{local}\n")
    yard.update(silver(yard.bronze(), schema="id INT, at TIMESTAMP"), timezone=zone)
    assert in_utc in yard.sql("ALTER TABLE silver.clean ADD CONSTRAINT large CHECK (id > 1)", status=1)


@pytest.mark.on_spark_deep
def test_a_keyed_table_and_an_aggregate_keep_the_row(yard, zone, local, in_utc):
    table = silver(yard.bronze(), schema="id INT, at TIMESTAMP", keys=["id", "at"], sequence_by="at", scd_type=2)
    counts = ma.gold(inputs=[table], name="counts")(lambda rows: rows.groupBy("at").count())
    counts = ma.expect_match("same_end", "max(at)", table)(counts)
    for number in (1, 2):
        yard.land(f"raw/{number}.csv", f"id,at\n{number},{local}\n")
        outcome = yard.update(counts, timezone=zone)["gold.counts"]

    assert yard.sql("SELECT at, count FROM gold.counts") == [{"at": in_utc, "count": 2}]
    assert failed(outcome) == {}
