"""The versions of a table's snapshots, which are full extracts, where a function is their source.

The function is given the *version* of the last snapshot that the table has taken, and returns the next snapshot with
its version. The table's state has the last version, so each snapshot is taken once.
"""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal

SnapshotVersion = int | Decimal | str | dt.date
# The column in which each row has the version of its snapshot. The table does not store it.
VERSION_COLUMN = "_snapshot_version"
# The types that a version may have, each with how it is read from text. A datetime is also a date, so it comes first.
VERSION_TYPES: dict[type, Callable[[str], SnapshotVersion]] = {
    int: int,
    Decimal: Decimal,
    str: str,
    dt.datetime: dt.datetime.fromisoformat,
    dt.date: dt.date.fromisoformat,
}


class NoNewSnapshot(Exception):
    """The function has no snapshot after the last one, so its query has no rows and no columns."""


def stored_version(version: SnapshotVersion) -> str:
    """A version as the table's state has it, such as `date:2026-01-31`."""
    kind = next(kind for kind in VERSION_TYPES if isinstance(version, kind))
    return f"{kind.__name__}:{version}"


def version_from(stored: str) -> SnapshotVersion:
    name, _, text = stored.partition(":")
    return next(parse(text) for kind, parse in VERSION_TYPES.items() if kind.__name__ == name)
