"""Which input columns each column of a query is made from, by the plan of either engine."""

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from medallion_assets.analysis.column_sources.plans import as_input, sources_of_columns

pytestmark = pytest.mark.on_spark
NAMES = [["id", "email", "a b"], ["k", "phone", "city"]]


def by_id():
    return Window.partitionBy("id").orderBy("a b")


@pytest.fixture(scope="module")
def inputs(spark):
    frames = [spark.createDataFrame([], ", ".join(f"`{name}` STRING" for name in names)) for names in NAMES]
    return [as_input(frame, position) for position, frame in enumerate(frames)]


def sources(result):
    found = sources_of_columns(result, [3, 3])
    return ["+".join(NAMES[each.input][each.column] for each in sorted(column)) for column in found]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (lambda a, b: a.withColumnRenamed("email", "e").filter("e > 'a'"), ["id", "email", "a b"]),
        (lambda a, b: a.select(F.struct("id", "email"), F.lit("x, y"), "a b"), ["id+email", "", "a b"]),
        (lambda a, b: a.join(b, a.email == b.phone).select("id", "city"), ["id", "city"]),
        (lambda a, b: a.join(b, a.email == b.phone, "left_anti"), ["id", "email", "a b"]),
        (lambda a, b: a.union(b).distinct(), ["id+k", "email+phone", "a b+city"]),
        (lambda a, b: a.groupBy("id").agg(F.max("email"), F.count("email")), ["id", "email", ""]),
        (lambda a, b: a.agg(F.max("email"), F.count("email")).select("*"), ["email", ""]),
        (lambda a, b: a.groupBy(F.upper("email")).count(), ["email", ""]),
        (lambda a, b: a.select("id", F.explode(F.split("email", ","))), ["id", "email"]),
        (lambda a, b: a.select(F.lag("email").over(by_id()), F.row_number().over(by_id())), ["email", ""]),
        (lambda a, b: a.select("id", F.udf(lambda text: text)("email")), ["id", "email"]),
        (lambda a, b: a.select("id", F.transform(F.array("email"), lambda x: F.upper(x))), ["id", "email"]),
        (lambda a, b: a.dropDuplicates(["id"]), ["id", "email", "a b"]),
        (lambda a, b: a.select("id", "email").mapInArrow(lambda rows: rows, "x STRING"), ["id+email"]),
    ],
)
def test_a_dataframes_columns_have_their_sources(inputs, query, expected):
    assert sources(query(*inputs)) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("WITH c AS (SELECT id, email e FROM a) SELECT c.id, d.e FROM c JOIN c d ON c.id = d.id", ["id", "email"]),
        (
            "SELECT id, (SELECT max(phone) FROM b WHERE k = id) m FROM a WHERE email IN (SELECT k FROM b)",
            ["id", "phone"],
        ),
        ("SELECT email, count(DISTINCT id) n FROM a GROUP BY ROLLUP(email) ORDER BY 1 LIMIT 3", ["email", ""]),
        ("SELECT id, CASE WHEN id > 'a' THEN email END e FROM a", ["id", "id+email"]),
        ("SELECT id, email FROM a UNION ALL SELECT phone, k FROM b", ["id+phone", "email+k"]),
        ("SELECT id, x FROM a LATERAL VIEW explode(array(email)) t AS x", ["id", "email"]),
        ("SELECT id, max(email) e FROM a GROUP BY id HAVING count(*) > 1", ["id", "email"]),
    ],
)
def test_the_columns_of_sql_have_their_sources(spark, inputs, query, expected):
    assert (
        sources(spark.sql(query.replace("FROM a", "FROM {a}").replace("FROM b", "FROM {b}"), a=inputs[0], b=inputs[1]))
        == expected
    )


@pytest.mark.parametrize("text", ["(", "count(", "]", "a\nProject [b]", " AS x#1, ", "CASE", "END"])
def test_a_text_that_looks_like_a_plan_hides_no_source(inputs, text):
    result = inputs[0].select(F.lit(text).alias("x"), F.concat(F.lit(text), "email", F.lit(")")).alias("y"), "id")

    assert "email" in sources(result)[1]
