"""The table on which Sail and Spark are compared: ordinary and awkward values of each type."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa

ROWS = 72
GROUP_SIZE = 3
NAN, INF = float("nan"), float("inf")


def _decimals(precision, scale, words):
    return pa.decimal128(precision, scale), [Decimal(word) for word in words.split()]


def _whole(bits):
    return pa.type_for_alias(f"int{bits}"), [
        7,
        0,
        1,
        -1,
        2,
        3,
        -7,
        10,
        15,
        100,
        2 ** (bits - 1) - 1,
        -(2 ** (bits - 1)),
    ]


def _times(words):
    return [dt.datetime.fromisoformat(word) for word in words.split()]


def _texts(words):
    return pa.string(), words.split("|")


_FRACTIONS = [7.0, 0.0, 1.0, -1.0, 0.1, 0.5, -0.5, 2.5, -2.5, 1.005, 9.99, 1e7, 12345678.91, 9e-4, -2.5e-5, 1e19]
# Midnights, ends of months, and the nights on which the clocks change in New York, Oslo, Sydney and São Paulo.
_TIMES = _times(
    "2026-01-15T00:00 2026-01-31T23:59:59.999999 2024-02-29T12:00:00.5 2026-02-28T15:00 2025-12-31T20:00 "
    "2027-01-01T03:00 2026-03-07T07:30 2026-03-08T02:30 2026-03-08T07:00 2026-11-01T01:30 2026-11-01T05:30 "
    "2026-11-01T06:30 2026-10-31T05:30 2026-03-29T00:30 2026-03-29T02:30 2026-10-25T01:30 2026-04-04T15:45 "
    "2026-10-04T02:15 2026-07-05T12:34:56.789 1970-01-01T00:00 1969-12-31T23:59:59.5 1900-01-02T00:00 "
    "2018-11-04T00:30 2040-07-01T12:00 2099-07-01T12:00 9999-12-30T12:00"
)
_FAR_TIMES = _times(
    "2100-01-15T12:00 2999-12-31T12:00 2100-07-01T12:00 2500-03-20T04:30 1582-10-10T12:00 0001-01-03T00:00"
)

# The type and the values of each column. Values that Sail refuses are kept apart, so that they hide no others.
COLUMNS = {
    "i8": _whole(8),
    "i16": _whole(16),
    "i32": _whole(32),
    "i64": (pa.int64(), [*_whole(64)[1], 2**53 + 1, 2**31]),
    "few": (pa.int32(), [2, 0, 1, -1, 3, -2, 5, 13, -15, 40]),
    "secs": (pa.int64(), [72000, 0, 1, -1, 1772955000, 1793514600, 1783000000, -86401, 2**31]),
    "f32": (pa.float32(), [*_FRACTIONS, NAN, INF, -0.0]),
    "f64": (pa.float64(), [*_FRACTIONS, NAN, INF, -INF, -0.0, 1e308, 1e-300, 0.1 + 0.2]),
    "money": _decimals(12, 2, "7 0 1 -1 0.1 0.5 -0.5 2.5 2.55 -2.55 9.99 9999999999.99 -0.01"),
    "wide": _decimals(38, 18, "7 0 1 -1 0.1 2.5 1e-18 -0.333333333333333333 12345678901234567890.123456789012345678"),
    "flag": (pa.bool_(), [True, False]),
    "words": _texts(
        "Hello wOrld-é||a|A|ab| a b |a,b,,c|banana|O'Brien|Straße|İıǅ|ΟΔΟΣ|日本語|😀x|e\u0301|a\tb|\u00a0a\u00a0|"
        "100%|a_c|a\\b|$1|12 ab 345|a.b"
    ),
    "lines": _texts("a|a\n|a\nb|a\r\n|\ta\t|a\x00|\u212a|a\u2028"),
    "piece": _texts("a||,| |an|ab|é|.|%|b"),
    "digits": _texts("7|0|1|-1|007|+3| 2 |12|1.5"),
    "numeral": _texts(
        "7|0|1|-1|-0|+3| 2 |\t2\n|1.|.5|1.005|-2.555|1e2|-1.55E-1|1e40|1d|1f|1L|128|2147483648|9223372036854775808|"
        "NaN|nan|inf|-Infinity|1,000|1_000|\u00a01||.|-|1e|true| Yes|on|f|N|x"
    ),
    "odd_numeral": _texts("0x10|0x1p3|-NaN|١٢|7"),
    "iso": _texts("2026-01-15|2026-03-08 02:30:00|2026-11-01 01:30:00|2026-07-05T23:30:00Z|2024-02-29 23:59:59.5|x"),
    "written": _texts(
        "2026-01-15|2026-1-5| 2026-01-15 |2026|2026-01|2026-02-30|2026-01-15T|2026-01-15 junk|2026-01-15 10|"
        "2026-01-15 9:05|2026-01-15T23:30:00Z|2026-01-15T23:30:00+02:00|2026-01-15 23:30:00 -0230|"
        "2026-01-15 23:30:00 UTC|2026-01-15 23:30:00 Europe/Oslo|2026-01-15 10:30:15.123456789|2026-01-15 24:00:00|"
        "2026-01-15 23:59:60|2026-03-08 02:30:00|2026-11-01 01:30:00|9999-12-30|0001-01-03|20260115|15.01.2026|"
        "31.04.2026|5.1.2026|1/5/26 9:05|1/5/99 10:30|15 Jan 2026|15 JAN 2026|01/15/2026 01:02 PM|"
        "01/15/2026 12:00 am|2026-01-15 10:30:15.5|2026-01-15 10:30:15.123|epoch|"
    ),
    "far_iso": (pa.string(), [*[time.isoformat(" ") for time in _FAR_TIMES], "2100-07-01 12:00:00 Europe/Oslo"]),
    "json": _texts(
        '{"a": 1}|{"a":"x"}|{"a":"1.50"}|{"a":null}|{"A":2}|{"a":true}|{"a":1.5}|{"a":"7"}|{"a":[1,2]}|{"a":{"b":2}}|'
        '{"a":"\\u00e9\\n"}|{"a":9223372036854775808}|{"a":"2026-01-15"}|{"a":"2026-01-15T23:30:00"}|{}|[1,2]|null|'
        '{"a":1|x|| '
    ),
    "odd_json": _texts('{"a":1.50}|{"a":1e2}|{"a":{"b": 2}}|{"a":1,"a":2}|{\'a\':1}|{"a":1} x|[{"a":1}]|{"a":-0}'),
    "url": _texts(
        "https://u:p@example.com:8080/a/b.html?k=1&q=a%20b#top|http://Example.com|http://example.com/a/../é?k=|"
        "/a?k=1|a+b%2Fc|%zz|not a url|"
    ),
    "bytes": (pa.binary(), [b"a", b"", b"ab", "é".encode(), b"\x00", b"\xff\x01"]),
    "day": (pa.date32(), [time.date() for time in _TIMES]),
    "stamp": (pa.timestamp("us", "UTC"), _TIMES),
    "clock": (pa.timestamp("us"), _TIMES),
    "far_day": (pa.date32(), [time.date() for time in _FAR_TIMES]),
    "far_stamp": (pa.timestamp("us", "UTC"), _FAR_TIMES),
    "far_clock": (pa.timestamp("us"), _FAR_TIMES),
    "ints": (pa.list_(pa.int32()), [[7, 1, 2], [], [None], [3, None, 3, 1], [0], [-1, 7, 7], [1, 2]]),
    "doubles": (pa.list_(pa.float64()), [[7.0, 0.5], [], [NAN, 1.0, NAN], [None, -INF, 1e10], [0.0, -0.0], [2.5]]),
    "strings": (pa.list_(pa.string()), [["b", "a", "B"], [], [None, "a"], ["", "é", "z", ""], ["7"]]),
    "pairs": (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", 2)], [], [("b", None), ("", 0)]]),
    "point": (
        pa.struct([("x", pa.int32()), ("y", pa.string())]),
        [{"x": 1, "y": "a"}, {"x": None, "y": "é\n"}, {"x": 1, "y": None}, {"x": 2, "y": ""}],
    ),
}


def table():
    """Each column comes twice, as `day` and `day_2`, so that a call with two arguments gets many pairs of values.

    The first rows have each column's first values, which are equal across types. The others are shuffled.
    """
    columns = {"id": range(ROWS), "grp": [row // GROUP_SIZE for row in range(ROWS)]}
    for name, (kind, values) in COLUMNS.items():
        for copy in (name, f"{name}_2"):
            cycled = ([*values, None] * ROWS)[:ROWS]
            shuffled = random.Random(copy).sample(cycled[6:], ROWS - 6)
            columns[copy] = pa.array(cycled[:6] + shuffled, kind)
    return pa.table(columns)
