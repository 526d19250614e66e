"""The values that a document compares a column with, such as a minimum: as YAML has them, and as SQL needs them."""

import contextlib
import datetime as dt
import math
import struct
from decimal import Decimal
from zoneinfo import ZoneInfo

from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import type_name

# A DOUBLE tells apart all decimals with up to this many digits.
_DIGITS_OF_DOUBLE = 15


def read_value(given: object, kind: T.DataType | None, zone: str | None) -> object:
    """A document's value as a value of the column's type. `zone` is that of a timestamp that states none."""
    with contextlib.suppress(ValueError, ArithmeticError):
        if kind is None and isinstance(given, str | int | float):
            return given
        if isinstance(kind, T.StringType) and isinstance(given, str):
            return given
        if isinstance(kind, T.BooleanType) and isinstance(given, bool):
            return given
        if isinstance(kind, T.NumericType) and type(given) in (int, float, str):
            return _number(Decimal(str(given)), kind)
        if isinstance(kind, T.DateType) and isinstance(given, str):
            return dt.date.fromisoformat(given)
        if isinstance(kind, T.TimestampType | T.TimestampNTZType) and isinstance(given, str):
            moment = dt.datetime.fromisoformat(given)
            if isinstance(kind, T.TimestampType):
                return moment.replace(tzinfo=ZoneInfo(zone)) if zone and not moment.tzinfo else moment
            if not moment.tzinfo:
                return moment
    hint = " Put it in quotes." if isinstance(kind, T.StringType) else ""
    raise DefinitionError(f"{given!r} is no value of {type_name(kind) if kind else 'this column'}.{hint}")


def written_value(value: object, kind: T.DataType | None, zone: str | None) -> object | None:
    """The value as a document has it, or None if `read_value` would not give back a value that compares the same."""
    written = meant = value
    if isinstance(value, dt.date):
        written = value.isoformat()
    elif isinstance(value, Decimal):
        written = float(value)
    elif isinstance(value, float) and isinstance(kind, T.DecimalType | T.IntegralType):
        # Spark compares the column with such a value as DOUBLE, which is exact only for short numbers.
        is_short = kind.precision <= _DIGITS_OF_DOUBLE if isinstance(kind, T.DecimalType) else abs(value) < 1e15
        meant = Decimal(repr(value)) if is_short else None
    if type(written) not in (str, int, float, bool):
        return None
    try:
        return written if read_value(written, kind, zone) == meant else None
    except DefinitionError:
        return None


def _number(number: Decimal, kind: T.NumericType) -> object:
    if not number.is_finite() or math.isinf(float(number)):
        raise ValueError(number)
    if isinstance(kind, T.FloatType):  # Rounded as the column's values are, so that 0.1 passes a maximum of 0.1.
        return struct.unpack("f", struct.pack("f", float(number)))[0]
    is_short_integer = number == int(number) and abs(number) < 10**_DIGITS_OF_DOUBLE
    if isinstance(kind, T.DoubleType) and not is_short_integer:
        return float(number)
    if len(f"{abs(number):f}".replace(".", "")) > 38:
        raise ValueError(number)
    return int(number) if number == int(number) else number
