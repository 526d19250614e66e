from types import SimpleNamespace

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, silver, spark_only

pytestmark = pytest.mark.on_spark

POSITIVE = ma.expect_or_drop("positive", "v > 0")


@pytest.fixture(scope="module")
def joined(new_yard):
    """The yard, and the outcomes of a join before and after its second input has a file."""

    def transform(raw, sites):
        return raw.filter("id != '0'").join(sites.select("site"), "site").select("id")

    yard = new_yard()
    table = silver(yard.bronze(), transform=transform, others=[yard.bronze("sites")])
    yard.land("raw/a.csv", "id,site\n0,x\n1,a\n2,x")
    before = yard.update(table)["silver.clean"]
    yard.land("sites/a.csv", "site\na")
    return SimpleNamespace(yard=yard, before=before, after=yard.update(table)["silver.clean"])


def test_a_table_waits_for_all_its_inputs(joined):
    assert joined.before.status == "skipped"
    assert joined.yard.rows("silver.clean", "id") == ["1"]


def test_rows_that_an_inner_join_loses_are_quarantined(joined):
    assert failed(joined.after) == {"join_matched": 1}
    assert joined.yard.rows("silver.clean_quarantine", "id") == ["2"]


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda new, _: new.groupBy("id").count(), "aggregates"),
        (lambda new, _: new.select(F.max("id")), "aggregates"),
        (lambda new, _: new.dropDuplicates(["id"]), "de-duplicates"),
        (lambda new, _: new.limit(1), "limits"),
        (lambda new, _: new.withColumn("n", F.lag("id").over(Window.partitionBy("id").orderBy("id"))), "windows"),
        (lambda new, static: new.union(static), "unions"),
        (lambda new, static: static.select("id").join(new, "id", "left"), "nullable side"),
        (lambda new, static: new.join(static.select("id"), "id", "full"), "nullable side"),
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


def test_a_static_input_may_be_aggregated(yard):
    yard.land("raw/a.csv", "id\n1")
    yard.land("other/a.csv", "id\n1\n1")
    transform = lambda new, static: new.select("id").join(static.groupBy("id").count(), "id", "left")  # noqa: E731
    yard.update(silver(yard.bronze(), transform=transform, others=[yard.bronze("other")]))
    assert yard.rows("silver.clean", "id count") == [("1", 2)]


def test_an_error_in_the_function_names_its_line(yard):
    yard.land("raw/a.csv", "id\nx")
    message = yard.failure(silver(yard.bronze(), transform=lambda raw: {}["key"])).message
    assert "(test_transforms.py:" in message
    assert message.endswith("KeyError: 'key'")


def test_a_failed_cast_is_a_short_message_with_the_value_and_the_remedy(yard):
    yard.land("raw/a.csv", "id\nx")
    message = yard.failure(silver(yard.bronze(), transform=lambda raw: raw.select(F.col("id").cast("int")))).message
    assert "'x'" in message
    assert "try_cast" in message
    assert len(message) < 500


def test_several_flows_fill_one_table_and_one_quarantine(yard):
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


def test_a_static_views_rejects_are_quarantined_once(yard):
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


@spark_only
def test_a_frames_own_star_can_be_selected(yard):
    yard.land("raw/a.csv", "id\n1\n1")
    transform = lambda raw: raw.dropDuplicates(["id"]).select(raw["*"])  # noqa: E731
    yard.update(silver(yard.bronze(), transform=transform, incremental=False))
    assert yard.rows("silver.clean", "id") == ["1"]


@spark_only
def test_input_file_name_is_refused_in_favour_of_bronzes_column(yard):
    yard.land("raw/a.csv", "id\n1\n1")
    named = silver(yard.bronze(), transform=lambda raw: raw.select(F.input_file_name()), name="named")
    assert "Use bronze's column source_file_path" in yard.failure(named).message


def test_rules_see_an_empty_partition_value_as_the_null_that_is_stored(yard):
    yard.land("raw/a.csv", "id\n1")
    transform, rule = lambda raw: raw.withColumn("p", F.lit("")), ma.expect("placed", "p IS NOT NULL")
    outcome = yard.update(silver(yard.bronze(), rule, transform=transform, partition_by="p"))["silver.clean"]
    assert failed(outcome) == {"placed": 1}
    assert yard.rows("silver.clean", "p") == [None]
