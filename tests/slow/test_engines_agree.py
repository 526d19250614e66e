"""Contracts convert alike on Spark and on Sail. As a script, this stores what one engine makes of the values."""

import itertools
import pickle
import subprocess
import sys

from pyspark.sql import types as T

from converting import BAD, convert
from medallion_resources.engine import Engine
from processes import IMPORTS, environment


def combined(*choices):
    return ["".join(parts) for parts in itertools.product(*(each.split("|") for each in choices))]


NUMBERS = combined(
    "|-|+| |−|--",
    "0|007|12|12.|.5|12.50|1.005|127|128|2147483648|9223372036854775808|1,234.5|1.234,5|1 234|" + "9" * 39,
    "|e2|E-2|e+40|e-400|d|\n|e|\u00a0",
)
NUMBERS += combined("NaN|inf|Infinity|0x10|1_000|١٢||\x00|1\x01|3.5e38|1e308|1e309|0.1234567890123456789|%")
TIMES = combined(
    "2026-01-15|2026-1-5|2026-02-30|2024-02-29|0000-01-01|0001-01-02|1582-10-10|9999-12-30|+2026-01-15|15.01.2026|"
    "1/5/26|1/5/99|1/5/2026|15 Jan 2026|15 JAN 2026|15 January 2026|20260115|15.01.26|15.01.02026|31.04.2026|5. 1.2026",
    "| |T|T10|T10:30| 9:05| 10:30:15|T24:00:00| 24:00|T23:59:60|T00:00:00|T10:30:15.123456789|T10:30:15,5|T10:30:15Z|"
    "T10:30Z|T10:30:15+02|T10:30:15+02:00|T10:30:15 -0230|T10:30:15+19:00|t10:30:15z| 01:02 PM| 13:02 PM| 12:00 am|"
    " junk|  9:05| 10:60",
)
WORDS = ["true", "TRUE ", "t", "on", "off", "Y", "0", "1", "01", "ja", "İ", "ø\u3000", "\ufeffa", "\t", "a\x00", None]
JSON = ["[1, 2]", "[]", "[null]", '["1"]', "[1.5]", "[[1]]", "[1,", "null", "{}", "[1] x", "[3000000000]", "[true]"]
FORMATS = [
    "yyyy-MM-dd",
    "dd.MM.yyyy",
    "M/d/yy H:mm",
    "d MMM yyyy",
    "d MMMM yyyy hh:mm a",
    "yyyyMMdd",
    "yyyy-MM-dd'T'HH:mm:ssXXX",
]
FORMATS += ["yyyy-MM-dd HH:mm:ss", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSSSS", "yyyy-MM-dd[ HH:mm:ss]"]
CASES = [
    *[(NUMBERS, kind, {}) for kind in (T.ByteType(), T.IntegerType(), T.LongType(), T.FloatType(), T.DoubleType())],
    *[(NUMBERS, kind, {}) for kind in (T.DecimalType(5, 2), T.DecimalType(38, 0), T.DecimalType(20, 19))],
    (NUMBERS, T.DecimalType(10, 2), {"decimal": ",", "thousands": "."}),
    (NUMBERS, T.DoubleType(), {"thousands": " ", "null_values": ["NaN", "0"]}),
    *[(TIMES, kind, {}) for kind in (T.DateType(), T.TimestampType(), T.TimestampNTZType())],
    *[(TIMES, T.TimestampType(), {"formats": pattern}) for pattern in FORMATS],
    (TIMES, T.DateType(), {"formats": FORMATS[:2]}),
    *[(WORDS, kind, {}) for kind in (T.BooleanType(), T.StringType(), T.BinaryType())],
    (JSON, T.ArrayType(T.IntegerType()), {}),
]


def converted(spark):
    return [convert(spark, values, kind, **options) for values, kind, options in CASES]


def test_conversion_gives_the_same_verdicts_and_values(tmp_path):
    results = []
    for engine in ("spark", "sail"):
        subprocess.run([sys.executable, __file__, engine, tmp_path / engine], env=environment(**IMPORTS), check=True)
        results.append(pickle.loads((tmp_path / engine).read_bytes()))
    differences = [
        (kind.simpleString(), options, value, on_spark, on_sail)
        for (values, kind, options), *both in zip(CASES, *results, strict=True)
        for value, on_spark, on_sail in zip(values, *both, strict=True)
        if on_spark != on_sail
    ]
    assert not differences, "\n".join(map(repr, differences))
    assert len({*NUMBERS, *TIMES}) > 1300
    assert all(any(value not in (BAD, None) for value in case) for case in results[0])


if __name__ == "__main__":
    with open(sys.argv[2], "wb") as file:
        pickle.dump(converted(Engine(sys.argv[1]).spark), file)
