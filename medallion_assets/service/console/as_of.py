"""The clauses `VERSION AS OF 3` and `TIMESTAMP AS OF '2026-03-15'`, which follow a table's name in a query."""

import datetime as dt
import re
import zoneinfo

from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.service.reading.time_travel import AsOf, time_from_text
from medallion_quality.errors import DefinitionError
from medallion_quality.time_zones import is_known_zone

_BY_VERSION = [f"{start}{word} AS OF" for start in ("FOR ", "") for word in ("VERSION", "SYSTEM_VERSION")]
_BY_TIME = [f"{start}{word} AS OF" for start in ("FOR ", "") for word in ("TIMESTAMP", "SYSTEM_TIME")]


def take_out_as_of(tokens: Tokens, timezone: str) -> tuple[str, dict[int, AsOf]]:
    """Return the query with spaces in place of those clauses, and what each clause asks for.

    The dict's key is the offset at which the table's name ends. A time that names no zone is in `timezone`.
    """
    asked_for: dict[int, AsOf] = {}
    edits = []
    while tokens:
        before = tokens.next()
        first = tokens.at
        if tokens.take(*_BY_VERSION):
            asked_for[before.end] = _version(tokens)
        elif tokens.take(*_BY_TIME):
            asked_for[before.end] = _time(tokens, timezone)
        else:
            continue
        start, end = tokens.tokens[first].start, tokens.tokens[tokens.at - 1].end
        edits.append((start, end, re.sub(r"[^\n]", " ", tokens.source[start:end])))
    return splice(tokens.source, edits), asked_for


def _version(tokens: Tokens) -> int:
    if not tokens or not tokens.tokens[tokens.at].value.isdecimal():
        tokens.unexpected("the number of a version")
    return int(tokens.next().value)


def _time(tokens: Tokens, timezone: str) -> dt.datetime:
    tokens.take("TIMESTAMP", "DATE")
    if not tokens.sees_string():
        tokens.unexpected("a time in quotes, such as '2026-03-15 08:30:00'")
    return time_from_text(tokens.string(), zone_named(timezone))


def zone_named(name: str) -> dt.tzinfo:
    """The time zone that `--timezone` means: a name such as Europe/Oslo, or an offset such as +01:00."""
    if is_known_zone(name):
        return zoneinfo.ZoneInfo(name)
    try:
        return dt.datetime.strptime(name, "%z").tzinfo or dt.UTC
    except ValueError:
        raise DefinitionError(f"{name!r} is not a time zone. Give one such as Europe/Oslo or +01:00.") from None
