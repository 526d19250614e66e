"""Spark SQL that reads text as a single value: a number, a date or time, a boolean, or bytes in base64."""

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
    """SQL: the value of type `kind` that the text spells, or NULL.

    Booleans and bytes read `trimmed_text`. Numbers and times read `text`, and trim only the values that need it.
    """
    if isinstance(kind, T.NumericType):
        return number(text, kind, options)
    if isinstance(kind, TIMES):
        attempts = [time(text, kind, options)]
        if options.epoch:
            attempts.append(epoch(text, kind, options.epoch, options))
        if options.serial_dates:
            attempts.append(serial_date(text, kind, options.serial_dates, options))
        return first_of(attempts)
    if isinstance(kind, T.BooleanType):
        cases = " ".join(f"WHEN {literal(word)} THEN {literal(value)}" for word, value in options.truth.items())
        return f"CASE lower({trimmed_text}) {cases} END"
    is_base64 = f"length({trimmed_text}) % 4 = 0 AND {matches(trimmed_text, '[A-Za-z0-9+/]+={0,2}')}"
    return f"CASE WHEN {is_base64} THEN unbase64({trimmed_text}) END"
