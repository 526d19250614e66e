import datetime as dt
from decimal import Decimal

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

from medallion_quality.contracts.pandera_contract import compile_pandera
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Tolerance
from medallion_quality.rules.wording import Wording, columns_of, consequence_of


def expectation(condition, action="drop", **settings):
    return Expectation(name="rule", action=action, text=condition, condition=condition, **settings)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("toads < 1000", "Toad count must be less than 1000, and must not be empty"),
        ("toads IS NOT NULL AND toads >= 0", "Toad count must have a value and be at least 0"),
        ("toads IS NULL OR toads BETWEEN -1 AND 9", "Toad count must be empty or be from -1 to 9"),
        ("a IS NOT NULL OR b NOT IN ('x', 'y')", 'a must have a value, or b must not be one of "x", "y"'),
        ("a > 1 AND (b > 1 OR c > 1)", "The row must meet the condition: a > 1 AND (b > 1 OR c > 1)"),
        ("abs(a) < 2", "The row must meet the condition: abs(a) < 2"),
        ("is_ok", "The row must meet the condition: is_ok"),
    ],
)
def test_a_condition_is_put_into_words_or_quoted(condition, words):
    assert Wording(names={"toads": "Toad count"}).of(expectation(condition)) == words


@pytest.mark.parametrize(
    ("kind", "check", "words"),
    [
        (T.IntegerType(), pa.Check.ge(-5), "x must be at least -5"),
        (T.DoubleType(), pa.Check.in_range(0.5, 2.5), "x must be at least 0.5 and be at most 2.5"),
        (T.DecimalType(5, 2), pa.Check.gt(Decimal("-1.50")), "x must be more than -1.50"),
        (T.DateType(), pa.Check.lt(dt.date(2026, 1, 15)), "x must be before 2026-01-15"),
        (T.StringType(), pa.Check.isin(["it's", "$"]), 'x must be one of "$", "it\'s"'),
        (T.StringType(), pa.Check.notin(["a"]), 'x must not be one of "a"'),
        (T.StringType(), pa.Check.str_matches(r"\d+$"), 'x must match the regular expression "^\\d+$"'),
        (T.StringType(), pa.Check.str_endswith("z"), 'x must end with "z"'),
    ],
)
def test_a_check_of_a_contract_is_put_into_words(kind, check, words):
    contract = compile_pandera(pa.DataFrameSchema({"x": pa.Column(kind, check)}), "drop", "")
    assert Wording().of(contract.rules[-1]) == words


def test_a_rule_names_the_columns_that_it_reads():
    assert columns_of(expectation("`end` > start AND place.city != 'start'")) == ("end", "start", "place")


def test_the_consequence_includes_the_tolerance():
    words = consequence_of(expectation("a > 0", tolerance=Tolerance(0.05)))
    assert words == "The row is set aside. If more than 5% break the rule, the whole file is refused"
