"""Delta-Spark reads and maintains our tables."""

import pytest

import delta_spark
import medallion_assets as ma
from delta_spark import at
from harness import silver
from medallion_assets.service.maintain import maintain
from medallion_resources.delta import log_repair
from planted import files_with
from recovering import done

COLUMNS = "id INT NOT NULL, n INT, town STRING, seen TIMESTAMP, wall TIMESTAMP_NTZ, price DECIMAL(30, 2)"
HEADER = "id,n,town,seen,wall,price\n"
FIRST = "1,1,Bodø,2026-10-25T00:30:00Z,2026-01-01 10:00:00,12345678901234567890.12\n2,1,Bodø,2026-10-25T01:30:00Z,,0.10"
SECOND = "3,1,Bodø,2026-10-25T01:30:00Z,,\n4,1,a/b %20+,,,\n-1,1,,,,\nragged"


def keyed(yard, name="latest", **settings):
    return silver(yard.bronze(), name=name, schema=COLUMNS, keys="id", sequence_by="n", **settings)


def deliver(yard, number, rows, *tables):
    yard.land(f"raw/{number}.csv", HEADER + rows)
    return yard.update(*tables)


def values(databricks, query):
    return sorted((tuple(row.values()) for row in databricks.sql(query)), key=repr)


def tidy(yard, *tables):
    run = yard.context(*tables)
    assert not [result for _, result in maintain(run.pipeline, run.lake) if isinstance(result, str)]


def rewrite_log(yard, name, change):
    for entry in yard.path(name).glob("_delta_log/*.json"):
        entry.write_text(change(entry.read_text()))


def test_an_erasure_reaches_the_sidecar_files_of_its_v2_checkpoints(yard, databricks):
    table = silver(yard.bronze(), schema=COLUMNS)
    deliver(yard, 1, "1,1,Zzplanted,,,\n2,1,Bodø,,,", table)
    properties = "delta.checkpointPolicy = 'v2', delta.checkpointInterval = 1"
    databricks.sql(f"ALTER TABLE {at(yard, 'silver.clean')} SET TBLPROPERTIES ({properties})")
    assert any("_sidecars" in path for path in files_with("Zzplanted", yard.lake))

    done(yard.recover([table], "erase", "bronze.raw", where="town = 'Zzplanted'"))
    assert files_with("Zzplanted", yard.lake) == []
    assert values(databricks, f"SELECT id FROM {at(yard, 'silver.clean')}") == [(2,)]


def test_it_reads_and_maintains_tables_after_an_erasure(yard, databricks):
    raw = yard.bronze()
    latest = silver(raw, name="latest", schema=COLUMNS, keys="id", sequence_by="n")
    tables = silver(raw, schema=COLUMNS, partition_by="town"), latest
    deliver(yard, 1, FIRST, *tables)
    deliver(yard, 2, SECOND, *tables)
    done(yard.recover(tables, "erase", "bronze.raw", where="id IN ('1', '4')"))
    for name in ("silver.clean", "silver.latest"):
        databricks.sql(f"OPTIMIZE {at(yard, name)}", f"VACUUM {at(yard, name)} RETAIN 0 HOURS")
        assert values(databricks, f"SELECT id FROM {at(yard, name)}") == [(-1,), (2,), (3,)]
    assert values(databricks, f"SELECT action FROM {at(yard, 'bronze.raw_fixes')}") == [("erase",)] * 2


def test_it_reads_every_kind_of_table_in_another_zone_and_maintains_it(yard, databricks):
    raw = yard.bronze()
    clean = silver(raw, ma.expect_or_drop("real", "id > 0"), schema=COLUMNS, partition_by=["seen", "town"])
    history = silver(raw, name="history", schema=COLUMNS, keys="id", sequence_by="n", scd_type=2)
    towns = ma.gold(inputs=[clean], name="towns", partition_by="town")(lambda rows: rows.groupBy("town").count())
    tables = clean, history, towns
    deliver(yard, 1, FIRST, *tables)
    deliver(yard, 2, SECOND, *tables)
    databricks.sql("SET TIME ZONE 'Europe/Oslo'")
    query = f"SELECT id, town, unix_seconds(seen), string(wall), string(price) FROM {at(yard, 'silver.clean')}"
    one = (1, "Bodø", 1792888200, "2026-01-01 10:00:00", "12345678901234567890.12")
    two, three = (2, "Bodø", 1792891800, "0.10"), (3, "Bodø", 1792891800)
    assert values(databricks, query) == [one, two, three, (4, "a/b %20+")]
    for condition, rows in {
        "seen = TIMESTAMP '2026-10-25 01:30:00Z'": [two, three],
        "wall >= TIMESTAMP_NTZ '2026-01-01 10:00:00' AND price >= 12345678901234567890.12": [one],
    }.items():
        assert values(databricks, f"{query} WHERE {condition}") == rows

    others = ["bronze.raw_quarantine", "silver.clean_quarantine", "silver.history._changes", "medallion.rule_results"]
    for name in ["bronze.raw", "silver.history", "gold.towns", *others]:
        assert len(databricks.sql(f"SELECT * FROM {at(yard, name)}")) == len(yard.rows(name)) > 0

    for name in ["bronze.raw", "silver.clean", "silver.clean_quarantine", "silver.history"]:
        table = at(yard, name)
        databricks.sql(f"OPTIMIZE {table}", f"VACUUM {table} RETAIN 0 HOURS")
    databricks.sql(
        f"ALTER TABLE {at(yard, 'silver.clean')} ADD CONSTRAINT small CHECK (id < 100)",
        f"ALTER TABLE {at(yard, 'silver.history')} ADD COLUMN remark STRING",
        f"ALTER TABLE {at(yard, 'bronze.raw')} SET TBLPROPERTIES (owner_team = 'toads')",
    )
    deliver(yard, 3, "1,2,Bodø,,,\n-2,1,,,,", *tables)
    assert values(databricks, f"SELECT * FROM {at(yard, 'gold.towns')}") == [("Bodø", 4), ("a/b %20+", 1)]
    assert values(databricks, f"SELECT n, __END_AT FROM {at(yard, 'silver.history')} WHERE id = 1") == [(1, 2), (2,)]
    assert yard.rows("silver.clean_quarantine", "id") == ["-1", "-2"]


def optimized(yard, databricks):
    table = keyed(yard, partition_by="town")
    deliver(yard, 1, FIRST, table)
    deliver(yard, 2, "3,1,Bodø,,,", table)
    databricks.sql(f"OPTIMIZE {at(yard, 'silver.latest')}")
    return table, f"SELECT id, n FROM {at(yard, 'silver.latest')}"


@pytest.mark.parametrize("full_refresh", [(), ("silver.latest",)])
def test_a_file_that_it_compacted_is_replaced(yard, databricks, full_refresh):
    table, query = optimized(yard, databricks)
    yard.land("raw/3.csv", HEADER + "1,2,Bodø,,,")
    yard.update(table, full_refresh=full_refresh)
    assert values(databricks, query) == yard.rows("silver.latest", "id n") == [(1, 2), (2, 1), (3, 1)]
    databricks.sql(f"VACUUM {at(yard, 'silver.latest')} RETAIN 0 HOURS")
    assert len(databricks.sql(query)) == 3


def test_keys_that_a_missed_removal_doubled_are_repaired_by_the_next_delivery(yard, databricks):
    table, query = optimized(yard, databricks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_repair, "normalise_log", lambda *_: False)
        deliver(yard, 3, "1,2,Bodø,,,", table)
    tidy(yard, table)
    assert len(databricks.sql(query)) == 6
    deliver(yard, 4, "9,1,Oslo,,,", table)
    assert values(databricks, query) == yard.rows("silver.latest", "id n") == [(1, 2), (2, 1), (3, 1), (9, 1)]


def test_maintenance_repairs_a_missing_feature_and_a_missing_zone(yard, databricks):
    table = silver(yard.bronze(), schema=COLUMNS, partition_by="seen")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_repair, "declare_not_null", lambda _: False)
        deliver(yard, 1, FIRST, table)
    rewrite_log(yard, "silver.clean", lambda text: text.replace("25T0", "25 0").replace(":00.000000Z", ":00"))
    yard.delta("silver.clean").create_checkpoint()
    query = f"SELECT id, unix_seconds(seen) FROM {at(yard, 'silver.clean')}"
    with pytest.raises(delta_spark.DeltaSparkError, match="invariants"):
        databricks.sql("SET TIME ZONE 'Asia/Tokyo'", query)
    tidy(yard, table)
    assert values(databricks, query) == [(1, 1792888200), (2, 1792891800)]
    assert yard.rows("silver.clean", "id") == [1, 2]
    versions = yard.versions()
    tidy(yard, table)
    assert yard.versions() == versions


@pytest.mark.parametrize(
    ("scd_type", "expected"),
    [
        (1, [(1, 2, "update_preimage"), (1, 3, "update_postimage"), (2, 1, "delete"), (5, 1, "insert")]),
        (
            2,
            [
                *[(1, 2, "update_postimage"), (1, 2, "update_preimage"), (1, 3, "insert")],
                *[(2, 1, "update_postimage"), (2, 1, "update_preimage"), (5, 1, "insert")],
            ],
        ),
    ],
)
def test_the_change_feed_has_only_the_rows_that_changed(yard, databricks, scd_type, expected):
    properties = {"delta.enableChangeDataFeed": "true"}
    table = keyed(yard, scd_type=scd_type, delete_when="n = 9", partition_by="town", properties=properties)
    deliver(yard, 1, FIRST + "\n1,2,Bodø,,,\n3,1,Bodø,,,", table)
    version = yard.delta("silver.latest").version() + 1
    deliver(yard, 2, "1,3,Bodø,,,\n2,9,Bodø,,,\n5,1,Oslo,,,", table)
    feed = f"table_changes_by_path('{yard.lake}/silver/latest', {version})"
    assert values(databricks, f"SELECT id, n, _change_type FROM {feed}") == expected
    assert yard.update(table)["silver.latest"].status == "unchanged"
    assert len(databricks.sql(f"SELECT * FROM {at(yard, 'silver.latest')}")) == len(yard.rows("silver.latest"))


def test_it_reads_and_constrains_a_table_whose_columns_were_altered(yard, databricks):
    deliver(yard, 1, "1,1,Bodø,,,0.10", silver(yard.bronze(), schema=COLUMNS, partition_by="town"))
    databricks.sql(f"ALTER TABLE {at(yard, 'silver.clean')} ADD CONSTRAINT positive CHECK (n > 0)")
    altered = COLUMNS.replace(" n INT, town STRING", " total BIGINT RENAMED FROM n, city STRING RENAMED FROM town")
    deliver(yard, 2, "2,5000000000,Moss,,,", silver(yard.bronze(), schema=altered, partition_by="city"))

    table = at(yard, "silver.clean")
    assert values(databricks, f"SELECT id, total, city FROM {table}") == [(1, 1, "Bodø"), (2, 5_000_000_000, "Moss")]
    with pytest.raises(delta_spark.DeltaSparkError, match="positive"):
        databricks.sql(f"INSERT INTO {table} (id, total) VALUES (3, -1)")
