"""Converting Arrow values to Python values, so that they can be shown or compared.

Python's dates hold only the years 1 to 9999. Real data goes beyond that: the common end date 9999-12-31 23:59:59, as a
local time in America, is in the year 10000 in UTC. Such a date or time is returned as ISO 8601 text.
"""

import datetime as dt
from typing import Any

import pyarrow as pa

# The Gregorian calendar repeats itself after 400 years.
_CALENDAR_CYCLE = dt.timedelta(days=146_097)


def python_rows(table: Any) -> list[dict[str, Any]]:
    """The rows of an Arrow table or batch."""
    columns = [python_values(column) for column in table.columns]
    return [dict(zip(table.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def python_values(column: Any) -> list[Any]:
    """The values of an Arrow array, as a list."""
    try:
        if column.type == pa.timestamp("us", "UTC"):
            # To give a time its zone, Arrow would import pandas, which is slow.
            times = column.cast(pa.timestamp("us")).to_pylist()
            return [time and time.replace(tzinfo=dt.UTC) for time in times]
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        return [_python_value(scalar) for scalar in column]


def _python_value(scalar: Any) -> Any:
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {name: _python_value(member) for name, member in scalar.items()}
    if pa.types.is_map(kind):
        return [tuple(entry.values()) for entry in python_values(scalar.values)]
    if pa.types.is_nested(kind):
        return python_values(scalar.values)
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        return _as_iso_text(scalar)


def _as_iso_text(scalar: Any) -> str:
    """A date or timestamp of any year as ISO 8601 text. A timestamp with a zone is given in UTC.

    Python formats the same day of the 400-year calendar cycle that starts in 1970, and the year is then corrected.
    """
    is_date = pa.types.is_date32(scalar.type)
    if is_date:
        since_1970 = dt.timedelta(days=scalar.value)
    else:
        since_1970 = dt.timedelta(microseconds=scalar.cast(pa.timestamp("us", scalar.type.tz)).value)
    cycles, rest = divmod(since_1970, _CALENDAR_CYCLE)
    has_zone = not is_date and bool(scalar.type.tz)
    same_day = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if has_zone else None) + rest
    year = same_day.year + 400 * cycles
    spelled_year = f"{year:04d}" if 0 <= year <= 9999 else f"{year:+05d}"
    return spelled_year + (same_day.date() if is_date else same_day).isoformat()[4:]
