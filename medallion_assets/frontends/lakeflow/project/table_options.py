"""The options of a read of a Delta table, such as `readChangeFeed`, in Python's `option(…)` or SQL's `WITH (…)`."""

import datetime as dt
from collections.abc import Mapping
from typing import Literal

from medallion_quality.errors import DefinitionError
from medallion_resources.delta.streams.options import PLAIN_STREAM, StreamOptions

# These limit how fast a stream is read, or concern only writes. They have no effect on rows.
_NO_EFFECT = ("maxfilespertrigger", "maxbytespertrigger", "mergeschema", "witheventtimeorder")
_FEED = ("readchangefeed", "readchangedata")
_STARTS = ("startingversion", "startingtimestamp")
# If several are set, the first counts.
_ON_CHANGE: dict[str, Literal["skip", "reread", "skip_deletes"]] = {
    "skipchangecommits": "skip",
    "ignorechanges": "reread",
    "ignoredeletes": "skip_deletes",
}


def stream_options(written: Mapping[str, str], stream: bool) -> StreamOptions:
    """Return what these options mean. Raise `DefinitionError` for one that is not supported."""
    given = {key.lower(): value for key, value in written.items()}
    for key, value in written.items():
        is_switch = key.lower() in (*_FEED, *_ON_CHANGE)
        if is_switch and value.lower() not in ("true", "false"):
            raise DefinitionError(f"The option {key} takes true or false, and got {value!r}.")
        if not is_switch and key.lower() not in (*_NO_EFFECT, *_STARTS):
            raise DefinitionError(f"The option {key} is not supported for a table.")
    switched_on = {key for key, value in given.items() if value.lower() == "true"}
    change_feed = bool(switched_on.intersection(_FEED))
    if change_feed and not stream:
        raise DefinitionError(
            "readChangeFeed is supported only for a stream. Keep the feed in a streaming table, and read that."
        )
    if not stream:
        return PLAIN_STREAM
    on_change = next((meaning for key, meaning in _ON_CHANGE.items() if key in switched_on), None)
    if change_feed and on_change == "skip":
        raise DefinitionError("skipChangeCommits is not supported together with readChangeFeed. Remove one.")
    return StreamOptions(change_feed, _start(given), on_change or "fail")


def _start(given: Mapping[str, str]) -> int | dt.datetime | Literal["latest"] | None:
    version, time = (given.get(key) for key in _STARTS)
    if version is not None and time is not None:
        raise DefinitionError("Give startingVersion or startingTimestamp, and not both.")
    if time is not None:
        try:
            return dt.datetime.fromisoformat(time)
        except ValueError:
            raise DefinitionError(
                f"startingTimestamp takes a time such as 2026-01-31 08:00:00, not {time!r}."
            ) from None
    if version is None:
        return None
    if version.lower() == "latest":
        return "latest"
    if not version.isdecimal():
        raise DefinitionError(f"startingVersion takes a number or latest, and got {version!r}.")
    return int(version)
