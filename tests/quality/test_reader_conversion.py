"""Text is converted as Spark's own file readers convert it, on every engine."""

import datetime as dt
from decimal import Decimal

import pytest
from pyspark.sql import Row
from pyspark.sql import types as T

from medallion_assets.analysis.resolving import resolver_for
from medallion_quality.contracts.contract import Column, Contract, unconverted
from medallion_quality.conversion.readers.reader import Reader

pytestmark = pytest.mark.on_spark

PAIR = T.StructType().add("a", T.IntegerType()).add("b", T.ArrayType(T.IntegerType()))


def converted(spark, texts, kind, reader):
    """For each text: its value, and what was lost of it."""
    frame = spark.createDataFrame(list(enumerate(texts)), "n INT, v STRING")
    contract = Contract((Column("n", None), Column("v", kind, reader=reader)), trim=False)
    rows = sorted(contract.apply(frame, resolver_for({})).select("n", "v", unconverted(1)).collect())
    return {text: (value, lost) for text, (_, value, lost) in zip(texts, rows, strict=True)}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (T.IntegerType(), {"007": 7, "+1": 1, " 1": None, "1.0": None, "3000000000": None}),
        (T.DoubleType(), {" 1.5 ": 1.5, "1d": 1.0, "-Inf": float("-inf"), "1,5": None}),
        (T.DecimalType(5, 2), {"1.235": Decimal("1.24"), "1,2.5": Decimal("12.5"), "999.995": None}),
        (T.BooleanType(), {"TRUE": True, "yes": None, "1": None}),
        (T.DateType(), {"2026-1-5 junk": dt.date(2026, 1, 5), "2026": dt.date(2026, 1, 1), "2026-02-30": None}),
    ],
    ids=["int", "double", "decimal", "boolean", "date"],
)
def test_a_value_of_a_csv_file_converts_or_is_lost(spark, kind, values):
    expected = {text: (value, text if value is None else None) for text, value in values.items()}
    assert converted(spark, list(values), kind, Reader("csv")) == expected


def test_json_keeps_the_fields_that_fit(spark):
    expected = {
        '{"a": "1", "b": [2]}': (Row(a=None, b=[2]), '{"a":"1"}'),
        '{"a": 1, "b": [2,"x"]}': (Row(a=1, b=None), '{"b":[2,"x"]}'),
        '{"a": 1, "c": 1.10}': (Row(a=1, b=None), '{"c":1.10}'),
        "5": (None, "5"),
    }
    assert converted(spark, list(expected), PAIR, Reader("json", rescues=True)) == expected
