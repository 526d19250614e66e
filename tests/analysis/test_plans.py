"""What each engine's plans say that a query does to the new rows. An upgrade that renames a node fails here."""

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.analysis.plan_effects import effects_of
from medallion_assets.analysis.plan_tree import mark

pytestmark = pytest.mark.on_spark


@pytest.fixture(scope="module")
def inputs(spark):
    new = mark(spark.range(3).selectExpr("id", "'a' AS uuid", "array(1, 2) AS parts"), followed=True)
    static = mark(spark.range(3).selectExpr("id AS k"), followed=False)
    new.createOrReplaceTempView("new_rows")
    static.createOrReplaceTempView("static_rows")
    return new, static


def sql(text):
    return lambda new, _: new.sparkSession.sql(text)


SAFE = {
    "row by row": lambda new, _: new.select("uuid", "id").filter("id > 0").fillna(0).dropna().toDF("a", "b").alias("t"),
    "reordered": lambda new, _: (
        new.repartition(2).coalesce(1).hint("broadcast").orderBy("id").sortWithinPartitions("id")
    ),
    "line break": lambda new, _: new.select("id", F.lit("Dear all,\nWindow cleaning\n  Is due")),
    "sampled": lambda new, _: new.sample(0.5),
    "exploded": lambda new, _: new.select(F.posexplode_outer("parts")),
    "unpivoted": lambda new, _: new.unpivot("uuid", ["id"], "name", "value"),
    "udf": lambda new, _: new.select(F.udf(lambda n: n)("id")),
    "pandas": lambda new, _: new.mapInPandas(lambda batches: batches, new.schema),
    "arrow": lambda new, _: new.mapInArrow(lambda batches: batches, new.schema),
    "inner": lambda new, static: new.join(static.groupBy("k").count(), F.expr("id = k")),
    "right": lambda new, static: static.join(new, F.expr("id = k"), "right"),
    "anti": lambda new, static: new.join(static, F.expr("id = k"), "left_anti"),
    "union": lambda new, _: new.union(new),
    "cte": sql("WITH t AS (SELECT * FROM new_rows) SELECT * FROM t, static_rows WHERE id = k"),
    "subquery": sql("SELECT (SELECT max(k) FROM static_rows) FROM new_rows WHERE id IN (SELECT k FROM static_rows)"),
    "lateral": sql("SELECT id, part FROM new_rows LATERAL VIEW explode(parts) AS part"),
}
UNSAFE = {
    "numbered": lambda new, _: new.select(F.monotonically_increasing_id()),
    "partition": lambda new, _: new.select(F.spark_partition_id()),
    "ranked": lambda new, _: new.select(F.row_number().over(Window.orderBy("id"))),
    "first few": lambda new, _: new.orderBy("id").limit(1),
    "distinct": lambda new, _: new.dropDuplicates(["id"]),
    "subtracted": lambda new, static: static.exceptAll(new.select("id")),
    "outer": lambda new, static: new.join(static, F.expr("id = k"), "full"),
    "matched against": lambda new, static: static.join(new, F.expr("id = k"), "left_semi"),
    "ignored": lambda _, static: static,
    "in a subquery": sql("SELECT * FROM static_rows WHERE k IN (SELECT id FROM new_rows)"),
    "in a subquery of the last step": sql("SELECT id, (SELECT max(id) FROM new_rows) FROM new_rows"),
    "aggregated with a line break": lambda new, _: new.agg(F.max("id"), F.lit("a\nProject b").alias("text")),
    "numbered after a line break": lambda new, _: new.select(F.lit("a\nb"), F.monotonically_increasing_id()),
}


@pytest.mark.parametrize("query", SAFE.values(), ids=SAFE)
def test_a_query_that_treats_each_row_on_its_own_is_known_to(inputs, query):
    effects = effects_of(query(*inputs))
    assert effects.batch_dependent is None
    assert not effects.volatile or query is SAFE["sampled"]


@pytest.mark.parametrize("query", UNSAFE.values(), ids=UNSAFE)
def test_any_other_query_depends_on_the_batches(inputs, query):
    assert effects_of(query(*inputs)).batch_dependent


@pytest.mark.parametrize(
    "call", ["current_timestamp()", "current_date", "now()", "unix_timestamp()", "uuid()", "rand()"]
)
def test_the_clock_and_random_values_show_in_the_plan(inputs, call):
    assert effects_of(inputs[0].selectExpr(call)).volatile


def caught(rows):
    try:
        return rows.withColumn("n", F.lit(rows.count()))
    except Exception:
        return rows


@pytest.mark.parametrize(
    ("transform", "action"),
    [
        (lambda rows: rows.localCheckpoint().groupBy("id").count(), "localCheckpoint"),
        (lambda rows: rows.sparkSession.createDataFrame(rows.toPandas()), "toPandas"),
        (lambda rows: rows.withColumn("n", F.lit(rows.first().id)), "first"),
        (lambda rows: rows.withColumn("n", F.lit(rows.groupBy().agg(F.max("id")).collect()[0][0])), "collect"),
        (caught, "count"),
    ],
)
def test_an_action_on_the_new_rows_is_refused(yard, transform, action):
    yard.land("raw/a.csv", "id\n1")
    outcome = yard.failure(silver(yard.bronze(), transform=transform))
    assert outcome.wrong_definition
    assert f"calls {action} on the new rows" in outcome.message
    assert "incremental=False" in outcome.message


def test_static_inputs_may_be_looked_at(yard):
    yard.land("raw/a.csv", "id\n1")
    yard.land("rates/a.csv", "rate\n5")
    raw = yard.bronze()
    rated = silver(
        raw,
        others=[yard.bronze("rates")],
        transform=lambda rows, rates: rows.select(F.lit(rates.first().rate).alias("n")),
    )
    counted = ma.gold(inputs=[raw], name="counted")(lambda rows: rows.select(F.lit(rows.count()).alias("n")))
    yard.update(rated, counted)
    assert yard.rows("silver.clean", "n") == ["5"]
    assert yard.rows("gold.counted", "n") == [1]
