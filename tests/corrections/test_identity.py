"""A row keeps its id, and a decision keeps to its row, whatever happens to the tables."""

import json

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import Yard, silver
from medallion_assets.analysis.identity import values_digest
from planted import files_with
from recovering import at_least, done, total

CLEAN, HELD = "silver.clean", "silver.clean_quarantine"


def fix(yard, table, where, *assignments, name=CLEAN, **options):
    return done(yard.recover([table], "fix", name, where=where, assignments=assignments, **options))


def dismiss(yard, table, where, name=CLEAN, **options):
    return done(yard.recover([table], "dismiss", name, where=where, **options))


def dismissed(yard, column="id", name=HELD):
    return [value for value, at in yard.rows(name, f"{column} _dismissed_at") if at]


def drop_and_reload(yard, table, **settings):
    yard.sql("DROP TABLE bronze.raw PURGE")
    return yard.update(table, full_refresh=["bronze.raw", CLEAN], **settings)


def test_ids_depend_neither_on_names_nor_on_the_order_of_loading(yard):
    files = [("a.csv", "id,n\na,0"), ("b.csv", "id,n\nb,0\nmalformed")]
    other = Yard(yard.folder / "other")
    for lake, name, in_order in ((yard, "raw", files), (other, "landed", files[::-1])):
        for file, content in in_order:
            lake.land(f"{name}/{file}", content)
        passed_on = silver(lake.bronze(name), name=f"{name}_all")
        lake.update(at_least(lake, 1, passed_on))
    assert yard.rows(HELD, "id _row_id") == other.rows(HELD, "id _row_id")
    assert yard.rows("bronze.raw_quarantine", "_row_id") == other.rows("bronze.landed_quarantine", "_row_id")


def test_each_of_many_equal_deliveries_has_its_own_ids(yard):
    for number in range(25):
        yard.land(f"raw/{number}.csv", "id,n\na,0")
    yard.update(at_least(yard, 1, yard.bronze(on_repeat="load")))
    assert len({row_id.removesuffix("-2") for row_id in yard.rows(HELD, "_row_id") if row_id.count("-") == 1}) == 25


def test_equal_files_of_two_sources_are_decided_apart(yard):
    for name in ("east", "west"):
        yard.land(f"{name}/a.csv", "id,n\na,0")
    both = yard.sql_tables(
        f"""
        CREATE STREAMING TABLE clean (CONSTRAINT big EXPECT (n >= 1) ON VIOLATION DROP ROW);
        CREATE FLOW east AS INSERT INTO clean BY NAME
        SELECT * FROM STREAM read_files('{yard.folder}/landing/east', format => 'csv');
        CREATE FLOW west AS INSERT INTO clean BY NAME
        SELECT * FROM STREAM read_files('{yard.folder}/landing/west', format => 'csv');
    """,
        schema="silver",
    )
    yard.update(*both)
    east, west = yard.rows(HELD, "_row_id")
    done(yard.recover(both, "dismiss", CLEAN, where=f"_row_id = '{east}'"))
    yard.update(*both, full_refresh=[CLEAN])
    assert dismissed(yard, "_row_id") == [east]
    assert east != west


@pytest.mark.on_spark
def test_the_digest_of_each_type_is_fixed_in_every_zone(yard):
    values = {
        "time": "TIMESTAMP'2026-03-01 10:00:00.5+00:00'",
        "local": "TIMESTAMP_NTZ'2026-03-29 02:30:00'",
        "day": "DATE'2026-03-01'",
        "doubles": "array(1e10d, 0.1d, -1e-7d, 1024d, 0d, double('NaN'), double('-inf'), 1.7e308d, NULL)",
        "single": "float(0.1)",
        "decimals": "array(CAST(100 AS DECIMAL(20, 10)), 0.00000001, 0.0)",
        "bytes": "X'00FF'",
        "nested": "named_struct('m', map('b', array(true), 'å', NULL), 'at', TIMESTAMP'2026-03-01 10:00:00+00:00')",
    }
    for zone in ("UTC", "Europe/Oslo"):
        engine = yard.context(timezone=zone).engine
        row = engine.spark.sql(f"SELECT {', '.join(f'{sql} AS `{name}`' for name, sql in values.items())}")
        digest = values_digest([F.lit(0), F.lit(0)], [(field, F.col(field.name)) for field in row.schema])
        assert row.select(digest).first()[0] == "597e499c1a24c842"


def test_decisions_and_withdrawals_find_their_own_rows_after_a_drop(yard):
    clean = at_least(yard, 1)
    yard.land("raw/wrong.csv", "id,n\nw,9")
    bad = yard.land("raw/bad.csv", "id,n\nx,0\ny,0\nz")
    yard.land("raw/good.csv", "id,n\ng,1\nh,2")
    yard.update(clean)
    done(yard.recover([clean], "withdraw", "bronze.raw", file="wrong.csv"))
    dismiss(yard, clean, "id = 'x'")
    fix(yard, clean, "id = 'y'", "n=5")
    fix(yard, clean, "TRUE", "raw_text='z,6'", name="bronze.raw")
    bad.rename(bad.with_name("renamed.csv"))
    bad.with_name("renamed.csv").touch()

    drop_and_reload(yard, clean)
    assert yard.rows(CLEAN, "id n") == [("g", 1), ("h", 2), ("y", 5), ("z", 6)]
    assert dismissed(yard) == ["x"]

    fix(yard, clean, "id = 'y'", undo=True)
    done(yard.recover([clean], "withdraw", "bronze.raw", file="wrong.csv", undo=True))
    assert yard.rows(CLEAN, "id") == ["g", "h", "w", "z"]


def test_a_file_that_grows_keeps_its_ids_through_every_drop(yard):
    clean = at_least(yard, 1, yard.bronze(on_change="append"))
    for content, row in (("id,n\nx,0\n", "x"), ("id,n\nx,0\ny,0\n", "y"), ("id,n\nx,0\ny,0\nz,0\n", "z")):
        yard.land("raw/log.csv", content)
        yard.update(clean)
        dismiss(yard, clean, f"id = '{row}'")
        ids = yard.rows(HELD, "id _row_id")
        drop_and_reload(yard, clean)
        assert yard.rows(HELD, "id _row_id") == ids
    assert dismissed(yard) == ["x", "y", "z"]


def test_a_full_refresh_that_would_lose_decisions_is_refused_until_they_are_undone(yard):
    clean = at_least(yard, 1)
    yard.land("raw/a.csv", "id,n\nx,0\ny,0")
    yard.update(clean)
    dismiss(yard, clean, "id = 'x'")
    fix(yard, clean, "id = 'y'", "n=5")
    x, y = yard.rows(HELD, "id _row_id")
    yard.land("raw/a.csv", "id,n\ngood,1\nbad,0")

    refused = drop_and_reload(yard, clean, may_fail=True)[CLEAN]
    assert "would lose fixes or dismissals (2)" in refused.message
    assert f"medallion fix PIPELINE {CLEAN} --undo --where \"_row_id IN ('{y[1]}')\"" in refused.message

    yard.recover([clean], "dismiss", CLEAN, where=f"_row_id IN ('{x[1]}')", undo=True)
    yard.recover([clean], "fix", CLEAN, where=f"_row_id IN ('{y[1]}')", undo=True)
    yard.update(clean, full_refresh=[CLEAN])
    assert yard.rows(CLEAN, "id") == ["good"]


@pytest.fixture
def swapped(yard):
    """silver.clean with another input, after the row x of its old input was dismissed and the row y was fixed."""
    clean = at_least(yard, 1)
    yard.land("raw/a.csv", "id,n\nx,0\ny,0")
    yard.land("other/b.csv", "id,n\nz,1")
    yard.update(clean, yard.bronze("other"))
    dismiss(yard, clean, "id = 'x'")
    fix(yard, clean, "id = 'y'", "n=5")
    return at_least(yard, 1, yard.bronze("other"))


def test_decisions_can_be_given_up_while_a_swapped_input_awaits_its_full_refresh(yard, swapped):
    assert "would lose fixes or dismissals (2)" in yard.failure(swapped, full_refresh=[CLEAN]).message
    dismiss(yard, swapped, "TRUE", undo=True)
    fix(yard, swapped, "TRUE", undo=True)
    yard.update(swapped, full_refresh=[CLEAN])
    assert yard.rows(CLEAN, "id") == ["z"]


def test_a_fix_that_is_given_up_for_a_full_refresh_does_not_outlast_a_return_to_the_old_code(yard, swapped):
    fix(yard, swapped, "TRUE", undo=True)
    clean = at_least(yard, 1)
    assert f"--full-refresh {CLEAN}" in yard.failure(clean).message
    yard.update(clean, full_refresh=[CLEAN])
    yard.update(clean)
    assert yard.rows(CLEAN) == []


PIPELINE = """
from pyspark.sql import functions as F
import medallion_assets as ma

raw = ma.bronze("raw", ma.Files("landing/raw"))

@ma.gold(inputs=[raw])
@ma.expect_or_drop("few", "rows < 2")
def counts(rows):
    return rows.groupBy("id").agg(F.count("*").alias("rows"))

defs = ma.definitions([counts])
"""


def test_a_decision_that_a_recompute_loses_is_reported_until_it_is_undone(yard):
    pipeline = yard.write("pipeline.py", PIPELINE)

    def lost():
        return json.loads(yard.cli("status", pipeline, "--json").stdout)["tables"]["gold.counts"]["lost_decisions"]

    yard.land("raw/a.csv", "id,n\na,1\na,2")
    yard.cli("run", pipeline)
    yard.cli("dismiss", pipeline, "gold.counts", "--where", "TRUE", "--reason", "a test")
    (row_id,) = yard.rows("gold.counts_quarantine", "_row_id")
    yard.land("raw/b.csv", "id,n\na,3")
    assert "no longer find their rows: 1" in " ".join(yard.cli("run", pipeline).output.split())
    assert lost() == [row_id]
    assert not files_with(row_id, yard.lake / "gold"), "an id has a digest of its row's values"
    assert row_id in yard.cli("status", pipeline).stdout

    yard.cli("dismiss", pipeline, "gold.counts", "--undo", "--where", f"_row_id = '{row_id}'", "--reason", "a test")
    assert lost() == []


def checked(source, column="n"):
    return ma.expect_or_drop("big", f"{column} >= 1")(ma.gold(inputs=[source], name="checked")(lambda rows: rows))


@pytest.mark.on_spark
def test_decisions_on_gold_hold_in_another_zone_also_when_local_times_are_parsed_again(yard):
    gold = checked(silver(yard.bronze(), schema="id STRING, n DOUBLE, at TIMESTAMP"))
    yard.land("raw/a.csv", "id,n,at\nx,0,2026-01-01 10:00:00\ny,0,2026-01-01 11:00:00\nz,0,2026-01-01 12:00:00")
    yard.update(gold)
    dismiss(yard, gold, "id = 'x'", name="gold.checked")
    fix(yard, gold, "id = 'y'", "n=5", "at='2026-02-02 08:00:00'", name="gold.checked")
    fixed = yard.rows("gold.checked", "id n at")

    for full_refresh in ([], [CLEAN]):
        yard.update(gold, timezone="Europe/Oslo", full_refresh=full_refresh)
        assert yard.rows("gold.checked", "id n at") == fixed
        assert dismissed(yard, name="gold.checked_quarantine") == ["x"]


def test_decisions_hold_when_a_column_is_renamed(yard):
    yard.land("raw/a.csv", "id,n\nx,0\ny,0")
    gold = checked(silver(yard.bronze(), schema="id STRING, n INT"))
    yard.update(gold)
    dismiss(yard, gold, "id = 'x'", name="gold.checked")
    fix(yard, gold, "id = 'y'", "n=5", name="gold.checked")

    renamed = silver(yard.bronze(), schema="id STRING, amount BIGINT RENAMED FROM n")
    yard.update(checked(renamed, "amount"))
    assert yard.rows("gold.checked", "id amount") == [("y", 5)]
    assert dismissed(yard, name="gold.checked_quarantine") == ["x"]


def test_an_erasure_deletes_a_fix_that_was_made_before_a_drop(yard):
    gold = total(at_least(yard, 1))
    yard.land("raw/a.csv", "id,n\nplanted-kari,0\nb,1")
    yard.update(gold)
    fix(yard, gold, "TRUE", "n=5")
    drop_and_reload(yard, gold)
    done(yard.recover([gold], "erase", "bronze.raw", where="id = 'planted-kari'"))
    assert files_with("planted-kari", yard.lake) == []
