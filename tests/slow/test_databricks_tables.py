"""Tables that Delta-Spark writes with the features of Databricks' own, as sources on both engines."""

import contextlib
import json
import os
import re

import pytest

import medallion_assets as ma
from delta_spark import DeltaSparkError, at
from harness import DEEP, Yard, silver
from processes import medallion, tables_of

TABLES = {
    "vectors": [
        "CREATE TABLE {t} (id INT, seen TIMESTAMP, p STRING) USING delta PARTITIONED BY (p) {vectors}",
        "INSERT INTO {t} SELECT id, timestamp_seconds(id), if(id < 5, 'Bodø +x', 'b') FROM range(0, 10, 1, 1)",
        "DELETE FROM {t} WHERE id IN (1, 9)",
        "UPDATE {t} SET seen = NULL WHERE id = 2",
    ],
    "mapped": [
        "CREATE TABLE {t} (`Order Id` INT, s STRUCT<a: INT, b: ARRAY<STRUCT<c: STRING>>>, "
        "m MAP<STRING, STRUCT<d: INT>>, gone INT, p DATE) USING delta PARTITIONED BY (p) "
        "TBLPROPERTIES (delta.columnMapping.mode = 'name', delta.enableDeletionVectors = true)",
        "INSERT INTO {t} SELECT /*+ COALESCE(1) */ * FROM VALUES "
        "(1, struct(1, array(struct('x'))), map('k', struct(2)), 3, DATE '2026-01-01'), "
        "(2, NULL, NULL, 4, DATE '2026-01-01'), (3, NULL, NULL, 5, DATE '2026-01-01')",
        "DELETE FROM {t} WHERE `Order Id` = 3",
        "ALTER TABLE {t} RENAME COLUMN `Order Id` TO id",
        "ALTER TABLE {t} RENAME COLUMN s.a TO z",
        "ALTER TABLE {t} DROP COLUMN gone",
        "ALTER TABLE {t} ADD COLUMN gone INT",
    ],
    "clustered": [
        "CREATE TABLE {t} (id INT, p STRING) USING delta CLUSTER BY (id) TBLPROPERTIES (delta.enableRowTracking = true,"
        " delta.columnMapping.mode = 'id', delta.checkpointPolicy = 'v2', delta.checkpointInterval = 2)",
        "INSERT INTO {t} VALUES (1, 'a'), (2, 'b')",
        "OPTIMIZE {t}",
    ],
    "widened": [
        "CREATE TABLE {t} (id INT, f FLOAT, d DATE, m DECIMAL(5, 2), k INT, j INT, s STRUCT<a: SMALLINT>) USING delta "
        "TBLPROPERTIES (delta.enableTypeWidening = true, 'delta.feature.timestampNtz' = 'supported')",
        "INSERT INTO {t} VALUES (1, 0.1, DATE '2020-01-01', 1.25, 3, 4, struct(1))",
        "ALTER TABLE {t} ALTER COLUMN id TYPE BIGINT, f TYPE DOUBLE, d TYPE TIMESTAMP_NTZ, m TYPE DECIMAL(20, 4), "
        "k TYPE DOUBLE, j TYPE DECIMAL(14, 2), s.a TYPE INT",
        "INSERT INTO {t} VALUES (5000000000, 0.1, TIMESTAMP_NTZ '2020-01-01 10:00', 1.2345, 3.5, 4.25, struct(70000))",
    ],
}
PIPELINE = """
    import medallion_assets as ma

    tables = [
        ma.silver(inputs=[f"ext.{name}"], name=f"{name}_{kind}", incremental=kind == "stream")(lambda rows: rows)
        for name in ("vectors", "mapped", "clustered", "widened")
        for kind in ("stream", "whole")
    ]
    defs = ma.definitions(tables, timezone="America/Lima")
"""


@pytest.mark.deep
@pytest.mark.parametrize("engine", ["spark", "sail"] if DEEP else ["sail"])
def test_they_are_read_in_full_and_as_a_stream_of_appends(tmp_path, databricks, engine):
    yard = Yard(tmp_path)
    for name, statements in TABLES.items():
        vectors = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
        databricks.sql(*[each.format(t=at(yard, f"ext.{name}"), vectors=vectors) for each in statements])
    assert "deletionVector" in (yard.lake / "ext/mapped/_delta_log" / f"{2:020}.json").read_text()

    def rows(name):
        return sorted(map(json.dumps, databricks.sql(f"SELECT * FROM {at(yard, name)}")))

    path = yard.write("pipeline.py", PIPELINE)
    medallion("run", path, "--engine", engine)
    for name in TABLES:
        table = at(yard, f"ext.{name}")
        databricks.sql(f"INSERT INTO {table} SELECT * FROM {table} WHERE id < 3")
    medallion("run", path, "--engine", engine)
    for name in TABLES:
        assert rows(f"silver.{name}_stream") == rows(f"silver.{name}_whole") == rows(f"ext.{name}") != []
        without_engine = ma.read_table(f"ext.{name}", yard.lake).to_pylist()
        assert sorted(without_engine, key=repr) == yard.rows(f"silver.{name}_whole")

    databricks.sql(f"DELETE FROM {at(yard, 'ext.vectors')} WHERE id = 5")
    mapped = at(yard, "ext.mapped")
    databricks.sql(f"ALTER TABLE {mapped} DROP COLUMN m", f"ALTER TABLE {mapped} ADD COLUMN m INT")
    outcomes = tables_of(medallion("run", path, "--engine", engine, "--json", status=1))
    failed = {name for name, table in outcomes.items() if table["status"] == "failed"}
    assert failed == {"silver.vectors_stream", "silver.mapped_stream"}
    assert "m changes from" in outcomes["silver.mapped_stream"]["message"]
    assert rows("silver.vectors_whole") == rows("ext.vectors")
    assert rows("silver.mapped_whole") == rows("ext.mapped")


def test_a_shallow_clone_is_read_from_the_files_of_its_original(yard, databricks):
    original, clone = at(yard, "ext.før a+b"), at(yard, "ext.clone")
    databricks.sql(
        f"CREATE TABLE {original} (id INT) USING delta TBLPROPERTIES (delta.enableDeletionVectors = true)",
        f"INSERT INTO {original} SELECT id FROM range(0, 3, 1, 1)",
        f"DELETE FROM {original} WHERE id = 1",
        f"CREATE TABLE {clone} SHALLOW CLONE {original}",
    )
    assert '"path":"file:/' in (yard.lake / "ext/clone/_delta_log" / f"{0:020}.json").read_text()
    yard.update(silver("ext.clone"))
    assert yard.rows("silver.clean", "id") == [0, 2]


def add_and_drop_vectors(databricks, table):
    databricks.sql(
        f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true)",
        f"ALTER TABLE {table} DROP FEATURE deletionVectors",
    )


def test_a_stream_goes_on_past_a_dropped_feature(yard, databricks):
    source, table = at(yard, "ext.numbers"), silver("ext.numbers", incremental=True)
    databricks.sql(f"CREATE TABLE {source} USING delta AS SELECT 1 AS id")
    yard.update(table)
    add_and_drop_vectors(databricks, source)
    databricks.sql(f"INSERT INTO {source} VALUES (2)")
    assert "checkpointProtection" in yard.delta("ext.numbers").protocol().writer_features
    yard.update(table)
    assert yard.rows("silver.clean", "id") == [1, 2]


@pytest.mark.deep
@pytest.mark.parametrize("feature", ["checkpointProtection", "deletionVectors"] if DEEP else ["checkpointProtection"])
def test_the_advice_for_a_feature_on_a_table_of_ours_works(yard, databricks, feature):
    yard.load("n\n1")
    table = at(yard, "bronze.raw")
    if feature == "deletionVectors":
        databricks.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    else:
        add_and_drop_vectors(databricks, table)
    refusal = yard.load("n\n2", "b.csv").message
    advice = re.search(rf"ALTER TABLE … DROP FEATURE {feature}[A-Z ]*", refusal)[0].replace("…", table)

    with contextlib.suppress(DeltaSparkError):  # It says to wait.
        databricks.sql(advice)
    for entry in (yard.lake / "bronze/raw/_delta_log").iterdir():
        three_days_earlier = entry.stat().st_mtime - 3 * 24 * 3600
        os.utime(entry, (three_days_earlier, three_days_earlier))
    databricks.sql(advice)

    outcome = yard.load()
    assert outcome.status == "updated", outcome.message
    assert yard.rows("bronze.raw", "n") == ["1", "2"]


def test_a_change_feed_has_the_rows_that_delta_spark_reads_from_it(yard, databricks):
    table = at(yard, "ext.people")
    databricks.sql(
        f"CREATE TABLE {table} (id INT, n INT, p STRING) USING delta PARTITIONED BY (p) "
        "TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true)",
        f"INSERT INTO {table} SELECT id, 0, if(id < 5, 'Bodø +x', 'b') FROM range(0, 10, 1, 1)",
        f"DELETE FROM {table} WHERE id IN (1, 9)",
        f"UPDATE {table} SET n = 1 WHERE id = 2",
        f"DELETE FROM {table} WHERE id = 3",
        f"DELETE FROM {table} WHERE p = 'b'",
        f"OPTIMIZE {table}",
    )
    feed = "STREAM ext.people WITH (readChangeFeed = true, startingVersion = 0)"
    yard.update(*yard.sql_tables(f"CREATE STREAMING TABLE feed AS SELECT * FROM {feed}"))
    select = "SELECT id, n, p, _change_type, _commit_version FROM {} ORDER BY ALL"
    expected = databricks.sql(select.format(f"table_changes_by_path('{yard.lake}/ext/people', 0)"))
    assert databricks.sql(select.format(at(yard, "default.feed"))) == expected
