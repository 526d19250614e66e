"""Adding the trace, the hidden column that ties a row to its source row, to a query's select lists."""

from collections import Counter
from collections.abc import Collection

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import ParsedQuery, reads, relations, start
from medallion_assets.analysis.sql.tokens import splice
from medallion_assets.analysis.trace import TRACE


def traced_names(query: ParsedQuery, inputs: Collection[str]) -> set[str]:
    """These inputs, and the CTEs that their rows pass through."""
    names = set(inputs)
    for cte in sorted(query.tree.find_all(exp.CTE), key=lambda cte: start(cte.args["alias"].this)):
        if reads(cte.this, names):
            names.add(cte.alias.lower())
    return names


def with_trace(query: ParsedQuery, traced: Collection[str]) -> str | None:
    """The query, with the trace first in each select list that needs it, or None if it could change the result."""
    times_read = Counter(relation.name.lower() for select in query.selects for relation in relations(select))
    stars = [star for select in query.selects for item in select.expressions for star in item.find_all(exp.Star)]
    if any(not isinstance(star.find_ancestor(exp.Func, exp.Tuple, exp.Select), exp.Select) for star in stars):
        return None  # As in struct(*), which would take in the trace.
    if any(times_read[name] > 1 for name in traced):
        return None
    edits = []
    for select in query.selects:
        aliases = {relation.alias_or_name.lower() for relation in relations(select) if reads(relation, traced)}
        starred = {item.table.lower() for item in select.expressions if isinstance(item, exp.Column) and item.is_star}
        if aliases and not aliases & starred and not any(isinstance(item, exp.Star) for item in select.expressions):
            tokens = query.tokens.between(start(select))
            tokens.take("SELECT ALL", "SELECT DISTINCT", "SELECT")
            first_item = tokens.next().start
            edits.append((first_item, first_item, f"{TRACE}, "))
    return splice(query.tokens.source, edits)
