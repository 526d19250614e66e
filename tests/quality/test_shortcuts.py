"""A shortcut must give what the long way gives, also for values that are a few characters from a good one."""

import itertools
import random

import pyarrow as pa
import pytest
from pyspark.sql import types as T

from medallion_quality import sail
from medallion_quality.conversion import columns, sail_shortcuts, shortcuts
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.scalars import scalar
from medallion_quality.conversion.text import WHITE_SPACE, stripped, trimmed
from medallion_quality.spelling import literal

pytestmark = pytest.mark.on_spark

CHARACTERS = [*"0159+-./:, _TZeEdDfxXpN\t\n\x00\x01\x7f\u00a0\u2212\u0662\uff11", ""]
NUMBERS = ["7", "-12", "127", "0.5", "123.45", "1e30", "0x1p3", "0X1P3", "1e999", "9" * 39, "-0.000", "1.234"]
NUMBERS += ["-128", "9223372036854775807"]
TIMES = ["2026-01-15", "2026-01-15T10:30:15", "2026-03-29 02:30:59Z", "1000-02-28 23:59:59", "2026-1-5T1:2:3+1:00"]
TIMES += ["0000-01-15", "20261-1-15", "2026-1-5 1", "2026-01-15T10:3:1+1"]
CASES = [
    *[(NUMBERS, kind, Options()) for kind in (T.ByteType(), T.LongType(), T.FloatType(), T.DoubleType())],
    *[(NUMBERS, T.DecimalType(*size), Options()) for size in ((5, 2), (38, 0), (20, 19))],
    (NUMBERS, T.DecimalType(5, 2), Options(decimal=",")),
    (NUMBERS, T.IntegerType(), Options(null_values=("127",))),
    *[(TIMES, kind, Options()) for kind in (T.DateType(), T.TimestampType(), T.TimestampNTZType())],
    (TIMES, T.DateType(), Options(formats=("yyyy-MM-dd", "yyyy-dd-MM"))),
    (TIMES, T.TimestampType(), Options(formats=("yyyy-MM-dd'T'HH:mm:ss",))),
    (TIMES, T.TimestampType(), Options(formats=("yyyy-MM-dd HH:mm:ss", "iso"))),
]


def near(good):
    def edits(text):
        places = itertools.product(range(len(text) + 1), CHARACTERS, (0, 1))
        return [text[:at] + character + text[at + replaced :] for at, character, replaced in places]

    chance, once = random.Random(1), sorted({edit for text in good for edit in edits(text)})
    return sorted({*once, *(edit for text in chance.sample(once, 200) for edit in chance.sample(edits(text), 40))})


def differences(spark, values, kind, options):
    """The values that the engine's conversion, with its shortcuts, reads otherwise than the patterns alone."""
    in_utc = LocalTimes("UTC", sail.is_sail(spark))
    short = columns.convert([T.StructField("v", T.StringType())], kind, options, True, in_utc, "text")
    nulls = ", ".join(map(literal, ("", *options.null_values)))
    text = f"CASE WHEN {stripped('v')} NOT IN ({nulls}) THEN v END"
    long = trimmed("v") if kind == T.StringType() else scalar("long_text", trimmed("long_text"), kind, options)
    frame = spark.createDataFrame(pa.table({"v": values}))
    frame = frame.selectExpr("v", f"{text} AS long_text", f"{short.steps[0]['text'] if short.steps else 'v'} AS text")
    texts = frame.selectExpr("v", f"CAST({short.value} AS STRING) AS short", f"CAST({long} AS STRING) AS long")
    return [row for row in texts.toArrow().to_pylist() if row["short"] != row["long"]]


def shortcut(spark, kind, options):
    """The engine's shortcut for the column `v`. The test is skipped if the engine has none."""
    found = (sail_shortcuts if sail.is_sail(spark) else shortcuts).shortcut("v", kind, options)
    return found or pytest.skip("This engine has no shortcut for the column")


@pytest.mark.parametrize(("good", "kind", "options"), CASES, ids=lambda each: getattr(each, "typeName", str)())
def test_a_shortcut_changes_no_value_and_no_rule_result(spark, good, kind, options):
    shortcut(spark, kind, options)
    assert differences(spark, near(good), kind, options) == []


@pytest.mark.parametrize(("precision", "scale"), [(38, 0), (12, 2), (18, 4), (15, 9), (38, 14)])
def test_a_decimal_of_any_length_keeps_every_digit(spark, precision, scale):
    chance, values = random.Random(scale), []
    for whole, decimals in itertools.product(range(1, 20), range(scale + 2)):
        drawn = ["".join(chance.choices("0123456789", k=whole + decimals)) for _ in range(40)]
        for digits in ("9" * (whole + decimals), *drawn):
            values.append(f"{chance.choice(['', '-'])}{digits[:whole]}.{digits[whole:]}".removesuffix("."))
    assert differences(spark, values, T.DecimalType(precision, scale), Options()) == []


def test_no_character_beside_a_whole_number_is_passed_over_but_white_space(spark):
    characters = [*map(chr, range(0x100)), *WHITE_SPACE, "\u180e", "\u200c", "\u2060"]
    values = [text for each in characters for text in (f"{each}7", f"7{each}", f"-{each}7", f"7{each}7")]
    assert differences(spark, values, T.IntegerType(), Options()) == []


def test_quick_trimming_leaves_no_white_space(spark):
    ends = ["", "a", "!", "~", "ø", "\x7f", "\x00", *WHITE_SPACE]
    assert (
        differences(spark, [a + b + c for a in ends for b in ("", "x") for c in ends], T.StringType(), Options()) == []
    )


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (T.LongType(), "-9223372036854775808"),
        (T.DecimalType(9, 2), "12.5"),
        (T.DoubleType(), "0.25"),
        (T.DateType(), "2026-01-15"),
        (T.TimestampType(), "2026-01-15T10:30:15Z"),
    ],
)
def test_usual_values_take_the_shortcut(spark, kind, text):
    value = shortcut(spark, kind, Options())
    assert spark.createDataFrame(pa.table({"v": [text]})).filter(f"{value} IS NOT NULL").count() == 1
