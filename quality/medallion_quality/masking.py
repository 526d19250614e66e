"""Masking: showing `***` in place of the values of sensitive columns.

Whatever shows a row, or a text that may quote a row, passes it through a `Mask`:

    mask = Mask({"email"})
    mask.row({"id": 7, "email": "kari@example.com"})    # {"id": 7, "email": "***"}
    mask.text("'kari@' is not an address", "email")     # the notice WITHHELD

`NO_MASK` changes nothing. It is for a table without sensitive columns, and for a user who has asked for the values.
"""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

MASK = "***"
WITHHELD = "[withheld, as it may quote a sensitive value; --show-sensitive shows it]"


@dataclass(frozen=True)
class Mask:
    """The `columns` whose values may not be shown. It is false if there are none."""

    columns: Container[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.columns)

    def covers(self, column: str) -> bool:
        return column in self.columns

    def value(self, column: str, value: Any) -> Any:
        """The value as it may be shown. NULL gives nothing away, and stays NULL."""
        return MASK if value is not None and self.covers(column) else value

    def row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {column: self.value(column, value) for column, value in row.items()}

    def text(self, text: str, column: str | None = None) -> str:
        """A text that may quote values of this `column`, or else of any column: whole, or withheld as a whole."""
        may_quote = bool(self) if column is None else self.covers(column)
        return WITHHELD if text and may_quote else text

    def without_quotes(self, text: str, quotes: Iterable[str]) -> str:
        """A text as it may be shown, given the parts of it that may quote values of any column."""
        longest_first = sorted(filter(None, quotes), key=len, reverse=True)
        if not (self and longest_first):
            return text
        return re.sub("|".join(map(re.escape, longest_first)), WITHHELD, text)


NO_MASK = Mask()
