from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, result, silver

pytestmark = pytest.mark.on_spark


def test_rows_that_break_a_drop_rule_are_quarantined_with_all_their_broken_rules(yard):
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
    assert counted.passed == 2
    assert counted.failed == 4
    assert counted.null == 1
    assert outcome.rows_read == 6
    assert outcome.rows_written == 2
    assert outcome.rows_quarantined == 4


@pytest.mark.parametrize("coin", ["rand() < 0.5", "nullif(rand() < 0.5, false)"])
def test_a_random_rule_puts_each_row_in_one_table(yard, coin):
    yard.land("raw/a.csv", "id\n" + "\n".join(map(str, range(1000))))
    outcome = yard.update(silver(yard.bronze(), ma.expect_or_drop("coin", coin)))["silver.clean"]
    kept, held = yard.rows("silver.clean", "id"), yard.rows("silver.clean_quarantine", "id")
    assert sorted(map(int, kept + held)) == list(range(1000))
    assert 300 < len(held) == result(outcome, "coin").failed < 700


def test_many_rules_are_each_counted(yard):
    yard.land("raw/a.csv", "n\n" + "\n".join(map(str, range(70))))
    rules = ma.expect_all_or_drop({f"not_{n}": f"n != {n}" for n in range(1, 70)})
    assert set(failed(yard.update(silver(yard.bronze(), rules, schema="n INT"))["silver.clean"]).values()) == {1}
    assert all(broken == [f"not_{n}"] for n, broken in yard.rows("silver.clean_quarantine", "n _broken_rules"))
    assert yard.rows("silver.clean", "n") == [0]


@pytest.fixture(scope="module")
def stopped(new_yard):
    """A second file fails the update. Then the rule is made to drop, and the table is updated again."""
    yard = new_yard()

    def readings(rule):
        transform = lambda raw: raw.select(F.col("id").alias("sensor_id"), F.col("t").cast("int").alias("t"))  # noqa: E731
        return silver(yard.bronze(), rule, ma.expect_or_drop("named", "sensor_id != 'x'"), transform=transform)

    strict = readings(ma.expect_or_fail("in_range", "t BETWEEN -50 AND 60"))
    yard.land("raw/a.csv", "id,t\nT-1,5")
    yard.update(strict)
    seen = SimpleNamespace(yard=yard, versions_before=yard.versions())
    yard.land("raw/b.csv", "id,t\nT-17,-500\nx,1\nT-2,6")
    seen.outcome = yard.failure(strict)
    seen.versions_after = yard.versions()
    seen.history = yard.rows("medallion.rule_results", "status rule_name passed failed")
    yard.update(readings(ma.expect_or_drop("in_range", "t BETWEEN -50 AND 60")))
    return seen


def test_a_failed_rule_shows_its_line_the_first_row_and_the_remedy(stopped):
    lines = stopped.outcome.message.replace(str(stopped.yard.folder), "").splitlines()
    assert lines[0].startswith("silver.clean failed the expectation 'in_range' (test_expectations.py:")
    assert lines[1:] == [
        "  1 of 3 rows broke it. The first, from /landing/raw/b.csv:",
        '    input   {"id": "T-17", "t": "-500"}',
        '    output  {"sensor_id": "T-17", "t": -500}',
        "  Nothing was written. Correct the rule, or make it expect_or_drop to quarantine such rows, and run again.",
        "  If a loaded file is wrong, take it back before you correct it: medallion withdraw PIPELINE bronze.raw "
        "FILE, or the withdraw job in Dagster.",
    ]


def test_a_failed_update_counts_all_its_rules(stopped):
    assert failed(stopped.outcome) == {"in_range": 1, "named": 1}


@pytest.mark.parametrize("name", ["silver/clean", "silver/clean_quarantine"])
def test_a_failed_rule_changes_nothing(stopped, name):
    assert stopped.versions_after[name] == stopped.versions_before[name]


def test_a_failed_rule_enters_the_history(stopped):
    assert ("failed", "in_range", 2, 1) in stopped.history


def test_the_rows_of_a_failed_update_are_read_again(stopped):
    assert stopped.yard.rows("silver.clean", "sensor_id") == ["T-1", "T-2"]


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


def test_two_rules_of_one_name_are_refused_at_load(yard):
    with pytest.raises(ma.DefinitionError, match="two rules named 'a'"):
        yard.definitions(silver(yard.bronze(), ma.expect("a", "true"), ma.expect_or_drop("a", "false")))


def test_a_subquery_is_refused_at_load():
    with pytest.raises(ma.DefinitionError, match="subquery"):
        ma.expect("a", "id IN ( SELECT id FROM other)")


def test_a_string_that_looks_like_a_subquery_is_accepted():
    assert ma.expect("a", "note != '(select one)'")


@pytest.fixture(scope="module")
def one_in_twenty(new_yard):
    """Each test adds a table of its own to this yard."""
    yard = new_yard()
    yard.land("raw/a.csv", "n\n" + "1\n" * 19 + "-1\n")
    return yard


@pytest.mark.parametrize(
    ("name", "rule", "settings"),
    [
        ("by_rule", ma.expect_or_drop("positive", "n > 0", tolerance="4%"), {}),
        ("by_warning", ma.expect("positive", "n > 0", tolerance=0), {}),
        ("by_table", ma.expect_or_drop("positive", "n > 0"), {"tolerance": 0.04}),
    ],
)
def test_failures_beyond_a_tolerance_fail_the_update(one_in_twenty, name, rule, settings):
    table = silver(one_in_twenty.bronze(), rule, name=name, schema="n INT", **settings)
    assert "more than its tolerance" in one_in_twenty.failure(table).message


def test_failures_within_the_tolerance_are_only_counted(one_in_twenty):
    rule = ma.expect_or_drop("positive", "n > 0", tolerance="5%")
    within = silver(one_in_twenty.bronze(), rule, schema="n INT", tolerance=1)
    assert failed(one_in_twenty.update(within)["silver.clean"]) == {"positive": 1}
