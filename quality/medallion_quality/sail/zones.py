"""Two ways in which Sail can give a TIMESTAMP the wrong local time, and the SQL that prevents each.

- Sail reads a timestamp in the zone that its Arrow type is labelled with. For a timestamp that was made from a number,
  that is UTC. A cast to TIMESTAMP labels it with the session's zone.
- Sail's rules for summer time end with the year 2099. A later time that may need them fails the query.
"""

import datetime as dt
import functools
import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from medallion_quality.sail.calls import Differs, fail_if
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
    """Whether the zone still changes its clocks in 2100. A zone that Python does not know counts as doing so."""
    if is_fixed(zone):
        return False
    try:
        return len({dt.datetime(2100, month, 1, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7)}) > 1
    except (ZoneInfoNotFoundError, ValueError):
        return True


def is_fixed(zone: str) -> bool:
    """Whether the zone is UTC or an offset from it, and so has never changed its clocks."""
    return re.fullmatch(r"(Etc/)?(UTC|GMT|Z)?([+-][0-9:]+)?", zone) is not None


def in_session_zone(timestamp: str) -> str:
    """SQL: the same instant, labelled with the session's zone."""
    return f"CAST({timestamp} AS TIMESTAMP)"


def with_known_offset(timestamp: str, zone: str) -> str:
    """SQL: the timestamp, except that the query fails if Sail may not know the zone's offset at that time."""
    if not has_summer_time(zone):
        return timestamp
    # This is 0 for every time before 2100.
    seconds_into_year = f"(greatest(unix_seconds({timestamp}), {_START_OF_2100}) - {_START_OF_2100}) % {_MEAN_YEAR}"
    return fail_if(f"{seconds_into_year} >= {_MARCH} AND {seconds_into_year} <= {_DECEMBER}", _LATE_SUMMER, timestamp)


def for_local_clock(timestamp: str, zone: str) -> str:
    """SQL: the timestamp with both precautions, for a function that reads its date or its time of day."""
    return with_known_offset(in_session_zone(timestamp), zone)


def parsed(text: str, timestamp: str, zone: str) -> str:
    """SQL: the `timestamp` that Sail has parsed from `text`, except that the query fails if its offset is unknown.

    The text may name a zone of its own, which matters even if the session's `zone` has no summer time.
    """
    if has_summer_time(zone):
        return with_known_offset(timestamp, zone)
    return fail_if(f"rlike({text}, {literal(_WRITTEN_LATE + _ZONE_NAME)})", _LATE_SUMMER, timestamp)


def require_known_offset(written: str, zone: str) -> None:
    """Refuse a literal such as TIMESTAMP '2100-07-01 12:00:00' if Sail may not know its zone's offset then."""
    has_offset = re.search(r":[0-9.]+ ?(Z|UTC|[+-][0-9:]+)$", written.strip())
    needs_rules = has_summer_time(zone) or re.match(_ZONE_NAME, written)
    if re.match(_WRITTEN_LATE, written) and needs_rules and not has_offset:
        raise Differs(_LATE_SUMMER, "Write its offset")
