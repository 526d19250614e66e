"""Contracts convert alike on Spark and on Sail. As a script, this stores what one engine makes of the values."""

import itertools
import pickle
import subprocess
import sys

from pyspark.sql import types as T

from converting import BAD, convert
from medallion_resources.engines.engine import Engine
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
MARKED = combined('|-|(|$|-$|$-|($|$(|kr |kr.|+|="', "0|12|.5|1.10|1,5|1.234,5|1e2|", '|-| −|)|%| %)|)%| kr|- kr|"')
MARKS = {"trailing_minus": True, "parentheses": True, "currency": ["$", "kr", "kr."], "excel_text": True}
COUNTS = combined(
    "|-| ",
    "0|60|61|46023|46110|2958465|2958466|1767225600|1767225600000|1767225600000000|253402300800|" + "9" * 19,
    "|.0|.5|,5|.104166666666|.999999999|e0|x",
)
ZONED = combined(
    "2026-01-15|2026-03-08|2026-11-01|0000-01-01|2026-02-30|8.3.26|29.2.00|1.11.70",
    "| 01:30| 02:30|T02:30:15,5",
    "|Z|+02:00| UTC| utc| GMT |  UTC| CET| America/New_York| America/Argentina/Salta| Europe/Nowhere| Europe/OSLO",
)
ZONED_FORMATS = ["iso", "d.M.yy[ HH:mm][XXX]"]
MEMBERS = combined(
    '{"v":',
    '1|1.0|1.239|1e2|-0|01|"1"|" 1 "|""|"x"|true|null|NaN|1e999|3000000000|[1]|{"a":1.0}|"AAAA"|"2026-01-15"|'
    '"2026-01-15T10:00:00Z"|"2026-01-15 10:00"|"2026-02-30"',
    '}|,"w":1}|,"w":null}|',
)
MEMBER_TYPES = [T.IntegerType(), T.DecimalType(5, 2), T.DoubleType(), T.StringType(), T.BooleanType(), T.BinaryType()]
MEMBER_TYPES += [T.DateType(), T.TimestampType(), T.TimestampNTZType(), T.ArrayType(T.LongType())]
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
    *[(MEMBERS, T.StructType().add("v", kind), {}) for kind in MEMBER_TYPES],
    (MEMBERS, T.MapType(T.StringType(), T.DecimalType(5, 2)), {}),
    (MARKED, T.IntegerType(), MARKS | {"percent": "points"}),
    (MARKED, T.DecimalType(9, 3), MARKS | {"percent": "fraction"}),
    (MARKED, T.DoubleType(), MARKS | {"percent": "fraction", "decimal": ",", "thousands": "."}),
    (MARKED, T.StringType(), {"excel_text": True}),
    *[(COUNTS, T.TimestampType(), {"epoch": unit}) for unit in ("seconds", "millis", "micros")],
    (COUNTS, T.DateType(), {"epoch": "seconds"}),
    *[(COUNTS, kind, {"serial_dates": 1900}) for kind in (T.DateType(), T.TimestampType(), T.TimestampNTZType())],
    (COUNTS, T.TimestampType(), {"serial_dates": 1904, "decimal": ",", "timezone": "Asia/Tokyo"}),
    (ZONED, T.TimestampType(), {"formats": ZONED_FORMATS, "zone_names": True, "century_start": 1900}),
    (ZONED, T.TimestampType(), {"formats": ZONED_FORMATS, "timezone": "America/New_York"}),
    (ZONED, T.TimestampType(), {"formats": "yyyy-MM-dd HH:mm[' UTC']['Z']"}),
    (ZONED, T.TimestampNTZType(), {"formats": ZONED_FORMATS, "century_start": 1950}),
    (TIMES, T.TimestampNTZType(), {"formats": FORMATS}),
]


def converted(spark):
    return [convert(spark, values, kind, **options) for values, kind, options in CASES]


def test_conversion_gives_the_same_rule_results_and_values(tmp_path):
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
