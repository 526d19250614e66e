"""Local times that the clocks skip or repeat, and summer time in the far future."""

import contextlib
import datetime as dt
from zoneinfo import ZoneInfo

import pytest
from pyspark.sql import types as T

from converting import BAD, convert
from harness import DEEP

pytestmark = [pytest.mark.on_spark, pytest.mark.deep]

NEW_YORK = "America/New_York"
SKIPPED, REPEATED = "2026-03-08 02:30:00", "2026-11-01 01:30:00"
FIRST, SECOND = dt.datetime(2026, 11, 1, 5, 30, tzinfo=dt.UTC), dt.datetime(2026, 11, 1, 6, 30, tzinfo=dt.UTC)
TIMESTAMP = T.TimestampType()


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC)


@contextlib.contextmanager
def session_in(spark, zone):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", zone)
    try:
        yield spark
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)


@pytest.fixture
def in_new_york(spark):
    with session_in(spark, NEW_YORK):
        yield spark


def around_changes(zone, years):
    """Local times, a quarter of an hour apart, on the days around each change of the clocks; and each year's middle."""
    times = [dt.datetime(year, 7, 1, 12) for year in years]
    for day in (dt.datetime(year, 1, 1) + dt.timedelta(days=n) for year in years for n in range(364)):
        if zone.utcoffset(day) != zone.utcoffset(day + dt.timedelta(days=1)):
            times += [day + dt.timedelta(minutes=15 * n) for n in range(-8, 104)]
    return times


def by_python(time, zone, fold):
    instant = time.replace(tzinfo=zone, fold=fold).astimezone(dt.UTC)
    return instant if instant.astimezone(zone).replace(tzinfo=None) == time else BAD


@pytest.mark.parametrize(
    ("name", "ambiguous"),
    [(NEW_YORK, None), ("Europe/London", "second"), ("Australia/Lord_Howe", "second"), ("Pacific/Apia", None)]
    + ([(name, "first") for name in ("America/Santiago", "Europe/Dublin", "Africa/Cairo")] if DEEP else []),
)
def test_local_times_are_the_instants_that_python_gives(spark, name, ambiguous):
    zone = ZoneInfo(name)
    times = around_changes(zone, [2011, 2024, 2099, *range(2100, 2107), 2400, 9999])
    with session_in(spark, name):
        converted = convert(spark, [*map(str, times)], TIMESTAMP, ambiguous=ambiguous)
    expected = [by_python(time, zone, fold=int(ambiguous == "second")) for time in times]
    assert [each for each in zip(times, converted, expected, strict=True) if each[1] != each[2]] == []


@pytest.mark.parametrize(
    ("values", "given", "options"),
    [
        (["03/08/2026 02:30", "11/01/2026 01:30", "07/01/2100 12:00"], "string", {"formats": "MM/dd/yyyy HH:mm[XXX]"}),
        (["46089.104166666664", "46327.0625", "73232.5"], "string", {"serial_dates": 1900}),
        ([*map(dt.datetime.fromisoformat, [SKIPPED, REPEATED, "2100-07-01 12:00"])], "timestamp_ntz", {}),
    ],
    ids=["format", "serial date", "TIMESTAMP_NTZ"],
)
def test_every_spelling_of_a_local_time_is_checked(in_new_york, values, given, options):
    converted = convert(in_new_york, values, TIMESTAMP, given, ambiguous="second", **options)
    assert converted == [BAD, SECOND, utc(2100, 7, 1, 16)]


@pytest.mark.parametrize(("suffix", "options"), [("", {"timezone": NEW_YORK}), (f" {NEW_YORK}", {"zone_names": True})])
def test_the_zone_of_a_column_or_of_a_value_is_checked(spark, suffix, options):
    values = [text + suffix for text in (SKIPPED, REPEATED, "2100-07-01 12:00:00", "soon")]
    values.append(f"{REPEATED} Europe/Nowhere")
    with session_in(spark, "UTC"):
        converted = convert(spark, values, TIMESTAMP, ambiguous="second", **options)
    assert converted == [BAD, SECOND, utc(2100, 7, 1, 16), BAD, BAD]


def test_an_instant_is_never_unclear(in_new_york):
    values = [f"{SKIPPED}Z", f"{REPEATED}-04:00", f"{REPEATED}-05:00", "1793511000", "2100-07-01T12:00Z"]
    converted = convert(in_new_york, values, TIMESTAMP, ambiguous="refuse", epoch="seconds")
    assert converted == [utc(2026, 3, 8, 2, 30), FIRST, SECOND, FIRST, utc(2100, 7, 1, 12)]
    assert convert(in_new_york, [SECOND], TIMESTAMP, "timestamp", null_values="-") == [SECOND]


def test_a_date_is_the_start_of_its_day_where_midnight_is_skipped(spark):
    converted = convert(spark, ["2024-09-08", "2024-09-08 00:00"], TIMESTAMP, timezone="America/Santiago")
    assert converted == [utc(2024, 9, 8, 4), BAD]
