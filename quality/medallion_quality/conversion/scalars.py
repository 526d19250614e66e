"""Spark SQL that reads text as any type but text, an array, a map or a struct."""

from pyspark.sql import types as T

from medallion_quality.conversion.counted_times import epoch, serial_date
from medallion_quality.conversion.numbers import number
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import first_of, matches
from medallion_quality.conversion.times import time
from medallion_quality.spelling import literal

TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
SCALARS = (T.NumericType, *TIMES, T.BooleanType, T.BinaryType)


def scalar(text: str, trimmed_text: str, kind: T.DataType, options: Options) -> str:
    """SQL: the value that the text spells, or NULL. Numbers and times trim it themselves, and only if they must."""
    if isinstance(kind, T.NumericType):
        return number(text, kind, options)
    if isinstance(kind, TIMES):
        ways = [time(text, kind, options)]
        if options.epoch:
            ways.append(epoch(text, kind, options.epoch, options))
        if options.serial_dates:
            ways.append(serial_date(text, kind, options.serial_dates, options))
        return first_of(ways)
    if isinstance(kind, T.BooleanType):
        cases = " ".join(f"WHEN {literal(word)} THEN {literal(value)}" for word, value in options.truth.items())
        return f"CASE lower({trimmed_text}) {cases} END"
    is_base64 = f"length({trimmed_text}) % 4 = 0 AND {matches(trimmed_text, '[A-Za-z0-9+/]+={0,2}')}"
    return f"CASE WHEN {is_base64} THEN unbase64({trimmed_text}) END"
