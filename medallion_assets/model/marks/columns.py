"""Which columns of a table are sensitive, as a value that can be asked about any spelling of a column's name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.spark_rules import RECORD_TEXT


def column_key(name: str) -> str:
    """The one spelling of a column: `e_mail` for `E-Mail`, and also for `e_mail__2`, which a repeated header gets."""
    return clean_name(re.sub(r"__\d+$", "", name)) or name


@dataclass(frozen=True)
class SensitiveColumns:
    """The sensitive columns of a table. `"E-Mail" in columns` asks about one, and the value is false if there are none.

    `marked` has their keys, and `patterns` match more. If `others_are_in_doubt`, then every column counts as sensitive
    but those that are `safe`. Both sets may also have the exact names of columns that we add, such as `_row_id`.
    """

    marked: frozenset[str] = frozenset()
    patterns: frozenset[str] = frozenset()
    others_are_in_doubt: bool = False
    safe: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.marked or self.patterns or self.others_are_in_doubt)

    def __contains__(self, column: object) -> bool:
        if not self or not isinstance(column, str):
            return False
        spellings = {column, column_key(column)}
        may_have_any_value = column == RECORD_TEXT or (column.startswith(INTERNAL) and column not in SOURCE_ROW)
        if may_have_any_value or spellings & self.marked:
            return True
        if any(re.match(pattern, name, re.IGNORECASE) for pattern in self.patterns for name in spellings):
            return True
        return self.others_are_in_doubt and not spellings & self.safe

    def __or__(self, other: "SensitiveColumns") -> "SensitiveColumns":
        """The columns that are sensitive in either."""
        safe = [each.safe for each in (self, other) if each.others_are_in_doubt]
        return SensitiveColumns(
            self.marked | other.marked,
            self.patterns | other.patterns,
            others_are_in_doubt=bool(safe),
            safe=frozenset.intersection(*safe) if safe else frozenset(),
        )

    def among(self, columns: Iterable[str]) -> list[str]:
        """Those of `columns` that are sensitive."""
        return [column for column in columns if column in self]
