"""Spark SQL that reads a number as a date or a timestamp: an epoch, or a spreadsheet's serial date."""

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
    """SQL: the instant so many units after 1970 began in UTC. For a DATE, it has to be a midnight in UTC."""
    if unit == "days":
        return _epoch_days(text, options)
    count = number(text, T.DecimalType(27, 9), options)
    micros = f"try_cast(floor({count} * {MICROS_IN[unit]}) AS BIGINT)"
    day = _MILLIS_IN_A_DAY * 1000
    first, last = (dt.date.min - UNIX_DAY_ZERO).days * day, ((dt.date.max - UNIX_DAY_ZERO).days + 1) * day - 1
    in_range = f"{micros} BETWEEN {first} AND {last}"
    if isinstance(kind, T.DateType):
        days = f"CASE WHEN {in_range} AND {micros} % {day} = 0 THEN {micros} DIV {day} END"
        return f"date_add({literal(UNIX_DAY_ZERO)}, CAST({days} AS INT))"
    return f"CAST(timestamp_micros(CASE WHEN {in_range} THEN {micros} END) AS TIMESTAMP)"


def _epoch_days(text: str, options: Options) -> str:
    """SQL: the date so many whole days after 1 January 1970."""
    days = number(text, T.IntegerType(), options)
    first, last = (dt.date.min - UNIX_DAY_ZERO).days, (dt.date.max - UNIX_DAY_ZERO).days
    return f"date_add({literal(UNIX_DAY_ZERO)}, CASE WHEN {days} BETWEEN {first} AND {last} THEN {days} END)"


def serial_date(text: str, kind: T.DataType, system: int, options: Options) -> str:
    """SQL: the local time so many days into a spreadsheet's date system. For a DATE, the days have to be whole.

    A fraction of a day is rounded to milliseconds, as spreadsheets do: 46023.416666666664 stands for 10:00.
    """
    day_zero = SERIAL_DAY_ZERO[system]
    days = number(text, T.DoubleType(), options)
    first, last = _FIRST_SERIAL[system] * _MILLIS_IN_A_DAY, ((dt.date.max - day_zero).days + 1) * _MILLIS_IN_A_DAY - 1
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
