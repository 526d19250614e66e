"""`dropDuplicatesWithinWatermark` forgets a key after a while, as Spark does."""

import pytest

PROJECT = """
import dlt

@dlt.table
def alarms():
    rows = spark.readStream.format("csv").schema("id STRING, n INT, at TIMESTAMP").load("/Volumes/raw/in")
    return rows{watermark}.filter("n > 0").dropDuplicatesWithinWatermark(["id"])
"""
WATERMARK = ".withWatermark('at', '10 minutes')"


def land(yard, name, *rows):
    yard.land(f"in/{name}", "\n".join(f"{key},{n},2026-01-01 {time}:00" for key, n, time in rows))


@pytest.mark.on_spark
def test_a_key_is_a_duplicate_for_twice_the_delay(yard):
    land(yard, "a.csv", ("back", 1, "08:05"), ("steady", 2, "08:00"), ("steady", 3, "08:15"))
    land(yard, "b.csv", ("back", 4, "08:00"), ("back", 5, "12:00"), ("back", 6, "12:09"), ("steady", 7, "08:30"))
    yard.update(*yard.lakeflow_tables(PROJECT.format(watermark=WATERMARK)))
    assert yard.rows("default.alarms", "n") == [1, 2, 5, 7]


def test_it_is_refused_without_a_watermark(yard):
    land(yard, "a.csv", ("a", 1, "08:00"))
    yard.lakeflow_tables(PROJECT.format(watermark=""))
    checked = yard.cli("check", yard.folder / "project", "--path", f"/Volumes/raw={yard.folder / 'landing'}")
    assert checked.exit_code == 2
    assert "Call withWatermark right before it" in " ".join(checked.output.split())
