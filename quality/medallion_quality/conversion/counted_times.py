"""Spark SQL that reads a number as a date or a timestamp.

An epoch counts days, seconds or smaller units since 1970. A serial date is a spreadsheet's count of days since its own
day zero: in the usual 1900 date system, 46023.5 is noon on 1 January 2026.
"""

import datetime as dt

from pyspark.sql import types as T

from medallion_quality.conversion.numbers import number
from medallion_quality.conversion.options import Options
from medallion_quality.spelling import literal

MICROS_IN = {"seconds": 1_000_000, "millis": 1_000, "micros": 1}
_MILLIS_IN_A_DAY = 86_400_000
UNIX_DAY_ZERO = dt.date(1970, 1, 1)
SERIAL_DAY_ZERO = {1900: dt.date(1899, 12, 30), 1904: dt.date(1904, 1, 1)}
# Excel counts a 29 February 1900 and other spreadsheets do not, so they disagree about the days before March.
_FIRST_SERIAL = {1900: 61, 1904: 0}


def epoch(text: str, kind: T.DataType, unit: str, options: Options) -> str:
    """SQL: the instant that is `text` units after the start of 1970 in UTC. For a DATE it must be a midnight in UTC."""
    if unit == "days":
        return _epoch_days(text, options)
    count = number(text, T.DecimalType(27, 9), options)
    micros = f"try_cast(floor({count} * {MICROS_IN[unit]}) AS BIGINT)"
    micros_in_a_day = _MILLIS_IN_A_DAY * 1000
    first = (dt.date.min - UNIX_DAY_ZERO).days * micros_in_a_day
    last = ((dt.date.max - UNIX_DAY_ZERO).days + 1) * micros_in_a_day - 1
    in_range = f"{micros} BETWEEN {first} AND {last}"
    if isinstance(kind, T.DateType):
        days = f"CASE WHEN {in_range} AND {micros} % {micros_in_a_day} = 0 THEN {micros} DIV {micros_in_a_day} END"
        return f"date_add({literal(UNIX_DAY_ZERO)}, CAST({days} AS INT))"
    return f"CAST(timestamp_micros(CASE WHEN {in_range} THEN {micros} END) AS TIMESTAMP)"


def _epoch_days(text: str, options: Options) -> str:
    """SQL: the date that is `text` whole days after 1 January 1970."""
    days = number(text, T.IntegerType(), options)
    first, last = (dt.date.min - UNIX_DAY_ZERO).days, (dt.date.max - UNIX_DAY_ZERO).days
    return f"date_add({literal(UNIX_DAY_ZERO)}, CASE WHEN {days} BETWEEN {first} AND {last} THEN {days} END)"


def serial_date(text: str, kind: T.DataType, system: int, options: Options) -> str:
    """SQL: the local time for a serial date in the date `system` 1900 or 1904. For a DATE it must be a whole number.

    A fraction of a day is rounded to milliseconds, as spreadsheets do: 46023.416666666664 stands for 10:00.
    """
    day_zero = SERIAL_DAY_ZERO[system]
    days = number(text, T.DoubleType(), options)
    first = _FIRST_SERIAL[system] * _MILLIS_IN_A_DAY
    last = ((dt.date.max - day_zero).days + 1) * _MILLIS_IN_A_DAY - 1
    rounded = f"try_cast(floor({days} * {_MILLIS_IN_A_DAY} + 0.5) AS BIGINT)"
    millis = f"CASE WHEN {rounded} BETWEEN {first} AND {last} THEN {rounded} END"
    date = f"date_add({literal(day_zero)}, CAST({millis} DIV {_MILLIS_IN_A_DAY} AS INT))"
    if isinstance(kind, T.DateType):
        return f"CASE WHEN {days} = floor({days}) THEN {date} END"
    seconds = f"CAST({millis} % {_MILLIS_IN_A_DAY} AS DECIMAL(8, 0)) * 0.001BD"
    local = f"(CAST({date} AS TIMESTAMP_NTZ) + make_dt_interval(0, 0, 0, {seconds}))"
    if isinstance(kind, T.TimestampNTZType):
        return local
    zone = f" {options.timezone}" if options.timezone else ""
    return f"try_cast(concat(CAST({local} AS STRING), {literal(zone)}) AS TIMESTAMP)"
