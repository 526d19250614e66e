"""Whether a query treats each row of its streams on its own, told from its text.

The engine's plan has the last word: a query that passes here by mistake is refused when it runs.
"""

import re
from collections.abc import Collection

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import ParsedQuery, reads, relations, start
from medallion_assets.frontends.lakeflow.sql.tracing import traced_names

AGGREGATES = re.compile(
    r"""any|any_value|approx_count_distinct|approx_percentile|approx_top_k|array_agg|avg|bit_(and|or|xor)|bool_(and|or)
    |collect_(list|set)|corr|count|count_if|covar_(pop|samp)|every|first|first_value|histogram_numeric|hll_\w+_agg
    |kurtosis|last|last_value|listagg|max|max_by|mean|median|min|min_by|mode|percentile(_approx|_cont|_disc)?|product
    |regr_\w+|skewness|some|std|stddev(_pop|_samp)?|string_agg|sum|try_avg|try_sum|var_(pop|samp)|variance""",
    re.IGNORECASE | re.VERBOSE,
)
_CLAUSES = {
    "group": "aggregates",
    "having": "aggregates",
    "distinct": "de-duplicates",
    "qualify": "windows",
    "limit": "limits",
    "offset": "limits",
}


def whole_because(query: ParsedQuery, streams: Collection[str]) -> str | None:
    """What it does that needs all rows, such as "aggregates a stream". `streams` are names that it reads."""
    names = traced_names(query, streams)
    for node in query.tree.find_all(exp.Select, exp.SetOperation, exp.Pivot):
        if isinstance(node, exp.Select):
            reason = _of_select(query, node, names)
        elif isinstance(node, exp.SetOperation):
            reason = _of_set_operation(node, names)
        else:
            pivots = node.parent is not None and not node.args.get("unpivot") and reads(node.parent, names)
            reason = "aggregates a stream" if pivots else None
        if reason:
            return reason
    return None


def _of_set_operation(operation: exp.SetOperation, names: Collection[str]) -> str | None:
    sides = [reads(side, names) for side in (operation.this, operation.expression)]
    if not any(sides):
        return None
    if not isinstance(operation, exp.Union) or operation.args.get("distinct"):
        return "de-duplicates a stream"
    return None if all(sides) else "unions a stream with a whole table"


def _of_select(query: ParsedQuery, select: exp.Select, names: Collection[str]) -> str | None:
    values = [*select.expressions, *filter(None, [select.args.get("where")])]
    if any(reads(value, names) for value in values):
        return "reads a stream in a subquery"
    streamed = [reads(relation, names) for relation in relations(select)] if select.args.get("from_") else []
    if not any(streamed):
        return None
    if sum(streamed) > 1:
        return "joins two streams"
    for position, join in enumerate(select.args.get("joins", []), 1):
        keeps_left = join.side in ("LEFT", "FULL") or join.kind in ("SEMI", "ANTI")
        if (keeps_left and streamed[position]) or (join.side in ("RIGHT", "FULL") and any(streamed[:position])):
            return "looks for matches in a stream"
    for clause, verb in _CLAUSES.items():
        if select.args.get(clause):
            return f"{verb} a stream"
    own = [node for value in select.expressions for node in value.walk() if node.find_ancestor(exp.Select) is select]
    if any(isinstance(node, exp.Window) for node in own):
        return "windows a stream"
    if any(isinstance(node, exp.Func) and AGGREGATES.fullmatch(_written_name(query, node)) for node in own):
        return "aggregates a stream"
    return None


def _written_name(query: ParsedQuery, call: exp.Expr) -> str:
    written = re.match(r"(\w+)\s*\(", query.tokens.source[start(call) :]) if start(call) >= 0 else None
    return written[1] if written else ""
