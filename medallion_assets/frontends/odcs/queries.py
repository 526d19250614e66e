"""The SQL of quality rules. The standard has a whole query where we have a condition, so two shapes are understood:

    SELECT COUNT(*) FROM {object} WHERE <condition>
    SELECT <aggregate> FROM {object}

A document may come from outside, so its SQL may only compute with the table's own columns.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from medallion_assets.analysis.sql.untrusted import QUOTED, is_one_expression, require_safe
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import identifier

_OBJECT = r"\$?\{(?:object|table|model)\}"
_PROPERTY = r"\$?\{(?:property|column|field)\}"
_COUNT = r"count\s*\(\s*[*1]\s*\)"


@dataclass(frozen=True)
class Query:
    """What a query computes: an `aggregate` of the table. If that counts some rows, the others meet `passes`."""

    aggregate: str
    passes: str | None = None


def query_for_rows(condition: str) -> str:
    """The query that counts the rows for which a condition is FALSE or NULL."""
    return f"SELECT COUNT(*) FROM {{object}} WHERE NOT COALESCE({_closed(condition)}, FALSE)"


def query_for_table(condition: str) -> str:
    """The query that gives 0 if a condition on aggregates holds, and otherwise 1."""
    return f"SELECT CASE WHEN {_closed(condition)} THEN 0 ELSE 1 END FROM {{object}}"


def read_query(text: str, table_names: Collection[str], column: str | None) -> Query:
    """Understand a query on the table that has one of these names. `column` is what `{property}` stands for."""

    def filled_in(found: re.Match[str]) -> str:
        if found["property"] and column is None:
            raise DefinitionError(f"Its query has {found[0]}, and it is not the rule of a property.")
        return identifier(column) if found["property"] and column else found[0]

    text = re.sub(f"{QUOTED}|(?P<property>{_PROPERTY})", filled_in, text).strip().removesuffix(";").strip()
    table = "|".join([_OBJECT, *(f"`?{re.escape(name)}`?" for name in table_names)])
    if counting := re.fullmatch(rf"(?is)select\s+{_COUNT}\s+from\s+(?:{table})\s+where\b(.*)", text):
        where = counting[1].strip()
        require_safe(where)
        negated = re.fullmatch(r"(?is)not coalesce\((.*), false\)", where)
        passes = negated[1] if negated and is_one_expression(negated[1]) else f"NOT COALESCE({_closed(where)}, FALSE)"
        return Query(f"count(CASE WHEN {_closed(where)} THEN 1 END)", passes)
    if aggregating := re.fullmatch(rf"(?is)select\s+(.*)\sfrom\s+(?:{table})", text):
        require_safe(aggregating[1])
        return Query(f"({_closed(aggregating[1].strip())})")
    raise DefinitionError(
        "Its query must be SELECT COUNT(*) FROM {object} WHERE …, or SELECT one aggregate FROM {object}."
    )


def _closed(sql: str) -> str:
    """The SQL with a line break after it, if a comment could otherwise swallow what follows."""
    return f"{sql}\n" if "--" in sql else sql
