"""Groups, backfills and snapshots, with a crash or a rival run between their storage steps."""

import dagster as dg
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from faults import copy_of, crash_states, raced_states
from harness import Yard, silver
from medallion_assets.service.maintain import maintain
from medallion_assets.service.refresh import refresh

pytestmark = pytest.mark.deep

WRITES = ["groups", "backfill", "late snapshot"]
# By day: the ids that its snapshot has. A price is the day, but that of id 0 is always quarantined.
DAYS = {1: [0, 1, 2, 3, 4, 5, 6], 2: [1], 3: [0, 1], 4: [1]}
IDS = dg.StaticPartitionsDefinition([str(id_) for id_ in DAYS[1]])


def tables(yard, write):
    raw, schema = yard.bronze(), "id INT, day INT, price INT"
    if write == "late snapshot":
        priced = ma.expect_or_drop("priced", "id > 0")
        return [silver(raw, priced, name="out", schema=schema, keys="id", snapshot_by="day", scd_type=2)]
    totals = ma.gold(
        inputs=[silver(raw, schema="id STRING, price INT")], name="silver.out", partition_by="id", partitions_def=IDS
    )(lambda rows: rows.groupBy("id").agg(F.sum("price").alias("price")))
    return [ma.expect_or_drop("priced", "id != '0'")(totals)]


def land(yard, *days):
    for day in days:
        yard.land(f"raw/{day}.csv", "\n".join(["id,day,price", *(f"{id_},{day},{day}" for id_ in DAYS[day])]))


def act(yard, write):
    run = yard.context(*tables(yard, write))
    outcome = refresh(run, run.pipeline.nodes["silver.out"], partitions=["0", "1"] if write == "backfill" else [])
    assert outcome.status != "failed", outcome.message
    return outcome


def rival(yard, write):
    act(yard, write)
    land(yard, 4)
    yard.update(*tables(yard, write))
    run = yard.context(*tables(yard, write))
    assert not [result for _, result in maintain(run.pipeline, run.lake) if isinstance(result, str)]


def audit(yard, write, days):
    if write == "late snapshot":
        of_one = [(1, day, day, day + 1 if day + 1 in days else None) for day in days]
        others = [(id_, 1, 1, 2) for id_ in range(2, 7)]
        assert yard.rows("silver.out", "id price __START_AT __END_AT") == [*of_one, *others]
        assert yard.rows("silver.out_quarantine", "day") == ["1", "3"]
        assert len(yard.rows("silver.out._snapshots")) == 5 + len(days)
    else:
        assert yard.rows("silver.out", "id price") == [("1", sum(days)), *((str(id_), 1) for id_ in range(2, 7))]
        assert yard.rows("silver.out_quarantine", "id price") == [("0", 4)]


def before_the_write(tmp_path, write):
    start = Yard(tmp_path / "start")
    land(start, 1, 3)
    start.update(*tables(start, write))
    land(start, 2)
    start.update(tables(start, write)[0].flows[0].inputs[0].source)
    assert act(copy_of(start, "undisturbed"), write).refresh == "incremental"
    return start


@pytest.mark.parametrize("write", WRITES)
def test_a_crash_before_any_step(tmp_path, write):
    for yard in crash_states(before_the_write(tmp_path, write), lambda yard: act(yard, write)):
        yard.update(*tables(yard, write))
        audit(yard, write, [1, 2, 3])


@pytest.mark.parametrize("write", WRITES)
def test_a_rival_before_any_step(tmp_path, write):
    start = before_the_write(tmp_path, write)
    for yard in raced_states(start, lambda yard: act(yard, write), lambda yard: rival(yard, write)):
        yard.update(*tables(yard, write))
        audit(yard, write, [1, 2, 3, 4])
