"""Whether a SQL query is incremental, told from its text, so that no engine is needed.

A stream is an input of which each update reads only the new rows. This module finds the operations and joins that a
query applies to its streams, and `operations` and `joins` decide on each. The engine's plan has the last word: a query
that passes here by mistake is refused when it runs.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp

from medallion_assets.analysis.joins import TWO_STREAMS, why_join_not_incremental
from medallion_assets.analysis.operations import NotIncremental, Operation, is_aggregate_function, why_not_incremental
from medallion_assets.analysis.sql.syntax import ParsedQuery, join_kind, reads, relations, start, with_ctes_that_read

# By sqlglot's names for the clauses of a SELECT.
_CLAUSE_OPERATIONS = {
    "group": Operation.AGGREGATE,
    "having": Operation.AGGREGATE,
    "distinct": Operation.DEDUPLICATE,
    "qualify": Operation.WINDOW,
    "limit": Operation.LIMIT,
    "offset": Operation.LIMIT,
}


def why_query_not_incremental(query: ParsedQuery, streams: Collection[str]) -> NotIncremental | None:
    """Return the first reason why the query cannot be run on new rows alone, or None if there is none.

    `streams` are the names, in lower case, of those of its tables that are streams.
    """
    streams = with_ctes_that_read(query, streams)
    for node in query.tree.find_all(exp.Select, exp.SetOperation, exp.Pivot):
        if isinstance(node, exp.Select):
            reason = _check_select(query, node, streams)
        elif isinstance(node, exp.SetOperation):
            reason = _check_set_operation(node, streams)
        else:
            reason = _check_pivot(node, streams)
        if reason:
            return reason
    return None


def _check_select(query: ParsedQuery, select: exp.Select, streams: Collection[str]) -> NotIncremental | None:
    expressions = [*select.expressions, *filter(None, [select.args.get("where")])]
    if reason := why_not_incremental(Operation.SUBQUERY, [reads(each, streams) for each in expressions]):
        return reason
    if not select.args.get("from_"):
        return None
    are_streams = [reads(relation, streams) for relation in relations(select)]
    if not any(are_streams):
        return None
    if reason := _check_joins(select, are_streams):
        return reason
    for operation in _operations_in(query, select):
        if reason := why_not_incremental(operation, are_streams):
            return reason
    return None


def _check_joins(select: exp.Select, are_streams: Sequence[bool]) -> NotIncremental | None:
    """`are_streams` has an entry for each relation of the SELECT. The left side of a join is all that is before it."""
    reasons = [
        why_join_not_incremental(join_kind(join), any(are_streams[:position]), are_streams[position])
        for position, join in enumerate(select.args.get("joins", []), 1)
    ]
    if TWO_STREAMS in reasons:  # This is named first, because no other kind or order of joins would help.
        return TWO_STREAMS
    return next(filter(None, reasons), None)


def _operations_in(query: ParsedQuery, select: exp.Select) -> Iterator[Operation]:
    """The operations in the SELECT's own clauses and select list. Those of its subqueries are left out."""
    for clause, operation in _CLAUSE_OPERATIONS.items():
        if select.args.get(clause):
            yield operation
    nodes = [node for item in select.expressions for node in item.walk() if node.find_ancestor(exp.Select) is select]
    if any(isinstance(node, exp.Window) for node in nodes):
        yield Operation.WINDOW
    if any(isinstance(node, exp.Func) and is_aggregate_function(_written_name(query, node)) for node in nodes):
        yield Operation.AGGREGATE


def _check_set_operation(node: exp.SetOperation, streams: Collection[str]) -> NotIncremental | None:
    is_union_all = isinstance(node, exp.Union) and not node.args.get("distinct")
    operation = Operation.UNION_ALL if is_union_all else Operation.DEDUPLICATE
    return why_not_incremental(operation, [reads(side, streams) for side in (node.this, node.expression)])


def _check_pivot(pivot: exp.Expr, streams: Collection[str]) -> NotIncremental | None:
    operation = Operation.FLAT_MAP if pivot.args.get("unpivot") else Operation.AGGREGATE
    return why_not_incremental(operation, [pivot.parent is not None and reads(pivot.parent, streams)])


def _written_name(query: ParsedQuery, call: exp.Expr) -> str:
    """The name of a function as the query has it, since sqlglot gives some functions another name."""
    if start(call) < 0:
        return ""
    written = re.match(r"(\w+)\s*\(", query.tokens.source[start(call) :])
    return written[1] if written else ""
