"""Two ways in which Sail puts a TIMESTAMP on the wrong local clock, and the SQL that prevents each.

Sail reads a timestamp in the zone that its Arrow type is labelled with. That is UTC for one made from a number, and a
cast to TIMESTAMP labels it with the session's zone. Sail's rules for summer time also end with the year 2099.
"""

import datetime as dt
import functools
import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from medallion_quality.sail.calls import Differs, unless
from medallion_quality.spelling import literal

_LATE_SUMMER = "a time from March to November after 2099, in a zone with summer time"
_START_OF_2100 = int(dt.datetime(2100, 1, 1, tzinfo=dt.UTC).timestamp())
_DAY, _MEAN_YEAR = 86_400, 31_556_952
# Sail keeps the offset that a zone has at the end of 2099. In both hemispheres, that is right from December to
# February, so end dates such as 9999-12-31 are not refused. These are seconds since the start of a year.
_MARCH, _DECEMBER = 59 * _DAY, 334 * _DAY
# A text that starts with a month from March to November after 2099, such as "2100-07".
_WRITTEN_LATE = r"^\s*\+?(2[1-9]|[3-9][0-9]|[0-9]{3,})[0-9]{2}-(0?[3-9]|1[01])\b"
# Two letters in a row, as in "UTC" or "Europe/Oslo", but not in the "T" or "Z" of an ISO time.
_ZONE_NAME = ".*[A-Za-z]{2}"


@functools.cache
def has_summer_time(zone: str) -> bool:
    """Whether the zone still changes its clocks in 2100. One that is not known counts as doing so."""
    if is_fixed(zone):
        return False
    try:
        return len({dt.datetime(2100, month, 1, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7)}) > 1
    except (ZoneInfoNotFoundError, ValueError):
        return True


def is_fixed(zone: str) -> bool:
    """Whether the zone is UTC or an offset from it, and so has never changed its clocks."""
    return re.fullmatch(r"(Etc/)?(UTC|GMT|Z)?([+-][0-9:]+)?", zone) is not None


def labelled(timestamp: str) -> str:
    """SQL: the same instant, labelled with the session's zone."""
    return f"CAST({timestamp} AS TIMESTAMP)"


def checked(timestamp: str, zone: str) -> str:
    """SQL: the timestamp, but one for which Sail may lack the zone's offset fails the query."""
    if not has_summer_time(zone):
        return timestamp
    in_its_year = f"(greatest(unix_seconds({timestamp}), {_START_OF_2100}) - {_START_OF_2100}) % {_MEAN_YEAR}"
    return unless(f"{in_its_year} >= {_MARCH} AND {in_its_year} <= {_DECEMBER}", _LATE_SUMMER, timestamp)


def local(timestamp: str, zone: str) -> str:
    """SQL: the timestamp, for a function that reads its date or its time of day."""
    return checked(labelled(timestamp), zone)


def parsed(text: str, timestamp: str, zone: str) -> str:
    """SQL: the `timestamp` that Sail made of `text`, which may name a zone of its own."""
    if has_summer_time(zone):
        return checked(timestamp, zone)
    return unless(f"rlike({text}, {literal(_WRITTEN_LATE + _ZONE_NAME)})", _LATE_SUMMER, timestamp)


def require_known_offset(written: str, zone: str) -> None:
    """For the text of a literal such as TIMESTAMP '2100-07-01 12:00:00'."""
    has_offset = re.search(r":[0-9.]+ ?(Z|UTC|[+-][0-9:]+)$", written.strip())
    needs_rules = has_summer_time(zone) or re.match(_ZONE_NAME, written)
    if re.match(_WRITTEN_LATE, written) and needs_rules and not has_offset:
        raise Differs(_LATE_SUMMER, "Write its offset")
