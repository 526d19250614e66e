"""Dates and times as partitions and keys, and in files of other writers."""

import datetime as dt
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import Schema
from deltalake.transaction import AddAction, create_table_with_add_actions
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import ENGINE, failed, silver
from medallion_assets.service.maintain import maintain
from medallion_assets.update.validation import partition_files
from medallion_resources.delta.protocol import files

pytestmark = pytest.mark.on_spark

OSLO = "Europe/Oslo"
TWICE = "2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"


def by_time(yard, **settings):
    return silver(yard.bronze(), schema="id STRING, n INT, t TIMESTAMP", partition_by="t", **settings)


def hours(yard):
    return {row["id"]: row["h"] for row in yard.sql("SELECT id, hour(t) AS h FROM silver.clean")}


def tidy(yard, table):
    run = yard.context(table, timezone=OSLO)
    return dict(maintain(run.pipeline, run.lake))["silver.clean"]


def test_the_hour_that_repeats_is_two_partitions_logged_in_utc(yard):
    yard.land("raw/a.csv", f"id,n,t\na,1,{TWICE[0]}\nb,1,{TWICE[1]}")
    yard.update(by_time(yard), timezone=OSLO)
    actions = map(json.loads, (yard.lake / f"silver/clean/_delta_log/{0:020}.json").read_text().splitlines())
    logged = sorted(action["add"]["partitionValues"]["t"] for action in actions if "add" in action)
    assert logged == ["2026-10-25T00:00:00.000000Z", "2026-10-25T01:00:00.000000Z"]
    assert [(key, time.hour) for key, time in yard.rows("silver.clean", "id t")] == [("a", 0), ("b", 1)]


@pytest.mark.parametrize("settings", [{}, {"keys": "id", "sequence_by": "n"}], ids=["appended", "keyed"])
@pytest.mark.on_spark_deep
def test_partitions_as_earlier_releases_stored_them_go_on(yard, monkeypatch, settings):
    table = by_time(yard, **settings)
    with monkeypatch.context() as earlier:
        earlier.setattr(files, "partition_text", lambda _: "2026-10-25 00:00:00")
        earlier.setattr(
            partition_files.F, "unix_micros", lambda name: F.col(name) if isinstance(name, str) else F.expr("0L")
        )
        for name, rows in {"a": f"a,1,{TWICE[0]}\nb,1,{TWICE[1]}", "c": f"c,1,{TWICE[0]}"}.items():
            yard.land(f"raw/{name}.csv", f"id,n,t\n{rows}")
            yard.update(table, timezone=OSLO)
    yard.land("raw/d.csv", f"id,n,t\nd,1,{TWICE[0]}")
    yard.update(table, timezone=OSLO)
    assert tidy(yard, table).files_compacted == 2
    yard.land("raw/e.csv", f"id,n,t\nc,2,{TWICE[0]}")
    yard.update(table, timezone=OSLO)
    assert hours(yard) == {"a": 0, "b": 1, "c": 0, "d": 0}
    assert len(yard.rows("silver.clean")) == (4 if settings else 5)


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("time", ["9999-12-31T23:59:59.999", "0001-01-01T00:00:00"])
@pytest.mark.on_spark_deep
def test_a_key_may_be_the_first_or_last_time(yard, time, timezone):
    schema = "t TIMESTAMP, n INT"
    raw = yard.bronze()
    keyed = silver(raw, schema=schema, keys="t", sequence_by="n")
    unique = silver(raw, ma.expect_unique("once", "t", on_violation="drop"), schema=schema, name="once")
    for n in (1, 2):
        yard.land(f"raw/{n}.csv", f"t,n\n{time},{n}")
        outcomes = yard.update(keyed, unique, timezone=timezone)
    assert yard.sql("SELECT n FROM silver.clean") == [{"n": 2}]
    assert failed(outcomes["silver.once"]) == {"once": 1}


def legacy_table(yard, day):
    """As Spark writes it in its legacy mode, with `day` as the number that is stored."""
    folder = yard.lake / "ext/t"
    folder.mkdir(parents=True)
    marks = {"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""}
    rows = pa.table({"d": [day]})
    pq.write_table(rows.replace_schema_metadata(marks), folder / "a.parquet")
    added = AddAction("a.parquet", (folder / "a.parquet").stat().st_size, {}, 1, True, '{"numRecords":1}')
    create_table_with_add_actions(str(folder), Schema.from_arrow(rows.schema), [added])


def test_an_old_date_in_the_legacy_calendar_is_read_as_spark_does_or_refused(yard):
    legacy_table(yard, dt.date(1500, 1, 10))
    outcome = yard.update(silver("ext.t"), may_fail=True)["silver.clean"]
    if ENGINE == "sail":
        assert "legacy calendar, and its column d" in outcome.message
    else:
        assert yard.rows("silver.clean", "d") == [dt.date(1500, 1, 1)]


def test_a_modern_date_in_the_legacy_calendar_is_read(yard):
    legacy_table(yard, dt.date(2026, 1, 10))
    yard.update(silver("ext.t"))
    assert yard.rows("silver.clean", "d") == [dt.date(2026, 1, 10)]
