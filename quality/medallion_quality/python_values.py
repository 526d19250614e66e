"""Arrow's values as Python's, to be shown or compared.

Python holds only the years 1 to 9999, and the usual "no end" of 9999-12-31 23:59:59 is past that in UTC if it is a
local time in America. Such a date or time becomes ISO 8601 text.
"""

import datetime as dt
from typing import Any

import pyarrow as pa

# The Gregorian calendar repeats itself after 400 years.
_CYCLE = dt.timedelta(days=146_097)


def python_rows(table: Any) -> list[dict[str, Any]]:
    """The rows of an Arrow table or batch."""
    columns = [python_values(column) for column in table.columns]
    return [dict(zip(table.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def python_values(column: Any) -> list[Any]:
    try:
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
        return _far_time(scalar)


def _far_time(scalar: Any) -> str:
    """A date or timestamp of any year, with an instant in UTC."""
    is_date = pa.types.is_date32(scalar.type)
    if is_date:
        since_1970 = dt.timedelta(days=scalar.value)
    else:
        since_1970 = dt.timedelta(microseconds=scalar.cast(pa.timestamp("us", scalar.type.tz)).value)
    cycles, rest = divmod(since_1970, _CYCLE)
    twin = dt.datetime(1970, 1, 1, tzinfo=None if is_date or not scalar.type.tz else dt.UTC) + rest
    year = twin.year + 400 * cycles
    spelled_year = f"{year:04d}" if 0 <= year <= 9999 else f"{year:+05d}"
    return spelled_year + (twin.date() if is_date else twin).isoformat()[4:]
