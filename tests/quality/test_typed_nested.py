"""Arrays, maps and structs that a query has built are converted value by value, as text would be."""

from decimal import Decimal

import pytest
from pyspark.sql import types as T

from converting import BAD, convert

pytestmark = pytest.mark.on_spark

INTEGERS = T.ArrayType(T.IntegerType())
POINT = T.StructType().add("x", T.IntegerType()).add("y", T.IntegerType())


@pytest.mark.parametrize(
    ("given", "kind", "values", "expected"),
    [
        ("array<double>", INTEGERS, [[1.0, None], [12.5], [], None], [[1, None], BAD, [], None]),
        ("array<string>", INTEGERS, [["1"], ["1", "x"]], [[1], BAD]),
        ("array<string>", T.ArrayType(T.DateType()), [["2026"]], [BAD]),
        ("struct<y: int, x: int>", POINT, [(1, 2), None], [{"x": 2, "y": 1}, None]),
        ("struct<col1: double, col2: bigint>", POINT, [(1.0, None), (1.5, 2)], [{"x": 1, "y": None}, BAD]),
        ("struct<x: int, col2: bigint>", POINT, [(1, 2)], [{"x": 1, "y": 2}]),
        ("struct<north: int, east: int>", POINT, [(1, 2)], [BAD]),
        ("struct<y: double>", POINT, [(1.0,), (1.5,)], [{"x": None, "y": 1}, BAD]),
        ("struct<x: int, y: int, z: int>", POINT, [(1, 2, None), (1, 2, 3)], [{"x": 1, "y": 2}, BAD]),
        ("array<double>", T.ArrayType(T.DecimalType(5, 2)), [[1.005]], [[Decimal("1.01")]]),
        ("array<double>", T.ArrayType(T.StringType()), [[1e7]], [["1.0E7"]]),
        ("array<string>", T.ArrayType(POINT), [['{"y": 1}'], ['{"z": 1}']], [[{"x": None, "y": 1}], BAD]),
        ("array<int>", T.ArrayType(POINT), [[1]], [BAD]),
        ("array<struct<y: double, x: int>>", T.ArrayType(POINT), [[(1.0, 2)], [(1.5, 2)]], [[{"x": 2, "y": 1}], BAD]),
        ("array<array<double>>", T.ArrayType(INTEGERS), [[[1.0], None], [[1.5]]], [[[1], None], BAD]),
        (
            "map<string, double>",
            T.MapType(T.IntegerType(), T.IntegerType()),
            [{"1": 2.0}, {"1": 2.5}, {"1": 1.0, "01": 2.0}, {"x": 1.0}, {}, None],
            [[(1, 2)], BAD, BAD, BAD, [], None],
        ),
    ],
)
def test_no_value_inside_is_cut_lost_or_swapped(spark, given, kind, values, expected):
    assert convert(spark, values, kind, given) == expected
