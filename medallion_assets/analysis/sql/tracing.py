"""Rewriting a SQL query so that it passes on the trace, the hidden column that ties a row to its source row.

`SELECT id FROM orders` becomes `SELECT <trace>, id FROM orders`. A `*` brings the trace along by itself.
"""

from collections import Counter
from collections.abc import Collection

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import ParsedQuery, reads, relations, start
from medallion_assets.analysis.sql.tokens import splice
from medallion_assets.analysis.trace import TRACE


def with_trace(query: ParsedQuery, traced: Collection[str]) -> str | None:
    """Return the query's text with the trace first in each select list that needs it.

    `traced` are the names of the tables and CTEs that have a trace. Return None if the trace could change the result.
    """
    if _has_nested_star(query):
        return None
    times_read = Counter(relation.name.lower() for select in query.selects for relation in relations(select))
    if any(times_read[name] > 1 for name in traced):
        return None
    edits = []
    for select in query.selects:
        if _leaves_out_trace(select, traced):
            tokens = query.tokens.between(start(select))
            tokens.take("SELECT ALL", "SELECT DISTINCT", "SELECT")
            first_item = tokens.next().start
            edits.append((first_item, first_item, f"{TRACE}, "))
    return splice(query.tokens.source, edits)


def _has_nested_star(query: ParsedQuery) -> bool:
    """Whether a `*` stands in a call or a tuple, as in struct(*), which would take the trace into its value."""
    stars = [star for select in query.selects for item in select.expressions for star in item.find_all(exp.Star)]
    return any(not isinstance(star.find_ancestor(exp.Func, exp.Tuple, exp.Select), exp.Select) for star in stars)


def _leaves_out_trace(select: exp.Select, traced: Collection[str]) -> bool:
    """Whether the SELECT reads a traced relation, and has neither a `*` nor that relation's `alias.*` in its list."""
    traced_aliases = {relation.alias_or_name.lower() for relation in relations(select) if reads(relation, traced)}
    if not traced_aliases or any(isinstance(item, exp.Star) for item in select.expressions):
        return False
    starred = {item.table.lower() for item in select.expressions if isinstance(item, exp.Column) and item.is_star}
    return not traced_aliases & starred
