"""The moment of a delivery: the time that its rows are about, which may be long before they are loaded."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from medallion_quality.stability.profile import ColumnProfile

_YEAR = r"(?<![0-9])(?P<year>(?:19|20)\d\d)"
_TIME = r"(?:(?:[T_ /-]|/(?:hour|hr|h)=)?(?P<hour>[01]\d|2[0-3])(?:[:_-]?(?P<minute>[0-5]\d)(?:[:_-]?[0-5]\d)?)?)?"
# The ways to write a date in a path, in the order in which they are tried.
_DATES = [
    re.compile(pattern + r"(?![0-9])")
    for pattern in (
        _YEAR + r"(?:[-_./]|/month=)(?P<month>\d\d?)(?:[-_./]|/day=)(?P<day>\d\d?)" + _TIME,
        _YEAR + r"(?P<month>\d\d)(?P<day>\d\d)" + _TIME,
        r"(?<![0-9])(?P<day>\d\d)\.(?P<month>\d\d)\." + _YEAR,
        _YEAR + r"(?:[-_/]|/month=)(?P<month>\d\d)",
    )
]
_YEAR_LAST = re.compile(r"(?<![0-9])(\d\d)[-_](\d\d)[-_]" + _YEAR + r"(?![0-9])")
# A column dates a delivery only if nine in ten of its values lie within this time.
_LONGEST_PERIOD = timedelta(days=32)


def moment_of(path: str, columns: Iterable[ColumnProfile], modified: datetime) -> datetime:
    """Return the time that a delivery is about, in UTC.

    That is the date or time in its path. Without one, it is the median of the first date or timestamp column whose
    values lie close together. Without such a column, it is `modified`. A name such as 03-04-2020.csv can be read
    in two ways, so the reading that is nearer to the rows' time, or to `modified`, is taken.
    """
    fallback = _moment_in_rows(columns) or modified.astimezone(UTC)
    return min(_moments_in_path(path), key=lambda moment: abs(moment - fallback), default=fallback)


def _moments_in_path(path: str) -> list[datetime]:
    """Return the readings of the date in a path: none, one, or two if the day and the month could be swapped."""
    for pattern in _DATES:
        for match in reversed(list(pattern.finditer(path))):
            parts = {"day": 1} | {name: int(digits) for name, digits in match.groupdict().items() if digits}
            with suppress(ValueError):
                day = datetime(parts["year"], parts["month"], parts["day"], tzinfo=UTC)
                return [day.replace(hour=parts.get("hour", 0), minute=parts.get("minute", 0))]
    readings = []
    for first, second, year in _YEAR_LAST.findall(path):
        for month, day_of_month in ((first, second), (second, first)):
            with suppress(ValueError):
                readings.append(datetime(int(year), int(month), int(day_of_month), tzinfo=UTC))
    return readings


def _moment_in_rows(columns: Iterable[ColumnProfile]) -> datetime | None:
    for column in columns:
        times = column.quantiles
        if column.kind != "time" or times is None:
            continue
        is_placeholder = not 0 < times.median < datetime(2100, 1, 1, tzinfo=UTC).timestamp()
        if not is_placeholder and times.p95 - times.p05 <= _LONGEST_PERIOD.total_seconds():
            return datetime.fromtimestamp(times.median, UTC)
    return None
