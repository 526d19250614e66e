import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver

pytestmark = pytest.mark.on_spark

POSITIVE = ma.expect_or_drop("positive", "v > 0")


def test_quarantine_holds_the_source_row_through_row_wise_steps(yard):
    def transform(raw):
        assert raw.columns == ["id", "n", "source_file_path", "source_file_modified_at", "ingested_at"]
        rows = raw.alias("r").filter(raw["id"] != "skip").select("r.*").dropna(how="all").select(raw.id, raw["n"])
        return rows.toDF("key", "m").withColumnRenamed("m", "k").na.fill("0").selectExpr("key", "int(k) * 2 AS v")

    yard.land("raw/a.csv", "id,n\na,1\nb, -1\nskip,-1")
    yard.update(silver(yard.bronze(), POSITIVE, transform=transform))
    assert yard.rows("silver.clean") == [{"key": "a", "v": 2}]
    assert yard.rows("silver.clean_quarantine", "id n") == [("b", " -1")]


def test_a_nested_star_does_not_see_the_trace(yard):
    yard.land("raw/a.csv", "id\na")
    yard.update(
        silver(yard.bronze(), transform=lambda raw: raw.select("id").select(F.to_json(F.struct("*")).alias("j")))
    )
    assert yard.rows("silver.clean", "j") == ['{"id":"a"}']


def exploding(raw):
    return raw.select("id", F.explode(F.split("n", ";")).alias("v"))


def in_python(raw):
    return exploding(raw).mapInArrow(lambda batches: batches, "id string, v string")


@pytest.mark.parametrize("transform", [exploding, in_python])
def test_quarantine_holds_the_output_where_rows_cannot_be_traced(yard, transform):
    yard.land("raw/a.csv", "id,n\na,1;-2;x")
    yard.update(silver(yard.bronze(), POSITIVE, transform=transform, schema="id STRING, v INT"))
    assert yard.rows("silver.clean", "v") == [1]
    assert yard.rows("silver.clean_quarantine", "id v") == [("a", "-2"), ("a", "x")]


def test_a_join_holds_source_rows_unless_it_multiplied_them(yard):
    yard.land("raw/a.csv", "id\nnone\ntwo\none")
    yard.land("rates/a.csv", "id,rate\none,1\ntwo,1\ntwo,-1")
    transform = lambda raw, rates: raw.join(rates, "id", "left").selectExpr("id AS key", "int(rate) AS v")  # noqa: E731
    yard.update(silver(yard.bronze(), POSITIVE, transform=transform, others=[yard.bronze("rates")]))
    assert yard.rows("silver.clean", "key v") == [("one", 1), ("two", 1)]
    assert yard.rows("silver.clean_quarantine", "id key v") == [("none", None, None), (None, "two", -1)]


def test_a_star_in_a_regular_expression_keeps_the_trace(yard):
    def transform(raw):
        return raw.select(F.regexp_extract("email", "@(.*)", 1).alias("host")).selectExpr(
            "regexp_count(host, '(.*,)') v"
        )

    yard.land("raw/a.csv", "email\nnobody")
    yard.update(silver(yard.bronze(), POSITIVE, transform=transform))
    assert yard.rows("silver.clean_quarantine", "email") == ["nobody"]


def test_positions_do_not_count_the_trace(yard):
    def transform(raw):
        return raw.select("id").withColumn("n", -F.col("id").cast("int")).orderBy(2).limit(1)

    yard.land("raw/a.csv", "id\n1\n5\n3")
    yard.update(silver(yard.bronze(), transform=transform, incremental=False))
    assert yard.rows("silver.clean", "n") == [-5]
