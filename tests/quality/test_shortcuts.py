"""A shortcut must give what the long way gives, also for values that are a few characters from a good one."""

import itertools
import random

import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality import sail
from medallion_quality.conversion import columns, shortcuts
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import WHITE_SPACE

pytestmark = pytest.mark.on_spark

CHARACTERS = [*"0159+-./:, _TZeEdDfxXpN\t\n\x00\x01\x7f\u00a0\u2212\u0662\uff11", ""]
NUMBERS = ["7", "-12", "127", "0.5", "123.45", "1e30", "0x1p3", "0X1P3", "1e999", "9" * 39, "-0.000", "1.234"]
TIMES = ["2026-01-15", "2026-01-15T10:30:15", "2026-03-29 02:30:59Z", "1000-02-28 23:59:59", "2026-1-5T1:2:3+1:00"]
TIMES += ["0000-01-15", "20261-1-15", "2026-1-5 1", "2026-01-15T10:3:1+1"]
CASES = [
    *[(NUMBERS, kind, Options()) for kind in (T.ByteType(), T.LongType(), T.FloatType(), T.DoubleType())],
    *[(NUMBERS, T.DecimalType(*size), Options()) for size in ((5, 2), (38, 0), (20, 19))],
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
    source = [T.StructField("v", T.StringType())]
    engines = [LocalTimes("UTC", on_sail) for on_sail in (False, True)]
    short, long = (columns.convert(source, kind, options, True, engine, "text") for engine in engines)
    assert short.value != long.value
    frame = spark.createDataFrame(pa.table({"v": values}))
    for name, way in (("short", short), ("long", long)):
        frame = frame.withColumn("text", F.expr(way.steps[0]["text"] if way.steps else "v"))
        frame = frame.withColumn(name, F.expr(f"CAST({way.value} AS STRING)"))
    texts = frame.drop("text")
    return [row for row in texts.toArrow().to_pylist() if row["short"] != row["long"]]


@pytest.fixture
def spark(spark):
    if sail.is_sail(spark):
        pytest.skip("Only Apache Spark takes shortcuts")
    return spark


@pytest.mark.parametrize(("good", "kind", "options"), CASES, ids=lambda each: getattr(each, "typeName", str)())
def test_a_shortcut_changes_no_value_and_no_rule_result(spark, good, kind, options):
    assert differences(spark, near(good), kind, options) == []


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
    test = shortcuts.casts_right("v", kind, Options())
    assert spark.createDataFrame(pa.table({"v": [text]})).filter(test).count() == 1
