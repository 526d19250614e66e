"""Dates and decimals as Debezium writes them to JSON, and the hints that lead to their settings."""

import base64
import datetime as dt
import random
from decimal import Decimal

import pytest
from pyspark.sql import types as T

from converting import BAD, convert
from medallion_quality.conversion.options import Options
from medallion_quality.profiling.hints import hint

MONEY = T.DecimalType(10, 2)


def encoded(unscaled):
    """In the fewest bytes, as Java's BigInteger gives them."""
    size = (unscaled if unscaled >= 0 else ~unscaled).bit_length() // 8 + 1
    return base64.b64encode(unscaled.to_bytes(size, signed=True)).decode()


def advice(text, kind):
    return hint([text], 1, kind, Options(), some_converted=False)


@pytest.mark.on_spark
def test_days_since_1970_are_dates(spark):
    expected = {
        "20454": dt.date(2026, 1, 1),
        "0": dt.date(1970, 1, 1),
        "-719162": dt.date.min,
        "2932896": dt.date.max,
        "2026-01-15": dt.date(2026, 1, 15),
        **dict.fromkeys(["-719163", "2932897", "20454.5", "99999999999"], BAD),
    }
    assert convert(spark, list(expected), T.DateType(), epoch="days") == list(expected.values())


@pytest.mark.on_spark
def test_base64_is_a_decimal_and_digits_are_not(spark):
    expected = {
        "BOI=": Decimal("12.50"),
        " +x4= ": Decimal("-12.50"),
        "AAAE4g==": Decimal("12.50"),
        "": None,
        **dict.fromkeys(["12.50", "null", "None", "BOI", "BOJ=", "====", "A" * 24], BAD),
    }
    assert convert(spark, list(expected), MONEY, base64=True) == list(expected.values())


@pytest.mark.on_spark
@pytest.mark.parametrize(("precision", "scale"), [(2, 2), (10, 2), (19, 0), (38, 10), (38, 38)])
def test_base64_decimals_are_exact_up_to_the_limits_of_their_type(spark, precision, scale):
    greatest, chance = 10**precision - 1, random.Random(precision)
    fitting = [0, 1, -1, greatest, -greatest, *(chance.randint(-(10**n) + 1, 10**n - 1) for n in range(precision + 1))]
    too_wide = [greatest + 1, -greatest - 1, 2**127 - 1, -(2**127)]
    values = convert(spark, [*map(encoded, fitting + too_wide)], T.DecimalType(precision, scale), base64=True)
    assert values == [*(Decimal(f"{number}e-{scale}") for number in fitting), *[BAD] * len(too_wide)]


@pytest.mark.on_spark
def test_bytes_are_read_as_their_base64_would_be(spark):
    assert convert(spark, [b"\x04\xe2"], MONEY, "binary", base64=True) == [Decimal("12.50")]


def test_the_hint_names_both_settings_where_both_fit():
    assert advice("20454", T.DateType()) == (
        "1 value such as '20454' would become 2026-01-01 with epoch='days', "
        "or 1955-12-31 (1960-01-01 if the workbook counts from 1904) with serial_dates=1900"
    )


@pytest.mark.parametrize(
    ("text", "kind", "outcome"),
    [
        ("-3653", T.DateType(), "1960-01-01 with epoch='days'"),
        ("1767225600000", T.DateType(), "2026-01-01 with epoch='millis'"),
        ("1767229200", T.DateType(), "2026-01-01 01:00:00 UTC as a TIMESTAMP with epoch='seconds'"),
        ("BOI=", MONEY, "12.50 with base64=True, if the source's scale is 2 too"),
        ("1,234", T.DoubleType(), "1.234 with decimal=',', or 1234 with thousands=','"),
    ],
)
def test_the_hint_shows_what_the_value_would_become(text, kind, outcome):
    assert advice(text, kind) == f"1 value such as {text!r} would become {outcome}"


@pytest.mark.parametrize(("text", "kind"), [("2026", T.DateType()), ("free", MONEY), ("f/////////8=", MONEY)])
def test_a_year_a_word_or_too_wide_a_number_gets_no_setting(text, kind):
    assert advice(text, kind).startswith("1 value did not convert")
