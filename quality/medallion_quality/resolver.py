"""Matching a name, as a user spelled it, to a column."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.plan_text import TEXT_OR_COMMENT
from medallion_quality.spelling import identifier, visible

_QUOTED_NAME = r"`(?P<quoted>(?:[^`]|``)+)`"
# A word with an underscore, such as `_c0`, that is not a struct's field or a function.
_PLAIN_NAME = r"(?<![\w.])(?P<plain>(?=\w*_)[^\W\d]\w*)\b(?!\s*(?:\(|:[^:]))"
_LAMBDA_PARAMETERS = re.compile(r"(\w+|\([\w\s,]*\))\s*->")


@dataclass(frozen=True)
class ColumnNaming:
    """How the loader of files names columns. That is decided outside this package."""

    # The column name for a header, such as `order_id` for `Order ID`.
    clean_name: Callable[[str], str]
    # Whether a column has a number that sets it apart from another with the same clean name, as `id__2` has.
    is_numbered: Callable[[str], bool]
    # Whether a loaded header can be shown in place of its column's name.
    can_be_shown: Callable[[str], bool]


@dataclass(frozen=True)
class Resolver:
    """Finds a column by its name in any case, or by the header that it had in a loaded file.

    Loading turns a header such as `Order ID` into a column name such as `order_id`, and users may write either.
    `headers` maps each header that was loaded to its column. `naming` gives the column name for any other header.
    """

    headers: Mapping[str, str]
    naming: ColumnNaming

    def find(self, name: str, columns: Iterable[str]) -> str | None:
        """The one of `columns` that `name` means, or None. A column's own name wins over a header."""
        return _first_matching_column([name, self._column_of(name)], columns)

    def find_source(self, name: str, columns: Iterable[str]) -> str | None:
        """Like `find`, for the input column that a contract reads.

        A file with the headers `id` and `ID` gives the columns `id` and `id__2`. A contract that asks for `ID` then
        means `id__2`, so in that case the header wins over the column name.
        """
        column = self._column_of(name)
        if self.naming.is_numbered(column) and name != name.lower():
            return _first_matching_column([column, name], columns)
        return self.find(name, columns)

    def require(self, names: Sequence[str], columns: Sequence[str], subject: object) -> tuple[str, ...]:
        """The column for each name, or `DefinitionError`. The error names `subject` as the user of the columns."""
        columns = visible(list(columns))
        found = []
        for name in names:
            column = self.find(name, columns)
            if column is None:
                raise DefinitionError(f"{subject} uses the unknown column {name!r}. {nearest(name, columns)}")
            found.append(column)
        return tuple(found)

    def expression(self, sql: str, columns: Sequence[str]) -> str:
        """The SQL expression, with each header replaced by the name of its column.

        A header is in backticks, or is a word that differs from its column by underscores, as `_c0` does from `c0`.
        """
        parameters = re.findall(r"\w+", " ".join(_LAMBDA_PARAMETERS.findall(sql.lower())))

        def resolved(piece: re.Match[str]) -> str:
            name = (piece["quoted"] or piece["plain"] or "").replace("``", "`")
            column = self.find(name, columns) if name and name.lower() not in parameters else None
            return identifier(column) if column and column.lower() != name.lower() else piece[0]

        return re.sub(f"{TEXT_OR_COMMENT}|{_QUOTED_NAME}|{_PLAIN_NAME}", resolved, sql)

    def header_of(self, column: str) -> str:
        """The first header that was loaded into this column.

        The column's own name is returned if no header can be shown, or if the name is numbered like `id__2`.
        """
        if self.naming.is_numbered(column):
            return column
        for header, its_column in self.headers.items():
            if its_column == column and self.naming.can_be_shown(header):
                return header
        return column

    def _column_of(self, header: str) -> str:
        return self.headers.get(header.strip()) or self.naming.clean_name(header)


def _first_matching_column(spellings: Sequence[str], columns: Iterable[str]) -> str | None:
    """The column that equals the earliest possible of `spellings`, ignoring case."""
    by_lower_case = {column.lower(): column for column in columns}
    for spelling in spellings:
        if spelling.lower() in by_lower_case:
            return by_lower_case[spelling.lower()]
    return None
