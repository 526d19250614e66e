"""Mistakes that a user can make, each with a message that needs no stack."""

import difflib
from collections.abc import Iterable, Sequence


class QualityError(Exception):
    """The base of the mistakes in this module."""


class DefinitionError(QualityError):
    """A table, rule or query is wrong, whatever the data.

    Code that shows the error adds the table and the source location, unless the message has them already. `table` is
    the name of the table that the message starts with, if any. `has_location` says that the message gives a file and a
    line, such as `pipeline.py:31`. `quotes` are the parts of the message that may have values from rows.
    """

    def __init__(
        self, message: str, *, table: str | None = None, has_location: bool = False, quotes: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.table = table
        self.has_location = has_location
        self.quotes = list(quotes)


class ColumnMismatch(QualityError):
    """The data's columns are not what a definition needs."""


def nearest(name: str, candidates: Iterable[str]) -> str:
    """A sentence that suggests the closest name, or lists them."""
    by_folded = {candidate.lower(): candidate for candidate in candidates}
    if close := difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[close[0]]!r}?"
    listed = ", ".join(list(by_folded.values())[:20]) + (", …" if len(by_folded) > 20 else "")
    return f"There are: {listed}." if listed else ""
