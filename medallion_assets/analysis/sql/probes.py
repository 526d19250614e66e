"""Probes: side queries that find what a SQL query loses without an error.

That is the values that try_cast turns into NULL, and the rows that an inner join drops. A probe is cut out of the
query's own text, so that it means exactly what the user wrote.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlglot import exp

from medallion_assets.analysis.joins import join_rule
from medallion_assets.analysis.sql.syntax import ParsedQuery, join_kind, reads, relations, start
from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.analysis.trace import TRACE

_SET_OPERATORS = ("UNION", "INTERSECT", "MINUS", "EXCEPT ALL", "EXCEPT DISTINCT", "EXCEPT SELECT", "EXCEPT ( SELECT")
_LATER_CLAUSES = ("GROUP BY", "HAVING", "QUALIFY", "ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "LIMIT")


@dataclass(frozen=True)
class LenientCast:
    """An item of a select list that is a `call` of try_cast or try_to_timestamp.

    `query` finds the values that the call turns into NULL, and `check` is the name of the check that reports them.
    """

    check: str
    call: str
    query: str


def lenient_casts(query: ParsedQuery) -> Iterator[LenientCast]:
    """Yield each lenient cast that is an entire item of a select list, and has an alias or casts a plain column."""
    for select in query.selects:
        for item in select.expressions:
            if not isinstance(item.unalias(), exp.TryCast | exp.Anonymous):
                continue
            written = query.tokens.between(start(item.unalias()))
            if not written.take("TRY_CAST", "TRY_TO_TIMESTAMP"):
                continue
            value = written.bracketed().until("AS", ",")
            call = written.part(0, written.at).text
            if not item.alias and len(value) != 1:
                continue
            from_clause, where = _from_and_where(query, select)
            rows = f"{from_clause.text}\nWHERE ({where}) AND ({value.text}) IS NOT NULL AND {call} IS NULL"
            name = item.alias or value.tokens[0].value
            yield LenientCast(f"{name}_try_cast", call, _probe(query, f"CAST(({value.text}) AS STRING) AS value", rows))


def unmatched_rows(query: ParsedQuery, streams: Collection[str]) -> Iterator[str]:
    """Yield, for each inner join of a stream, a query for the traces of the stream's rows that find no match.

    For `FROM orders JOIN shops ON …`, that is `SELECT <trace> FROM orders LEFT ANTI JOIN shops ON …`. A join with no
    condition in its own text, such as a NATURAL JOIN or a comma, gets no query.
    """
    for select in query.selects:
        from_clause, _ = _from_and_where(query, select)
        joins = select.args.get("joins", [])
        for position, join in enumerate(joins):
            stream_is_left = any(reads(relation, streams) for relation in relations(select)[: position + 1])
            if not stream_is_left and not reads(join.this, streams):
                continue
            if not join_rule(join_kind(join), stream_is_left).quarantines_unmatched:
                continue
            next_join = next((start(later) for later in joins[position + 1 :] if start(later) >= 0), None)
            written = from_clause.between(start(join), next_join).until(",")
            keywords = written.take("JOIN", "INNER JOIN", "CROSS JOIN")
            left, right = from_clause.between(0, start(join)).text, written.until("ON", "USING").text
            condition = written.text or ("ON TRUE" if keywords == "CROSS JOIN" else None)
            if not keywords or not condition:
                continue
            if stream_is_left:
                yield _probe(query, TRACE, f"{left} LEFT ANTI JOIN {right} {condition}")
            else:
                static_side = left if position == 0 else f"({left})"
                yield _probe(query, TRACE, f"{right} LEFT ANTI JOIN {static_side} {condition}")


def _from_and_where(query: ParsedQuery, select: exp.Select) -> tuple[Tokens, str]:
    """What is written after FROM, joins included, and the condition of WHERE."""
    clauses = query.tokens.between(start(select.args["from_"])).part(1).until(*_LATER_CLAUSES, *_SET_OPERATORS)
    from_clause = clauses.until("WHERE")
    where = clauses.text if clauses.take("WHERE") else "TRUE"
    return from_clause, where


def _probe(query: ParsedQuery, column: str, rows: str) -> str:
    """`SELECT column FROM rows`, after the query's own CTEs, since `rows` may read them."""
    ctes = query.tokens.part(0).until("SELECT").text if query.tokens.sees("WITH") else ""
    return f"{ctes}\nSELECT {column} FROM {rows}"
