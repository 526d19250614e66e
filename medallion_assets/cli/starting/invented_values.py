"""Values for the test that `medallion init` writes. They are made up, so that no real data ends up in source code."""

from pyspark.sql import types as T

from medallion_quality.conversion import time_formats
from medallion_quality.conversion.options import ISO, Options

BAD_VALUE = "not valid!"
# The letters of a date format, filled in for 14 November 2001 at 10:20:30.
_TIME_FIELDS = {"y": "2001", "M": "11", "d": "14", "H": "10", "h": "10", "m": "20", "s": "30", "a": "AM"}
_MONTH_NAMES = {"MMM": "Nov", "MMMM": "November"}


def good_value(kind: T.DataType, options: Options) -> str:
    """A text that converts to `kind` with these settings."""
    if isinstance(kind, T.DateType | T.TimestampType) and options.formats and options.formats[0] != ISO:
        return "".join(map(_filled_in, time_formats.tokens(options.formats[0])))
    if isinstance(kind, T.DateType):
        return "2001-11-14"
    if isinstance(kind, T.TimestampType):
        return "2001-11-14T10:20:30"
    if isinstance(kind, T.DecimalType) and kind.precision == kind.scale:
        return "0"
    if isinstance(kind, T.NumericType):
        return "1"
    if isinstance(kind, T.BooleanType):
        return "true"
    if isinstance(kind, T.BinaryType):
        return "AAAA"
    if isinstance(kind, T.ArrayType):
        return "[]"
    if isinstance(kind, T.StructType | T.MapType):
        return "{}"
    return "example"


def _filled_in(token: str) -> str:
    if not time_formats.is_field(token):
        return time_formats.literal_text(token)
    if token.startswith("S"):
        return "0" * len(token)
    return _MONTH_NAMES.get(token) or _TIME_FIELDS[token[0]]
