import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, result, silver, spark_only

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


def test_a_table_waits_for_its_inputs_and_counts_unmatched_rows(yard):
    def transform(raw, sites):
        return raw.filter("id != '0'").join(sites.select("site"), "site").select("id")

    table = silver(yard.bronze(), transform=transform, others=[yard.bronze("sites")])
    yard.land("raw/a.csv", "id,site\n0,x\n1,a\n2,x")
    assert yard.update(table)["silver.clean"].status == "skipped"
    yard.land("sites/a.csv", "site\na")
    outcome = yard.update(table)["silver.clean"]
    assert yard.rows("silver.clean", "id") == ["1"]
    assert failed(outcome) == {"join_matched": 1}
    assert "left join with a drop rule" in result(outcome, "join_matched").note


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda new, _: new.groupBy("id").count(), "aggregates"),
        (lambda new, _: new.select(F.max("id")), "aggregates"),
        (lambda new, _: new.dropDuplicates(["id"]), "de-duplicates"),
        (lambda new, _: new.limit(1), "limits"),
        (lambda new, _: new.withColumn("n", F.lag("id").over(Window.partitionBy("id").orderBy("id"))), "windows"),
        (lambda new, whole: new.union(whole), "unions"),
        (lambda new, whole: whole.select("id").join(new, "id", "left"), "nullable side"),
        (lambda new, whole: new.join(whole.select("id"), "id", "full"), "nullable side"),
        (lambda new, _: new.join(new.select("id"), "id"), "to each other"),
        (lambda new, _: new.sparkSession.sql("SELECT DISTINCT id FROM {rows}", rows=new), "de-duplicates"),
    ],
)
def test_an_incremental_transform_that_depends_on_batching_is_refused(yard, transform, cause):
    yard.land("raw/a.csv", "id\n1")
    yard.land("other/a.csv", "id\n1")
    outcome = yard.failure(silver(yard.bronze(), transform=transform, others=[yard.bronze("other")]))
    assert cause in outcome.message
    assert "incremental=False" in outcome.message


def test_a_whole_input_may_be_aggregated(yard):
    yard.land("raw/a.csv", "id\n1")
    yard.land("other/a.csv", "id\n1\n1")
    transform = lambda new, whole: new.select("id").join(whole.groupBy("id").count(), "id", "left")  # noqa: E731
    yard.update(silver(yard.bronze(), transform=transform, others=[yard.bronze("other")]))
    assert yard.rows("silver.clean", "id count") == [("1", 2)]


def test_wrong_streams_are_refused_at_load(yard):
    raw = yard.bronze()
    both = lambda new, whole: new  # noqa: E731
    for table in [
        silver(silver(raw, name="first", incremental=False)),
        silver(silver(raw, name="first", keys="id", sequence_by="n")),
        silver(raw, others=[raw], transform=both),
        silver(raw, others=["silver.clean"], transform=both),
    ]:
        with pytest.raises(ma.DefinitionError, match="incremental=False"):
            yard.definitions(table)


def test_an_error_in_the_function_names_its_line(yard):
    yard.land("raw/a.csv", "id\nx")
    assert "(test_transforms.py:" in (
        message := yard.failure(silver(yard.bronze(), transform=lambda raw: {}["key"])).message
    )
    assert message.endswith("KeyError: 'key'")
    message = yard.failure(silver(yard.bronze(), transform=lambda raw: raw.select(F.col("id").cast("int")))).message
    assert "'x'" in message
    assert "try_cast" in message
    assert len(message) < 500


def test_views_and_several_flows(yard):
    @ma.view(inputs=[yard.bronze("north")], schema="id STRING, v INT")
    @POSITIVE
    def checked(raw):
        return raw.withColumnRenamed("n", "v")

    north = ma.flow(inputs=[checked], name="north")(lambda rows: rows)
    south = ma.flow(inputs=[yard.bronze("south")], name="south")(lambda rows: rows.selectExpr("key AS id"))
    old = ma.flow(inputs=[yard.bronze("old")], name="old", once=True)(lambda rows: rows.select("id").distinct())
    table = ma.expect_or_drop("named", "id != 'x'")(
        ma.streaming_table("all", flows=[north, south, old], schema="id STRING, v INT")
    )
    yard.land("north/a.csv", "id,n\na,1\nb,-1\nx,2")
    yard.land("south/a.csv", "key\nc\nx")
    yard.land("old/a.csv", "id\no\no")
    assert failed(yard.update(table)["silver.all"]) == {"positive": 1, "named": 2}
    yard.land("south/b.csv", "key\nd")
    yard.land("old/b.csv", "id\np")
    assert yard.update(table)["silver.all"].rows_read == 1
    assert yard.rows("silver.all", "id v") == [("a", 1), ("c", None), ("d", None), ("o", None)]
    assert yard.rows("silver.all_quarantine", "id n key") == [("b", "-1", None), ("x", "2", None), (None, None, "x")]


def test_a_whole_views_rejects_are_quarantined_once(yard):
    rates = POSITIVE(
        ma.view(inputs=[yard.bronze("rates")], name="good")(lambda raw: raw.selectExpr("id", "int(n) AS v"))
    )
    table = silver(yard.bronze(), others=[rates], transform=lambda raw, good: raw.select("id").join(good, "id", "left"))
    yard.land("rates/a.csv", "id,n\na,1\nb,-1")
    for name in "ab":
        yard.land(f"raw/{name}.csv", f"id\n{name}")
        yard.update(table)
    assert yard.rows("silver.clean", "id v") == [("a", 1), ("b", None)]
    assert yard.rows("silver.clean_quarantine", "id n") == [("b", "-1")]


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


@spark_only
def test_a_frames_own_star_and_file_name(yard):
    yard.land("raw/a.csv", "id\n1\n1")
    transform = lambda raw: raw.dropDuplicates(["id"]).select(raw["*"])  # noqa: E731
    yard.update(silver(yard.bronze(), transform=transform, incremental=False))
    assert yard.rows("silver.clean", "id") == ["1"]
    named = silver(yard.bronze(), transform=lambda raw: raw.select(F.input_file_name()), name="named")
    assert "Use bronze's column source_file_path" in yard.failure(named).message


def test_rules_see_an_empty_partition_value_as_the_null_that_is_stored(yard):
    yard.land("raw/a.csv", "id\n1")
    transform, rule = lambda raw: raw.withColumn("p", F.lit("")), ma.expect("placed", "p IS NOT NULL")
    outcome = yard.update(silver(yard.bronze(), rule, transform=transform, partition_by="p"))["silver.clean"]
    assert (failed(outcome), yard.rows("silver.clean", "p")) == ({"placed": 1}, [None])
