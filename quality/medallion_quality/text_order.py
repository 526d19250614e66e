"""Telling when text does not sort as the numbers or dates in it do."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_NUMBER = r"\A\s*[+-]?[0-9]+(?:\.[0-9]+)?\s*\z"
_DAY_OR_MONTH = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = (
    f"{_DAY_OR_MONTH}[./-]{_DAY_OR_MONTH}[./-](?:19|20)[0-9]{{2}}",
    f"{_DAY_OR_MONTH}/{_DAY_OR_MONTH}/[0-9]{{2}}",
    f"(?:{_DAY_OR_MONTH}[. -]*)?{_MONTH_NAME}[. ,-]+[0-9]+",
)
_DATE_WITHOUT_LEADING_YEAR = rf"(?i)\A\s*(?:{'|'.join(_DATES)})(?:[ ,T]|\z)"
_WIDTH = 40


def misleads(low: Column, high: Column) -> Column:
    """Whether `low`, which sorts before `high` as text, may stand for the later of the two."""
    numbers = _number(low) > _number(high)
    # Text of one width, such as hexadecimal, is made to be sorted as it is.
    counters = (F.length(low) != F.length(high)) & (_padded(low) > _padded(high))
    dates = low.rlike(_DATE_WITHOUT_LEADING_YEAR) & high.rlike(_DATE_WITHOUT_LEADING_YEAR)
    return (low != high) & (numbers | counters | dates)


def _number(text: Column) -> Column:
    return F.when(text.rlike(_NUMBER), F.trim(text)).try_cast("double")


def _padded(text: Column) -> Column:
    """With each run of digits at one width, unless it follows a point and may be a fraction."""
    run = r"(\A|[^.0-9])"
    wide = F.regexp_replace(text, f"{run}([0-9]+)", f"$1\x01{'0' * _WIDTH}$2")
    return F.regexp_replace(wide, f"\x010*([0-9]{{{_WIDTH}}})", "$1")
