"""The options of a stream of a Delta table."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class StreamOptions:
    """How a stream reads its table. By default it starts with all present rows, and then takes the appended ones.

    With `change_feed`, it reads the table's inserts, updates and deletes. A `start` is the first commit to read: a
    version, a time, or "latest" for the commits that are yet to come. A time without a zone is in the pipeline's zone.

    `on_change` says what becomes of a commit that updates or deletes rows:

    - "fail" stops the stream.
    - "skip" passes over the whole commit, also the rows that it inserts.
    - "skip_deletes" passes over a commit that only removes files, and fails on any other.
    - "reread" takes all rows of the files that the commit adds, also those that it only copied.
    """

    change_feed: bool = False
    start: int | dt.datetime | Literal["latest"] | None = None
    on_change: Literal["fail", "skip", "skip_deletes", "reread"] = "fail"

    @property
    def allows_changes(self) -> bool:
        """Whether the stream can go on after rows of its table were updated or deleted."""
        return self.change_feed or self.on_change != "fail"


PLAIN_STREAM = StreamOptions()
