"""Full snapshots: a key that one lacks is deleted, unless something of that snapshot was stopped on its way."""

import random

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import DEEP, failed, silver
from medallion_quality.errors import DefinitionError
from recovering import done

BY_PATH = "CAST(regexp_extract(source_file_path, '([0-9]+)[a-z]*.csv', 1) AS INT)"
SEEDS = 4 if DEEP else 1


def land(yard, name, *rows):
    """The day is the name's number. Each row is `key,price`."""
    day = name.rstrip("abc")
    yard.land(f"raw/{name}.csv", "\n".join(["id,price,day", *(f"{row},{day}" for row in rows)]))


def catalogue(yard, snapshot_by="day", source=None, **settings):
    schema, rule = "id INT, price INT, day INT", ma.expect_or_drop("priced", "price > 0")
    return silver(source or yard.bronze(), rule, schema=schema, keys="id", snapshot_by=snapshot_by, **settings)


def update(yard, table):
    return yard.update(table)["silver.clean"]


def prices(yard):
    return dict(yard.rows("silver.clean", "id price"))


def history(yard):
    return yard.rows("silver.clean", "id price __START_AT __END_AT")


@pytest.mark.on_spark
def test_a_missing_key_is_deleted_and_an_unchanged_row_makes_no_version(yard):
    table = catalogue(yard, scd_type=2)
    land(yard, "1", "1,10", "2,20", "3,30")
    update(yard, table)
    land(yard, "2", "1,10", "2,25", "4,40")
    outcome = update(yard, table)
    assert history(yard) == [(1, 10, 1, None), (2, 20, 1, 2), (2, 25, 2, None), (3, 30, 1, 2), (4, 40, 2, None)]
    assert outcome.rows_written == 2
    assert outcome.rows_superseded == 1
    assert outcome.rows_deleted == 1
    assert update(yard, table).status == "unchanged"


def test_identical_snapshots_load_and_rewrite_nothing(yard):
    table = silver(yard.bronze(), keys="id", snapshot_by="source_file_path")
    yard.land("raw/2026-01-01.csv", "id\n1\n2")
    yard.update(table)
    files = yard.delta("silver.clean").file_uris()
    yard.land("raw/2026-01-02.csv", "id\n1\n2")
    outcomes = yard.update(table)
    assert outcomes["bronze.raw"].rows_written == 2
    assert failed(outcomes["bronze.raw"]) == {}
    assert yard.delta("silver.clean").file_uris() == files


@pytest.mark.on_spark
def test_a_quarantined_row_is_no_deletion(yard):
    land(yard, "1", "1,10", "2,20", "3,30")
    land(yard, "2", "1,11", "2,dear")
    update(yard, catalogue(yard))
    assert prices(yard) == {1: 11, 2: 20}


@pytest.mark.parametrize("bad", ["x2,20", ",20", "2,20,ragged"], ids=["garbled key", "no key", "malformed"])
def test_a_snapshot_deletes_nothing_until_a_row_of_unknown_key_is_dismissed(yard, bad):
    table = catalogue(yard)
    land(yard, "1", "1,10", "2,20", "3,30")
    land(yard, "2", "1,11", bad)
    assert "The snapshot 2 deletes no key, because" in update(yard, table).notes[0]
    assert prices(yard) == {1: 11, 2: 20, 3: 30}
    done(yard.recover([table], "dismiss", "bronze.raw" if "ragged" in bad else "silver.clean", where="TRUE"))
    update(yard, table)
    assert prices(yard) == {1: 11}
    yard.update(table, full_refresh=["silver.clean"])
    assert prices(yard) == {1: 11}


def test_a_fixed_key_is_not_deleted_and_the_others_then_are(yard):
    table = catalogue(yard)
    land(yard, "1", "1,10", "2,20", "3,30")
    land(yard, "2", "1,11", "x2,21")
    update(yard, table)
    done(yard.recover([table], "fix", "silver.clean", where="TRUE", assignments=["id='2'"]))
    assert prices(yard) == {1: 11, 2: 21}


def test_a_fixed_row_that_is_still_held_may_stand_for_any_key(yard):
    table = catalogue(yard)
    land(yard, "1", "1,10", "2,20")
    land(yard, "2", "1,10", "22,-1")
    update(yard, table)
    done(yard.recover([table], "fix", "silver.clean", where="TRUE", assignments=["id='2'"]))
    update(yard, table)
    assert prices(yard) == {1: 10, 2: 20}


def stock(yard):
    return silver(yard.bronze(), schema="shop STRING, item STRING, day INT", keys=["shop", "item"], snapshot_by="day")


def land_stock(yard, day, *keys):
    yard.land(f"raw/{day}.csv", "\n".join(["shop,item,day", *(f"{key},{day}" for key in keys)]))


@pytest.mark.on_spark
def test_a_held_row_with_a_part_of_its_key_spares_only_the_keys_that_it_may_be(yard):
    land_stock(yard, 1, "x,", "x,k", "y,k", "z,k", "z,m")
    land_stock(yard, 2, "x,", "y,k", ",m")
    outcome = update(yard, stock(yard))
    assert yard.rows("silver.clean", "shop item") == [("x", "k"), ("y", "k"), ("z", "m")]
    assert outcome.rows_deleted == 1


@pytest.mark.parametrize("order", [(1, 2, 3, 4), (4, 3, 2, 1), (2, 4, 1, 3)])
def test_a_spared_key_is_deleted_by_the_first_snapshot_without_the_partial_key(yard, order):
    days = {1: ["x,k", "y,k"], 2: ["x,", "y,k"], 3: ["x,", "y,k"], 4: ["y,k"]}
    for day in order:
        land_stock(yard, day, *days[day])
        update(yard, stock(yard))
    assert yard.rows("silver.clean", "shop item") == [("y", "k")]


def test_a_spared_key_is_deleted_once_the_partial_key_is_dismissed(yard):
    land_stock(yard, 1, "x,k", "y,k")
    land_stock(yard, 2, "x,", "y,k")
    update(yard, stock(yard))
    done(yard.recover([stock(yard)], "dismiss", "silver.clean", where="TRUE"))
    update(yard, stock(yard))
    assert yard.rows("silver.clean", "shop item") == [("y", "k")]


def test_a_snapshot_that_is_all_in_quarantine_takes_no_earlier_deletion_back(yard):
    land(yard, "1", "1,10", "2,20")
    land(yard, "2", "1,10")
    land(yard, "3", "1,dear")
    update(yard, catalogue(yard))
    assert prices(yard) == {1: 10}


@pytest.mark.on_spark
def test_an_empty_file_whose_path_names_a_snapshot_deletes_every_key(yard):
    table = catalogue(yard, BY_PATH, scd_type=2, except_columns="day")
    land(yard, "1", "1,10", "2,20")
    update(yard, table)
    land(yard, "2")
    assert update(yard, table).rows_deleted == 2
    assert update(yard, table).status == "unchanged"
    land(yard, "3", "1,10")
    update(yard, table)
    assert history(yard) == [(1, 10, 1, 2), (1, 10, 3, None), (2, 20, 1, 2)]


def test_an_empty_part_of_a_snapshot_deletes_nothing(yard):
    land(yard, "1", "1,10")
    land(yard, "2a")
    land(yard, "2b", "1,10")
    assert update(yard, catalogue(yard, BY_PATH)).rows_deleted == 0
    assert prices(yard) == {1: 10}


def test_an_empty_first_snapshot_makes_an_empty_table(yard):
    land(yard, "1")
    update(yard, catalogue(yard, BY_PATH))
    assert prices(yard) == {}


def test_an_empty_snapshot_is_held_to_the_delete_tolerance(yard):
    land(yard, "1", *(f"{key},10" for key in range(11)))
    land(yard, "2")
    refused = yard.update(catalogue(yard, BY_PATH), may_fail=True)["silver.clean"]
    assert "would lose 11 of its 11 keys" in refused.message


def test_withdrawing_an_empty_snapshot_brings_the_keys_back(yard):
    table = catalogue(yard, BY_PATH)
    land(yard, "1", "1,10")
    land(yard, "2")
    update(yard, table)
    done(yard.recover([table], "withdraw", "bronze.raw", file="2.csv"))
    assert prices(yard) == {1: 10}


def test_a_held_row_of_a_lookup_upstream_stops_no_deletion(yard):
    shops = ma.gold(inputs=[yard.bronze("shops")], name="shops")(lambda rows: rows.groupBy("id").count())
    shops = ma.expect_or_drop("once", "count = 1")(shops)
    joined = silver(yard.bronze(), others=[shops], name="joined", transform=lambda a, b: a.join(b, "id", "left"))
    yard.land("shops/a.csv", "id\n1\n7\n7")
    land(yard, "1", "1,10", "2,20")
    land(yard, "2", "1,10")
    update(yard, catalogue(yard, source=joined))
    assert prices(yard) == {1: 10}


def test_a_column_that_is_named_as_a_type_in_snapshot_by_is_still_compared(yard):
    yard.land("raw/a.csv", "id,date,exported\n1,old,2026-01-01\n1,new,2026-01-02")
    yard.update(silver(yard.bronze(), keys="id", snapshot_by="CAST(exported AS DATE)"))
    assert yard.rows("silver.clean", "date") == ["new"]


@pytest.mark.on_spark
def test_a_row_that_a_table_upstream_holds_is_no_deletion(yard):
    checked = silver(yard.bronze(), ma.expect_or_drop("cheap", "price != '99'"), name="checked")
    land(yard, "1", "1,10", "2,20")
    land(yard, "2", "1,10", "2,99")
    update(yard, catalogue(yard, source=checked))
    assert prices(yard) == {1: 10, 2: 20}


@pytest.mark.parametrize("snapshot_by", ["day", BY_PATH])
def test_a_part_that_is_held_back_later_takes_the_deletions_back(yard, snapshot_by):
    table = catalogue(yard, snapshot_by)
    land(yard, "1", "1,10", "2,20", "3,30")
    land(yard, "2a", "1,10")
    update(yard, table)
    broken = yard.land("raw/2b.csv", b"id,price,day\n2,\xff,2")
    update(yard, table)
    assert prices(yard) == {1: 10, 2: 20, 3: 30}
    broken.unlink()
    land(yard, "2b", "2,21")
    update(yard, table)
    assert prices(yard) == {1: 10, 2: 21}


def test_a_held_back_file_whose_path_names_another_snapshot_stops_no_deletion(yard):
    def with_day(rows):
        return rows.withColumn("day", F.expr(BY_PATH))

    land(yard, "1", "1,10", "2,20")
    land(yard, "2", "1,10")
    yard.land("raw/3.csv", b"id,price,day\n2,\xff,3")
    update(yard, catalogue(yard, transform=with_day))
    assert prices(yard) == {1: 10}


def test_a_snapshot_that_would_delete_most_keys_fails_until_the_rest_has_come(yard):
    table = catalogue(yard)
    land(yard, "1", *[f"{n},1" for n in range(101)])
    update(yard, table)
    land(yard, "2a", *[f"{n},1" for n in range(50)])
    outcome = yard.failure(table)
    assert "would lose 51 of its 101 keys to the snapshot 2" in outcome.message
    assert failed(outcome) == {"deletions_within_tolerance": 51}
    land(yard, "2b", "50,1")
    assert update(yard, table).rows_deleted == 50


@pytest.mark.parametrize(("keys", "status"), [(10, "updated"), (11, "failed"), (100, "failed")])
def test_a_cut_off_snapshot_fails_in_a_table_of_more_than_a_few_keys(yard, keys, status):
    land(yard, "1", *[f"{n},1" for n in range(keys)])
    land(yard, "2", "0,1")
    assert yard.update(catalogue(yard), may_fail=True)["silver.clean"].status == status


@pytest.mark.parametrize(("tolerance", "status"), [(None, "updated"), (1, "failed"), ("50%", "failed"), (2, "updated")])
def test_delete_tolerance_limits_the_keys_that_a_snapshot_deletes(yard, tolerance, status):
    land(yard, "1", "1,1", "2,1", "3,1")
    land(yard, "2", "1,1")
    assert yard.update(catalogue(yard, delete_tolerance=tolerance), may_fail=True)["silver.clean"].status == status


@pytest.mark.on_spark
def test_of_two_rows_for_a_key_the_later_counts(yard):
    land(yard, "1", "1,10", "1,11", "2,20", "2,20")
    outcome = update(yard, catalogue(yard, scd_type=2))
    assert history(yard) == [(1, 11, 1, None), (2, 20, 1, None)]
    assert failed(outcome) == {"one_row_per_sequence": 1}


@pytest.mark.parametrize(
    "snapshot_by",
    [
        "DATE '2026-01-01' + day",
        "timestamp_seconds(day)",
        "CAST(source_file_path AS BINARY)",
        "CAST(day AS DECIMAL(4, 1))",
    ],
)
@pytest.mark.on_spark_deep
def test_a_snapshot_may_be_named_by_other_types(yard, snapshot_by):
    table = catalogue(yard, snapshot_by)
    for day, rows in (("1", ["1,1", "2,2", "3,3"]), ("3", ["1,3", "3,x"]), ("2", ["1,2", "2,2", "3,4"])):
        land(yard, day, *rows)
        yard.update(table, timezone="Europe/Oslo")
    assert prices(yard) == {1: 3, 3: 4}


def test_text_that_does_not_plainly_sort_as_time_is_refused(yard):
    land(yard, "9", "1,1")
    land(yard, "10", "2,1")
    assert "cannot tell which snapshot is the later" in yard.failure(catalogue(yard, "source_file_path")).message


def test_an_erased_key_is_in_none_of_its_stores(yard):
    table = catalogue(yard, scd_type=2)
    land(yard, "1", "1,10", "2,20")
    land(yard, "2", "1,10")
    update(yard, table)
    done(yard.recover([table], "erase", "bronze.raw", where="id = '2'"))
    assert {id_ for name in ("", "._changes", "._snapshots") for id_ in yard.rows(f"silver.clean{name}", "id")} == {1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"snapshot_by": "day"}, "needs keys="),
        ({"keys": "id", "snapshot_by": "day", "sequence_by": "day"}, "takes the place of"),
        ({"keys": "id", "snapshot_by": "current_date()"}, "must not read the clock"),
        ({"keys": "id", "sequence_by": "day", "delete_tolerance": 3}, "needs snapshot_by="),
        ({"keys": "id", "snapshot_by": "day", "delete_tolerance": "half"}, "delete_tolerance='half'"),
    ],
)
def test_settings_that_do_not_fit_snapshots_are_refused(yard, settings, message):
    with pytest.raises(DefinitionError, match=message):
        silver(yard.bronze(), **settings)


def test_lakeflow_takes_its_source_as_a_snapshot_whenever_it_changes(yard):
    tables = yard.lakeflow_tables(
        """
        from pyspark import pipelines as dp

        @dp.view
        def latest():
            return spark.read.format("csv").option("header", True).load("/Volumes/raw/raw/all.csv")

        dp.create_streaming_table("products", expect_all_or_drop={"priced": "price IS NOT NULL"})
        dp.create_auto_cdc_from_snapshot_flow(target="products", source="latest", keys=["id"], stored_as_scd_type=2)
        """
    )
    for rows in ("1,10\n2,20\n3,30\n,0", "1,10\n2,\n4,40"):
        yard.land("raw/all.csv", f"id,price\n{rows}")
        yard.update(*tables)
    assert yard.update(*tables)["default.products"].status == "unchanged"
    versions = [(id_, end is None) for id_, end in yard.rows("default.products", "id __END_AT")]
    assert versions == [("1", True), ("2", True), ("3", False), ("4", True)]


@pytest.mark.parametrize("kind", ["materialized_view", "temporary_view"])
def test_a_row_that_lakeflow_drops_upstream_is_no_part_of_the_snapshot(yard, kind):
    tables = yard.lakeflow_tables(
        f"""
        from pyspark import pipelines as dp

        @dp.{kind}
        @dp.expect_or_drop("priced", "price IS NOT NULL")
        def latest():
            return spark.read.format("csv").option("header", True).load("/Volumes/raw/raw/all.csv")

        dp.create_streaming_table("products")
        dp.create_auto_cdc_from_snapshot_flow(target="products", source="latest", keys=["id"], stored_as_scd_type=1)
        """
    )
    for rows in ("1,10\n2,20\n3,30", "1,10\n2,\n4,40"):
        yard.land("raw/all.csv", f"id,price\n{rows}")
        yard.update(*tables)
    assert yard.rows("default.products", "id") == ["1", "4"]


def expected_history(files):
    """The versions that these files of `(key, price)` make. A price of 0 is quarantined, and a key of None unknown."""
    days = {}
    for name, rows in files.items():
        days.setdefault(int(name.rstrip("abc")), []).extend(rows)
    versions, current = [], {}
    for day, rows in sorted(days.items()):
        kept = {key: price for key, price in rows if price and key}
        present = {key for key, _ in rows}
        deleted = [key for key in current if key not in present and None not in present]
        updated = [key for key in kept if key in current and current[key][0] != kept[key]]
        for key in [*deleted, *updated]:
            versions.append((key, *current.pop(key), day))
        current |= {key: (price, day) for key, price in kept.items() if key not in current}
    return sorted([*versions, *((key, *version, None) for key, version in current.items())], key=repr)


@pytest.mark.deep
@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_order_of_parts_and_withdrawals_gives_the_same_history(yard, seed):
    draw, files = random.Random(seed), {}
    raw, rule = yard.bronze(), ma.expect_or_drop("priced", "price > 0")
    shared = {"schema": "id INT, price INT, day INT", "keys": "id", "snapshot_by": "day"}
    tables = [silver(raw, rule, scd_type=2, **shared), silver(raw, rule, name="now", **shared)]
    names = draw.sample([f"{day}{part}" for day in (1, 2, 3, 10) for part in "ab"], 7)
    for name in names:
        keys = draw.sample(range(1, 7), 3)
        files[name] = [(keys[0], 1), *((key if draw.random() < 0.9 else None, draw.randrange(3)) for key in keys[1:])]
        land(yard, name, *[f"{key or ''},{price}" for key, price in files[name]])
        if draw.random() < 0.2:
            continue
        yard.update(*tables)
        if draw.random() < 0.25:
            withdrawn = draw.choice(list(files))
            del files[withdrawn]
            done(yard.recover(tables, "withdraw", "bronze.raw", file=f"{withdrawn}.csv"))
        expected = expected_history(files)
        assert history(yard) == expected
        assert yard.rows("silver.now", "id price") == [(key, price) for key, price, _, end in expected if end is None]
