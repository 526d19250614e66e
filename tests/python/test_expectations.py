import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, result, silver


def test_warn_and_drop(yard):
    yard.land("raw/a.csv", "id,n,a\nx,1,\ny,-1,\nz,,1\nw,5,\nw,-9,0\nw,-9,0\n")
    rules = ma.expect_all_or_drop({"n ikke negativ å": "n >= 0", "a": "a IS NULL OR a > 0"})
    small = ma.expect(
        "small",
        "CASE WHEN n < 5 -- five is large\n THEN current_date() + INTERVAL 1 DAY > DATE '2000-01-01'\nELSE false END",
    )
    outcome = yard.update(silver(yard.bronze(), rules, small, schema="id STRING, n INT, a INT"))["silver.clean"]
    assert yard.rows("silver.clean", "id n") == [("w", 5), ("x", 1)]
    assert yard.rows("silver.clean_quarantine", "id n _broken_rules") == [
        ("w", "-9", ["n ikke negativ å", "a"]),
        ("w", "-9", ["n ikke negativ å", "a"]),
        ("y", "-1", ["n ikke negativ å"]),
        ("z", None, ["n ikke negativ å", "small"]),
    ]
    counted = result(outcome, "n ikke negativ å")
    assert (counted.passed, counted.failed, counted.null) == (2, 4, 1)
    assert (outcome.rows_read, outcome.rows_written, outcome.rows_quarantined) == (6, 2, 4)


def test_a_random_rule_puts_each_row_in_one_table(yard):
    yard.land("raw/a.csv", "id\n" + "\n".join(map(str, range(1000))))
    outcome = yard.update(silver(yard.bronze(), ma.expect_or_drop("coin", "rand() < 0.5")))["silver.clean"]
    kept, held = yard.rows("silver.clean", "id"), yard.rows("silver.clean_quarantine", "id")
    assert sorted(map(int, kept + held)) == list(range(1000))
    assert 300 < len(held) == result(outcome, "coin").failed < 700


def test_many_rules_are_each_counted(yard):
    yard.land("raw/a.csv", "n\n" + "\n".join(map(str, range(70))))
    rules = ma.expect_all_or_drop({f"not_{n}": f"n != {n}" for n in range(1, 70)})
    assert set(failed(yard.update(silver(yard.bronze(), rules, schema="n INT"))["silver.clean"]).values()) == {1}
    assert all(broken == [f"not_{n}"] for n, broken in yard.rows("silver.clean_quarantine", "n _broken_rules"))
    assert yard.rows("silver.clean", "n") == [0]


def test_a_failed_rule_changes_nothing_and_the_rows_are_read_again(yard):
    def readings(rule):
        transform = lambda raw: raw.select(F.col("id").alias("sensor_id"), F.col("t").cast("int").alias("t"))  # noqa: E731
        return silver(yard.bronze(), rule, ma.expect_or_drop("named", "sensor_id != 'x'"), transform=transform)

    strict = readings(ma.expect_or_fail("in_range", "t BETWEEN -50 AND 60"))
    yard.land("raw/a.csv", "id,t\nT-1,5")
    yard.update(strict)
    before = yard.versions()
    yard.land("raw/b.csv", "id,t\nT-17,-500\nx,1\nT-2,6")
    outcome = yard.failure(strict)
    lines = outcome.message.replace(str(yard.folder), "").splitlines()
    assert lines[0].startswith("silver.clean failed the expectation 'in_range' (test_expectations.py:")
    assert lines[1:] == [
        "  1 of 3 rows broke it. The first, from /landing/raw/b.csv:",
        '    input   {"id": "T-17", "t": "-500"}',
        '    output  {"sensor_id": "T-17", "t": -500}',
        "  Nothing was written. Correct the rule, or make it expect_or_drop to quarantine such rows, and run again.",
    ]
    assert failed(outcome) == {"in_range": 1, "named": 1}
    assert all(yard.versions()[name] == before[name] for name in ("silver/clean", "silver/clean_quarantine"))
    assert ("failed", "in_range", 2, 1) in yard.rows("medallion.rule_results", "status rule_name passed failed")
    yard.update(readings(ma.expect_or_drop("in_range", "t BETWEEN -50 AND 60")))
    assert yard.rows("silver.clean", "sensor_id") == ["T-1", "T-2"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("length(id)", "is not boolean"),
        ("idd = 'a'", "unknown column 'idd'. Did you mean 'id'?"),
        ("id = = 1", "not valid Spark SQL"),
        ("shout(id) = 'A'", "Python UDF"),
        ("row_number() OVER (ORDER BY id) = 1", "window function"),
        ("count(*) > 0", "aggregate"),
        ("explode(array(true, false))", "several rows"),
    ],
)
def test_a_condition_that_is_no_row_rule_is_refused(yard, spark, condition, message):
    spark.udf.register("shout", str.upper, "string")
    yard.land("raw/a.csv", "id\na")
    outcome = yard.failure(silver(yard.bronze(), ma.expect("ok", "true"), ma.expect("odd", condition)))
    assert message in outcome.message
    assert "'odd' (test_expectations.py:" in outcome.message
    assert outcome.wrong_definition


def test_duplicates_and_subqueries_are_refused_at_load(yard):
    with pytest.raises(ma.DefinitionError, match="two rules named 'a'"):
        yard.definitions(silver(yard.bronze(), ma.expect("a", "true"), ma.expect_or_drop("a", "false")))
    with pytest.raises(ma.DefinitionError, match="subquery"):
        ma.expect("a", "id IN ( SELECT id FROM other)")
    assert ma.expect("a", "note != '(select one)'")


def test_tolerance(yard):
    yard.land("raw/a.csv", "n\n" + "1\n" * 19 + "-1\n")
    raw = yard.bronze()
    for name, rule, settings in [
        ("by_rule", ma.expect_or_drop("positive", "n > 0", tolerance="4%"), {}),
        ("by_warning", ma.expect("positive", "n > 0", tolerance=0), {}),
        ("by_table", ma.expect_or_drop("positive", "n > 0"), {"tolerance": 0.04}),
    ]:
        assert (
            "more than its tolerance" in yard.failure(silver(raw, rule, name=name, schema="n INT", **settings)).message
        )
    within = silver(raw, ma.expect_or_drop("positive", "n > 0", tolerance="5%"), schema="n INT", tolerance=1)
    assert failed(yard.update(within)["silver.clean"]) == {"positive": 1}


def test_try_table_and_calling_the_function(spark, yard):
    @ma.silver(inputs=[yard.bronze()], schema="toads INT")
    @ma.expect_or_drop("positive", "toads > 0")
    def counts(raw):
        return raw.select("toads")

    trial = ma.try_table(counts, [{"Toads": 3}, {"Toads": "-1"}])
    assert trial.kept == [{"toads": 3}]
    assert [(row["toads"], row["_broken_rules"]) for row in trial.quarantined] == [("-1", ["positive"])]
    assert (trial.rules["positive"].failed, trial.error) == (1, None)
    assert counts(spark.range(1).selectExpr("id AS toads", "id")).columns == ["toads"]
    assert not yard.lake.exists()
