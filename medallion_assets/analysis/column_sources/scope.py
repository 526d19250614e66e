"""The columns that one step of a plan gives, and which input columns an expression on those takes values from.

Spark prints a column as `name#12`. Sail prints it as `#12`, or by a plain name where it leaves a view.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_ID = re.compile(r"#\d+")
ID_AT_END = re.compile(r"(#\d+)L?$")
_COLUMN = r"(?:\w[\w. ]*)?#\d+L?"
_IN_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
# The parts of an expression whose columns give no value to its result: a plain count, a window, a correlation.
_GIVES_NO_VALUE = re.compile(
    rf"\bcount\((?i:distinct )?{_COLUMN}(?:, ?{_COLUMN})*\)(?!#)"
    rf"|windowspecdefinition\([^()]*specifiedwindowframe{_IN_BRACKETS}\)"
    r"|(?:scalar-subquery|\blist|\bexists)#\d+ \[[^\[\]]*\]"
    r"|(?<=[)\]] )(?:PARTITION|ORDER) BY \[[^\[\]]*\]"
)
# Ids that may be no columns: those of a UDF's call, a lambda's variable, and a name that Sail has replaced.
_OTHER_ID = re.compile(r"(?<=\))#\d+|\blambda \w+#\d+| AS #\d+")
_SUBQUERY = re.compile(r"<subquery>|(?:scalar-subquery|\blist|\bexists)#\d+ \[")


class InputColumn(NamedTuple):
    """A column of a query's input. Both are given by their positions."""

    input: int
    column: int


Sources = frozenset[InputColumn]


def all_of(sources: Iterable[Sources]) -> Sources:
    return frozenset().union(*sources)


@dataclass(frozen=True)
class Scope:
    """The `columns` of a step: the name that each has in the plan, and its sources.

    If it `is_complete`, those are all its columns, in order. Any `others` may be made from these sources.
    """

    columns: Sequence[tuple[str, Sources]] = ()
    is_complete: bool = False
    others: Sources = frozenset()

    def __add__(self, other: "Scope") -> "Scope":
        is_complete = self.is_complete and other.is_complete
        return Scope([*self.columns, *other.columns], is_complete, self.others | other.others)

    @property
    def all_sources(self) -> Sources:
        return self.others | all_of(sources for _, sources in self.columns)

    def sources_of(self, expression: str, of_subqueries: Sources = frozenset()) -> Sources:
        """What an expression is made from. A column that is not known may be made from anything here."""
        by_id: dict[str, Sources] = {}
        by_name: dict[str, Sources] = {}
        for name, sources in self.columns:
            known, key = (by_id, found[1]) if (found := ID_AT_END.search(name)) else (by_name, name)
            known[key] = known.get(key, frozenset()) | sources
        for name in (expression, expression.partition(".")[2]):
            if name in by_name:
                return by_name[name]

        used = [sources for name, sources in by_name.items() if name in expression]
        if _SUBQUERY.search(expression):
            used.append(of_subqueries)
        values = _GIVES_NO_VALUE.sub("", expression)
        ids = by_id.keys() & set(_ID.findall(values))
        if set(_ID.findall(_OTHER_ID.sub("", values))) - ids:
            return self.all_sources | of_subqueries
        used += [by_id[each] for each in ids]
        return all_of(used) if ids else all_of(used) | self.others
