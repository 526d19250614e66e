import datetime as dt
from decimal import Decimal

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from converting import BAD, convert
from harness import failed, result, silver
from medallion_quality.contracts.contract import Column
from medallion_quality.conversion.options import Options
from medallion_quality.profiling.hints import hint

pytestmark = pytest.mark.on_spark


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
MONEY = T.DecimalType(9, 2)
NEW_YEAR = dt.date(2026, 1, 1)
CASES |= {
    "no marks without a setting": (MONEY, {}, dict.fromkeys(["500.00-", "(12.50)", "$3.00", "12%", '="1"'], BAD)),
    "no counts without a setting": (
        T.TimestampType(),
        {},
        dict.fromkeys(["1767225600", "46023", "2026-01-01 10:00:00 UTC"], BAD),
    ),
    "trailing minus": (
        MONEY,
        {"trailing_minus": True},
        {"500.00-": -500, " 5 − ": -5, "-5": -5, "5": 5} | dict.fromkeys(["-5-", "5--", "-", "(5)", "1.005-"], BAD),
    ),
    "parentheses": (
        T.DoubleType(),
        {"parentheses": True},
        {"(12.50)": -12.5, "12.5": 12.5} | dict.fromkeys(["(-1)", "-(1)", "(1", "1)", "()", "1-"], BAD),
    ),
    "currency": (
        MONEY,
        {"currency": ["$", "EUR", "Rs."]},
        {"$3.00": 3, "-$3": -3, "$-3": -3, "3 EUR": 3, "Rs.50": 50, "$.50": 0.5, "3": 3}
        | dict.fromkeys(["€3", "$3 EUR", "$", "-$-3", "3$3", "Rsx50", "$1e2"], BAD),
    ),
    "a currency stays text": (T.IntegerType(), {"currency": "'\\E.*${x}"}, {"'\\E.*${x}1": 1, "'Ex1": BAD}),
    "marks together": (
        MONEY,
        {"currency": "kr", "decimal": ",", "thousands": " ", "parentheses": True, "trailing_minus": True},
        {"3,00 kr": 3, "(kr 1 234,50)": -1234.5, "kr (5)": -5, "1 000- kr": -1000, "5 kr-": -5, "(5-)": BAD},
    ),
    "percent points": (T.IntegerType(), {"percent": "points"}, {"12%": 12, "-12 %": -12, "12": 12, "1.5%": BAD}),
    "percent fraction": (
        T.DecimalType(5, 3),
        {"percent": "fraction"},
        {"12%": Decimal("0.12"), "-1.1%": Decimal("-0.011"), "0": 0, "12": BAD, "1.25%": BAD},
    ),
    "percent as a double": (T.DoubleType(), {"percent": "fraction"}, {"1.1%": 0.011, "0.5": BAD}),
    "excel text": (
        T.StringType(),
        {"excel_text": True},
        {'="00123"': "00123", '="a""b"': 'a"b', '=""': None, "007": "007", '="a"&"b"': '="a"&"b"'},
    ),
    "excel number": (
        T.IntegerType(),
        {"excel_text": True, "null_values": "NA", "currency": "$"},
        {' ="$12" ': 12, '="NA"': None, "=12": BAD},
    ),
    "epoch seconds": (
        T.TimestampType(),
        {"epoch": "seconds"},
        {
            "1767225600": utc(2026, 1, 1),
            "-0.5": utc(1969, 12, 31, 23, 59, 59, 500000),
            "2026-01-01": utc(2026, 1, 1),
            "1767225600000": BAD,
            "9" * 18: BAD,
        },
    ),
    "epoch micros": (T.TimestampType(), {"epoch": "micros"}, {"1767225600000001": utc(2026, 1, 1, 0, 0, 0, 1)}),
    "epoch date": (T.DateType(), {"epoch": "millis"}, {"1767225600000": NEW_YEAR, "1767225600001": BAD}),
    "serial date": (
        T.DateType(),
        {"serial_dates": 1900},
        {"46023": NEW_YEAR, "46023.0": NEW_YEAR} | dict.fromkeys(["46023.5", "60", "-1", "20260101", "1e300"], BAD),
    ),
    "serial date from 1904": (T.DateType(), {"serial_dates": 1904}, {"44561": NEW_YEAR}),
    "serial time": (
        T.TimestampType(),
        {"serial_dates": 1900, "decimal": ",", "timezone": "Europe/Oslo"},
        {"46023,416666666664": utc(2026, 1, 1, 9), "46023,000001": utc(2025, 12, 31, 23, 0, 0, 86000), "x": BAD},
    ),
    "zone names": (
        T.TimestampType(),
        {"zone_names": True, "formats": ["iso", "dd.MM.yyyy HH:mm"]},
        {"2026-01-01 10:00 Europe/Oslo": utc(2026, 1, 1, 9), "01.07.2026 10:00 America/New_York": utc(2026, 7, 1, 14)}
        | dict.fromkeys(["2026-01-01 10:00 CST", "2026-01-01 10:00Z UTC", "2026-01-01 10:00 Europe/Nowhere"], BAD),
    ),
    "time zone": (
        T.TimestampType(),
        {"timezone": "Asia/Tokyo", "formats": ["iso", "dd.MM.yyyy HH:mm[XXX]"]},
        dict.fromkeys(["2026-01-01T09:00:00", "2026-01-01 00:00Z", "01.01.2026 09:00"], utc(2026, 1, 1))
        | {"01.01.2026 01:00+01:00": utc(2026, 1, 1), "2026-01-02": utc(2026, 1, 1, 15), "2026-02-30": BAD},
    ),
    "century": (
        T.DateType(),
        {"century_start": 1950, "formats": ["d/M/yy", "yyMMdd"]},
        {"25/03/85": dt.date(1985, 3, 25), "1/1/49": dt.date(2049, 1, 1), "500101": dt.date(1950, 1, 1), "1/1/5": BAD},
    ),
    "no leap day in 1900": (T.DateType(), {"century_start": 1900, "formats": "d/M/yy"}, {"29/2/00": BAD}),
    "nested decimal": (
        T.StructType().add("d", T.DecimalType(22, 2)),
        {},
        {
            '{"d":1.230}': {"d": Decimal("1.23")},
            '{"d":12345678901234567890.01}': {"d": Decimal("12345678901234567890.01")},
        }
        | {"{}": {"d": None}}
        | dict.fromkeys(['{"d":1.239}', '{"d":1,"e":2}', '{"d":01}', '{"d":[1]}'], BAD),
    ),
    "nested time": (
        T.StructType().add("t", T.TimestampType()).add("days", T.ArrayType(T.DateType())),
        {},
        {'{"t":"2026-01-01T10:00:00Z","days":["2026-01-15"]}': {"t": utc(2026, 1, 1, 10), "days": [DAY]}}
        | dict.fromkeys(['{"t":1767225600}', '{"days":["2026"]}'], BAD),
    ),
    "nested text": (
        T.ArrayType(T.StringType()),
        {},
        {'[1.10, " a 1\\"", "", true]': ["1.10", ' a 1"', "", "true"], '[{"a":1.0}]': ['{"a":1.0}']},
    ),
    "nested numbers": (
        T.StructType().add("x", T.DoubleType()).add("n", T.ByteType()).add("s", T.StringType()),
        {},
        {'{"x": 1.5, "n": 1}': {"x": 1.5, "n": 1, "s": None}, '{"x": "2", "s": 1.10}': {"x": 2, "n": None, "s": "1.10"}}
        | dict.fromkeys(['{"x": "NaN"}', '{"x": 1e999}', '{"n": 128}', '{"n": "x", "s": 1}'], BAD),
    ),
    "map": (
        T.MapType(T.IntegerType(), T.DoubleType()),
        {},
        {'{"1": 1e2}': [(1, 100.0)], "{}": []}
        | dict.fromkeys(['{"x": 1}', '{"1": 1, "01": 2}', '{"1": "NaN"}', '{"1": 1e999}', "{1: 2}"], BAD),
    ),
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


@pytest.fixture
def in_oslo(spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Europe/Oslo")
    yield spark
    spark.conf.set("spark.sql.session.timeZone", before)


@pytest.mark.parametrize(
    ("text", "options", "hour_in_utc"),
    [
        ("2026-03-29 02:00:00 UTC", {"zone_names": True}, 2),
        ("2026-03-29 02:00:00 UTC", {"formats": "yyyy-MM-dd HH:mm:ss 'UTC'"}, 2),
        ("2026-03-29 02:00:00 GMT", {"formats": "yyyy-MM-dd HH:mm:ss' GMT'", "timezone": "Asia/Tokyo"}, 2),
        ("2026-03-29T10:00Z", {"formats": "yyyy-MM-dd'T'HH:mm['Z']"}, 10),
        ("2026-03-29T10:00", {"formats": "yyyy-MM-dd'T'HH:mm['Z']"}, 8),
        ("2026-03-29 10:00 GMT+3", {"formats": "yyyy-MM-dd HH:mm 'GMT+3'"}, 7),
        ("2026-03-29 10:00 GMT+03:00", {"formats": "yyyy-MM-dd HH:mm 'GMT'XXX"}, 7),
        ("2026-03-29 10:00+00:00", {"formats": "yyyy-MM-dd HH:mm'+00:00'"}, 10),
        ("2026-03-29 02:00:00", {"timezone": "America/New_York"}, 6),
        ("1774778400", {"epoch": "seconds"}, 10),
        ("46110.5", {"serial_dates": 1900}, 10),
    ],
)
def test_a_time_is_in_the_nearest_zone_that_is_stated(in_oslo, text, options, hour_in_utc):
    assert convert(in_oslo, [text], T.TimestampType(), **options) == [utc(2026, 3, 29, hour_in_utc)]


@pytest.mark.parametrize(
    ("text", "options"),
    [("29.03.2026 02:15", {"formats": "dd.MM.yyyy HH:mm"}), ("46110.09375", {"serial_dates": 1900})],
)
def test_a_time_without_a_zone_keeps_its_clock(in_oslo, text, options):
    values = [text, "30.02.2026 02:15"]
    assert convert(in_oslo, values, T.TimestampNTZType(), **options) == [dt.datetime(2026, 3, 29, 2, 15), BAD]


@pytest.mark.parametrize(
    ("value", "given", "options"),
    [
        (1767225600, "long", {"epoch": "seconds"}),
        (1767225600.0, "double", {"epoch": "seconds"}),
        (dt.datetime(2026, 1, 1, 9), "timestamp_ntz", {"timezone": "Asia/Tokyo"}),
    ],
)
def test_settings_apply_to_input_that_is_not_text(spark, value, given, options):
    assert convert(spark, [value], T.TimestampType(), given, **options) == [utc(2026, 1, 1)]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (T.StringType(), {"currency": "$"}),
        (T.DateType(), {"trailing_minus": True}),
        (T.BooleanType(), {"parentheses": True}),
        (T.IntegerType(), {"percent": "fraction"}),
        (T.LongType(), {"epoch": "seconds"}),
        (T.TimestampType(), {"epoch": "days"}),
        (T.DoubleType(), {"base64": True}),
        (T.DoubleType(), {"serial_dates": 1900}),
        (T.DateType(), {"timezone": "UTC"}),
        (T.TimestampNTZType(), {"zone_names": True}),
        (T.DateType(), {"decimal": ","}),
        (T.ArrayType(T.StringType()), {"excel_text": True}),
    ],
)
def test_a_setting_for_another_type_is_refused(kind, options):
    with pytest.raises(ma.DefinitionError, match=f"{next(iter(options))}.* cannot apply"):
        Column("v", kind, options=Options(**options))


@pytest.mark.parametrize(
    "options",
    [
        {"percent": True},
        {"currency": True},
        {"currency": ""},
        {"currency": "1$"},
        {"parentheses": "no"},
        {"epoch": "weeks"},
        {"base64": True, "decimal": ","},
        {"serial_dates": True},
        {"epoch": "seconds", "serial_dates": 1900},
        {"timezone": "Europe/Nowhere"},
        {"timezone": "EST"},
        {"century_start": 19, "formats": "d/M/yy"},
        {"century_start": 1950},
    ],
)
def test_a_setting_that_means_nothing_is_refused(options):
    with pytest.raises(ma.DefinitionError, match=next(iter(options))):
        ma.column(**options)


@pytest.mark.parametrize(
    ("text", "kind", "settings"),
    [
        ("500.00-", MONEY, {"trailing_minus": True}),
        ("(12.50)", MONEY, {"parentheses": True}),
        ("-$3", T.IntegerType(), {"currency": ["$"]}),
        ("(1 234,50 kr)", MONEY, {"decimal": ",", "thousands": " ", "parentheses": True, "currency": ["kr"]}),
        ("12%", MONEY, {"percent": "points"}),
        ("12%", T.DecimalType(2, 2), {"percent": "fraction"}),
        ('="00123"', T.IntegerType(), {"excel_text": True}),
        ('="17.04.2026"', T.DateType(), {"excel_text": True, "formats": ["dd.MM.yyyy"]}),
        ("1767225600", T.TimestampType(), {"epoch": "seconds"}),
        ("1767225600000", T.DateType(), {"epoch": "millis"}),
        ("46023", T.DateType(), {"serial_dates": 1900}),
        ("46023,5", T.TimestampType(), {"serial_dates": 1900, "decimal": ","}),
        ("2026-01-01 10:00:00 UTC", T.TimestampType(), {"zone_names": True}),
        ("25/03/85 10:00 GMT", T.TimestampType(), {"formats": ["dd/MM/yy HH:mm"], "zone_names": True}),
        ("25/03/85", T.DateType(), {"formats": ["dd/MM/yy"], "century_start": 1950}),
    ],
)
def test_the_hint_names_settings_that_convert_the_value(spark, text, kind, settings):
    advice = hint([text], 1, kind, Options(), some_converted=False)
    assert all(f"{name}={value!r}" in advice for name, value in settings.items()), advice
    assert convert(spark, [text], kind, **settings) != [BAD]


@pytest.mark.parametrize(
    ("text", "kind"), [("12 kg", MONEY), ("1-2", MONEY), ("$1.5", T.ByteType()), ("7", T.DateType())]
)
def test_the_hint_names_no_setting_that_would_not_help(text, kind):
    advice = hint([text], 1, kind, Options(), some_converted=False)
    assert advice.startswith("1 value did not convert")
