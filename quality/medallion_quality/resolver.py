"""Matching a name, as a user spelled it, to a column."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.plan_text import TEXT_OR_COMMENT
from medallion_quality.spelling import identifier, visible


@dataclass(frozen=True)
class Resolver:
    """Finds a column by its name in any case, or by the header that a file had for it.

    `headers` has the column of each header that was loaded, and `clean` gives the column that any other would get.
    """

    headers: Mapping[str, str]
    clean: Callable[[str], str]

    def find(self, name: str, columns: Iterable[str]) -> str | None:
        return _first([name, self._column_of(name)], columns)

    def find_source(self, name: str, columns: Iterable[str]) -> str | None:
        """For a contract's source, the header comes first: `ID` may have become `id__2`, beside another `id`."""
        column = self._column_of(name)
        if "__" in column and name != name.lower():
            return _first([column, name], columns)
        return self.find(name, columns)

    def require(self, names: Sequence[str], columns: Sequence[str], subject: object) -> tuple[str, ...]:
        """The column for each name. `subject` is what uses them, for the message."""
        columns = visible(list(columns))
        found = []
        for name in names:
            column = self.find(name, columns)
            if column is None:
                raise DefinitionError(f"{subject} uses the unknown column {name!r}. {nearest(name, columns)}")
            found.append(column)
        return tuple(found)

    def expression(self, sql: str, columns: Sequence[str]) -> str:
        """A SQL expression, with the column in place of each header that it has in backticks."""

        def resolved(piece: re.Match[str]) -> str:
            name = (piece["quoted"] or "").replace("``", "`")
            column = self.find(name, columns) if name else None
            return identifier(column) if column and column.lower() != name.lower() else piece[0]

        return re.sub(rf"{TEXT_OR_COMMENT}|`(?P<quoted>(?:[^`]|``)+)`", resolved, sql)

    def header_of(self, column: str) -> str:
        """How the files first spelled a column, or else its own name."""
        spellings = (header for header, own in self.headers.items() if own == column and header.isprintable())
        return next(spellings, column) if "__" not in column else column

    def _column_of(self, header: str) -> str:
        return self.headers.get(header.strip()) or self.clean(header)


def _first(spellings: Sequence[str], columns: Iterable[str]) -> str | None:
    by_lower_case = {column.lower(): column for column in columns}
    return next((by_lower_case[each.lower()] for each in spellings if each.lower() in by_lower_case), None)
