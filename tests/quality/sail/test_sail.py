"""Wherever a user writes SQL or a transform, Sail gives Spark's answer or refuses. Run this on both engines."""

from decimal import Decimal

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import ENGINE, failed, silver

pytestmark = pytest.mark.on_spark

PEOPLE = "id,name,price,flag\n1,O'Brien,9.99,on\n2,OBrien,1e2,yes"


@pytest.fixture
def raw(yard):
    yard.land("raw/a.csv", PEOPLE)
    return yard.bronze()


def view(yard, query):
    return yard.sql_tables(f"CREATE MATERIALIZED VIEW t AS {query}")


def test_a_long_chain_of_steps_is_corrected(yard):
    text = """
        from pyspark import pipelines as dp
        from pyspark.sql import functions as F

        @dp.table
        def long_chain():
            rows = spark.range(1)
            for _ in range(55):
                rows = rows.withColumn("word", F.lit("a"))
            return rows.select(F.upper("word").alias("word"))
        """
    yard.update(*yard.lakeflow_tables(text))
    assert yard.rows("default.long_chain", "word") == ["A"]


def test_a_rule_reads_a_doubled_quote(yard, raw):
    yard.update(silver(raw, ma.expect_or_drop("irish", "name = 'O''Brien'")))
    assert yard.rows("silver.clean", "id") == ["1"]


def test_a_table_rule_reads_a_doubled_quote(yard, raw):
    rule = ma.expect_table("irish", "max(CASE WHEN name = 'O''Brien' THEN id END) = '1'")
    assert not failed(yard.update(silver(raw, rule))["silver.clean"])


def test_a_delete_condition_casts_as_spark_does(yard, raw):
    yard.update(silver(raw, keys="id", sequence_by="id", delete_when="try_cast(flag AS BOOLEAN)"))
    assert yard.rows("silver.clean", "id") == ["1"]


def test_a_sequence_casts_as_spark_does(yard):
    yard.land("raw/a.csv", "id,n\n1,1e2\n1,99")
    yard.update(silver(yard.bronze(), keys="id", sequence_by="try_cast(n AS DECIMAL(5, 0))"))
    assert yard.rows("silver.clean", "n") == ["1e2"]


def test_a_check_constraint_reads_a_doubled_quote(yard):
    create = "CREATE TABLE t (name STRING, CONSTRAINT known CHECK (name != 'O''Brien'))"
    assert "broke the CHECK" in yard.sql(f"{create}; INSERT INTO t VALUES ('O''Brien')", status=1)


def test_an_insert_rounds_a_double_as_spark_does(yard):
    yard.sql("CREATE TABLE t (n DECIMAL(5, 2)); INSERT INTO t SELECT 1.005D")
    assert yard.rows("default.t", "n") == [Decimal("1.01")]


def test_a_contract_converts_a_double_as_spark_does(yard, raw):
    def doubles(rows):
        return rows.select(F.lit(1.005).alias("n"), F.lit(1e10).alias("text")).distinct()

    yard.update(silver(raw, transform=doubles, schema="n DECIMAL(5, 2), text STRING", incremental=False))
    assert yard.rows("silver.clean", "n text") == [(Decimal("1.01"), "1.0E10")]


def test_a_stored_timestamp_falls_on_the_day_of_the_pipelines_zone(yard):
    yard.land("raw/a.csv", "at\n2026-01-15T23:30:00Z")
    clean = silver(yard.bronze(), schema="at TIMESTAMP")
    yard.update(clean, timezone="Europe/Oslo")
    days = silver(clean, name="days", transform=lambda rows: rows.select(F.dayofmonth(F.to_date("at")).alias("day")))
    yard.update(days, timezone="Europe/Oslo")
    assert yard.rows("silver.days", "day") == [16]


def test_a_union_in_sql_takes_the_wider_type(yard):
    yard.update(*view(yard, "SELECT 1 AS n UNION ALL SELECT 9.99D"))
    assert yard.rows("default.t", "n") == [1.0, 9.99]


@pytest.mark.parametrize("method", ["union", "unionByName"])
def test_a_union_in_python_takes_the_wider_type(yard, raw, method):
    def both(rows):
        ids, prices = rows.select(F.col("id").cast("int")), rows.select(F.col("price").cast("double").alias("id"))
        return getattr(ids, method)(prices)

    yard.update(silver(raw, transform=both, incremental=False))
    assert yard.rows("silver.clean", "id") == [1.0, 100.0, 2.0, 9.99]


def test_a_corrected_transform_still_quarantines_the_source_row(yard, raw):
    def priced(rows):
        return rows.select("id", rows.price.try_cast("decimal(12,2)"))

    yard.update(silver(raw, ma.expect_or_drop("cheap", "price < 50"), transform=priced))
    assert yard.rows("silver.clean_quarantine", "name price") == [("OBrien", "1e2")]


def test_an_action_in_a_transform_is_corrected(yard, raw):
    def counted(rows):
        return rows.select(F.lit(rows.filter("name = 'O''Brien'").first().id).alias("id")).distinct()

    yard.update(silver(raw, transform=counted, incremental=False))
    assert yard.rows("silver.clean", "id") == ["1"]


def test_a_star_after_using_has_the_key_or_is_refused(yard):
    tables = view(yard, "SELECT a.* FROM (SELECT 1 AS k, 2 AS p) a JOIN (SELECT 1 AS k) b USING (k)")
    if ENGINE == "sail":
        assert "a.* after JOIN … USING. Join with ON, or use --engine spark." in yard.failure(*tables).message
    else:
        yard.update(*tables)
        assert yard.rows("default.t") == [{"k": 1, "p": 2}]


def test_a_star_after_a_join_on_names_has_the_key_or_is_refused(yard, raw):
    def joined(rows):
        return rows.select("id", "name").alias("a").join(rows.select("id"), "id").select("a.*")

    table = silver(raw, transform=joined, incremental=False)
    if ENGINE == "sail":
        assert "a.* after a join on column names" in yard.failure(table).message
    else:
        yard.update(table)
        assert yard.rows("silver.clean", "id") == ["1", "2"]


def test_a_refused_rule_is_a_wrong_definition_and_is_quoted(yard, raw):
    table = silver(raw, ma.expect("short", "length(base64(name)) < 99"))
    if ENGINE == "sail":
        failure = yard.failure(table)
        assert failure.wrong_definition
        assert "base64(). Use --engine spark.\n  length(base64(name)) < 99" in failure.message
    else:
        assert not failed(yard.update(table)["silver.clean"])
