"""Quicker ways for Sail to convert the usual spellings of whole numbers and decimals.

A shortcut gives either the value that the full conversion gives, or NULL. Where it gives NULL, the full conversion
runs, so a shortcut never changes a result. Spark's casts differ from Sail's, so Spark has its own in shortcuts.py.
"""

from pyspark.sql import types as T

from medallion_quality.conversion.numbers import with_point
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import escaped, matches
from medallion_quality.spelling import type_name

# A whole number of this many digits is still less than 0.25 off after two roundings to DOUBLE.
_EXACT_DIGITS = 15


def shortcut(text: str, kind: T.DataType, options: Options) -> str | None:
    """SQL: the right value of the text, or NULL. Returns None if Sail has no shortcut for this column."""
    if options.percent:  # It changes what a usual value means.
        return None
    if isinstance(kind, T.IntegralType):
        # Sail's cast takes only a sign and ASCII digits, with white space around them. So it needs no test.
        return f"try_cast({text} AS {type_name(kind)})"
    if isinstance(kind, T.DecimalType) and kind.scale < _EXACT_DIGITS:
        return _short_decimal(text, kind, options)
    return None


def _short_decimal(text: str, kind: T.DecimalType, options: Options) -> str:
    """SQL: a decimal with few digits, read by way of DOUBLE, which Sail parses several times as fast.

    The cast from DOUBLE multiplies by ten to the power of the scale, and rounds to a whole number. If the text has no
    more decimals than the scale, the exact product is a whole number, and rounding finds that number again.
    """
    pattern = f"-?[0-9]{{1,{_EXACT_DIGITS - kind.scale}}}"
    if kind.scale:
        pattern += f"(?:{escaped(options.decimal)}[0-9]{{1,{kind.scale}}})?"
    double = f"CASE WHEN {matches(text, pattern)} THEN try_cast({with_point(text, options)} AS DOUBLE) END"
    return f"try_cast({double} AS {type_name(kind)})"
