import datetime as dt
from decimal import Decimal

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from converting import BAD, convert
from harness import failed, result, silver


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC)


DAY = dt.date(2026, 1, 15)
CASES = {
    "text": (T.StringType(), {}, {" a b\u00a0": "a b", "\t": None, "ø": "ø", None: None, "007": "007"}),
    "int": (
        T.IntegerType(),
        {},
        {" 12 ": 12, "12.0": 12, "1.2e1": 12, "+12": 12, "1200e-2": 12, "−3": -3, " ": None, "-0": 0}
        | dict.fromkeys(
            ["12.5", "2147483648", "1e400", "12.0000000000000000000000001", "1,000", "0x1F", "१२", "."], BAD
        ),
    ),
    "long": (
        T.LongType(),
        {},
        {"9223372036854775807": 2**63 - 1, "-9223372036854775808.0": -(2**63), "9223372036854775808": BAD},
    ),
    "double": (
        T.DoubleType(),
        {},
        {"1.5": 1.5, "": None, ".5": 0.5, "1e-3": 0.001}
        | dict.fromkeys(["unknown", "NaN", "Infinity", "1d", "1e999", "0x1p3"], BAD),
    ),
    "decimal": (
        T.DecimalType(5, 2),
        {},
        {"1e2": Decimal("100"), "1.500": Decimal("1.5"), "-.05": Decimal("-0.05"), "1.005": BAD, "1000": BAD},
    ),
    "european": (
        T.DoubleType(),
        {"decimal": ",", "thousands": "."},
        {"1.234,5": 1234.5, "1234,5": 1234.5, "1.234": 1234.0, "1.5": BAD, "12.34,5": BAD, "0.123": BAD},
    ),
    "spaced": (T.IntegerType(), {"thousands": " "}, {"1 234": 1234, "1\u00a0234\u202f567": 1234567, "12 34": BAD}),
    "null words": (T.IntegerType(), {"null_values": ["NA", "-999"]}, {" NA": None, "-999": None, "1": 1, "na": BAD}),
    "date": (
        T.DateType(),
        {},
        {"2026-01-15": DAY, " 2026-01-15 ": DAY, "2026-01-15T00:00:00": DAY}
        | dict.fromkeys(
            ["2026-02-30", "2026", "45123", "2026-01-15 junk", "03/04/2026", "2026-1-15", "2026-01-15T10:00:00"], BAD
        ),
    ),
    "formats": (
        T.DateType(),
        {"formats": ["yyyy-MM-dd", "dd.MM.yyyy", "d MMM yyyy"]},
        {
            "15.01.2026": DAY,
            "2026-01-15": DAY,
            "15 Jan 2026": DAY,
            "2026-4-1": BAD,
            "30.02.2026": BAD,
            "15.01.2026 x": BAD,
        },
    ),
    "timestamp": (
        T.TimestampType(),
        {},
        {
            "2026-01-15T10:00:00": utc(2026, 1, 15, 10),
            "2026-01-15 10:00": utc(2026, 1, 15, 10),
            "2026-01-15": utc(2026, 1, 15),
            "2026-01-15T10:00Z": utc(2026, 1, 15, 10),
            "2026-01-15T10:00:00,5+0200": utc(2026, 1, 15, 8, 0, 0, 500000),
        }
        | dict.fromkeys(["10:00:00", "2026-01-15T25:00:00", "2026-01-15T10", "2026-01-15T10:00:00 junk", "now"], BAD),
    ),
    "iso and more": (
        T.TimestampType(),
        {"formats": ["iso", "M/d/yy H:mm"]},
        {"1/15/26 9:05": utc(2026, 1, 15, 9, 5), "2026-01-15T10:00:00": utc(2026, 1, 15, 10), "1/15/2026 9:05": BAD},
    ),
    "boolean": (T.BooleanType(), {}, {"TRUE": True, "no": False, "1": True, "on": BAD, "2": BAD}),
    "own words": (
        T.BooleanType(),
        {"true_values": "Ja", "false_values": "nei"},
        {"JA": True, "Nei": False, "yes": BAD},
    ),
    "list": (T.ArrayType(T.IntegerType()), {}, {"[1, null]": [1, None], '[1, "x"]': BAD, "1": BAD, '[1], "x": 2': BAD}),
}


@pytest.mark.parametrize(("kind", "options", "expected"), CASES.values(), ids=CASES)
def test_text_converts_or_is_refused(spark, kind, options, expected):
    assert dict(zip(expected, convert(spark, list(expected), kind, **options), strict=True)) == expected


def test_other_types_convert_without_guessing(spark):
    assert convert(spark, [12.0, 12.5, 3e10, None], T.IntegerType(), "double") == [12, BAD, BAD, None]
    assert convert(spark, [45123], T.DateType(), "long") == [BAD]
    assert convert(spark, [1.256], T.DecimalType(3, 2), "double") == [Decimal("1.26")]


@pytest.mark.parametrize(
    "pattern", ["%d.%m.%Y", "DD.MM.YYYY", "dd.mm.yyyy", "yyyy-MM-dd hh:mm", "yyyy-MM-ddTHH", "yyyy-MM-dd'T"]
)
def test_a_format_that_would_misread_is_refused(pattern):
    with pytest.raises(ma.DefinitionError, match="The format"):
        ma.column(formats=[pattern])


def test_sources_and_hints(yard):
    class Row(pa.DataFrameModel):
        place: T.StringType = pa.Field(metadata=ma.column(source=["Country/Region", "country", "absent"]))
        key: T.StringType = pa.Field(metadata=ma.column(source="_id"))
        day: T.DateType
        either: T.DateType
        price: T.DoubleType
        n: T.IntegerType = pa.Field(nullable=True)

    header = "id,_id,Country/Region,country,day,either,price,n\n"
    yard.land(
        "raw/a.csv", header + '1,k,,Norway,2026-01-15,2026-01-15,1,1\n2,l,A,B,17.04.2026,03/04/2026,"1.234,5",N/A\n'
    )
    outcome = yard.update(silver(yard.bronze(), schema=Row))["silver.clean"]
    assert yard.rows("silver.clean", "place key") == [("Norway", "k")]
    assert failed(outcome) == {"day_type": 1, "either_type": 1, "price_type": 1, "n_type": 1}
    assert "1 value such as '17.04.2026' would convert with formats=['dd.MM.yyyy']" in result(outcome, "day_type").hint
    assert (
        "day first, formats=['dd/MM/yyyy'], and month first, formats=['MM/dd/yyyy']"
        in result(outcome, "either_type").hint
    )
    assert "decimal=',', thousands='.'" in result(outcome, "price_type").hint
    assert "null_values=['N/A']" in result(outcome, "n_type").hint


def test_the_pipelines_time_zone_reads_local_times(yard):
    yard.land("raw/a.csv", "t\n2026-07-01T12:00:00")
    yard.update(silver(yard.bronze(), schema="t TIMESTAMP"), timezone="Europe/Oslo")
    yard.update(silver(yard.bronze(), schema="t TIMESTAMP", name="plain"))
    assert yard.rows("silver.clean", "t") == [utc(2026, 7, 1, 10)]
    assert yard.rows("silver.plain", "t") == [utc(2026, 7, 1, 12)]


def test_an_instant_loses_its_zone_as_the_pipelines_local_time(yard):
    yard.land("raw/a.csv", "t\n2026-01-15T23:30:00Z")
    instants = silver(yard.bronze(), schema="t TIMESTAMP", name="instants")
    yard.update(silver(instants, schema="t TIMESTAMP_NTZ"), timezone="Europe/Oslo")
    assert yard.rows("silver.clean", "t") == [dt.datetime(2026, 1, 16, 0, 30)]
