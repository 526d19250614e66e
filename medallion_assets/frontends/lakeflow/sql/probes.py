"""Side queries that count what a query loses: values that try_cast made NULL, and rows that an inner join drops."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import ParsedQuery, reads, relations, start
from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.analysis.trace import TRACE

_SET_OPERATORS = ("UNION", "INTERSECT", "MINUS", "EXCEPT ALL", "EXCEPT DISTINCT", "EXCEPT SELECT", "EXCEPT ( SELECT")
_LATER_CLAUSES = ("GROUP BY", "HAVING", "QUALIFY", "ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "LIMIT")


@dataclass(frozen=True)
class LenientCast:
    """A select item that is a `call` of try_cast or try_to_timestamp. `query` finds the values that it makes NULL."""

    check: str
    call: str
    query: str


def lenient_casts(query: ParsedQuery) -> Iterator[LenientCast]:
    for select in query.selects:
        for item in (item for item in select.expressions if isinstance(item.unalias(), exp.TryCast | exp.Anonymous)):
            written = query.tokens.between(start(item.unalias()))
            if not written.take("TRY_CAST", "TRY_TO_TIMESTAMP"):
                continue
            value, call = written.bracketed().until("AS", ","), written.part(0, written.at).text
            if item.alias or len(value) == 1:
                source, where = _from_and_where(query, select)
                rows = f"{source.text}\nWHERE ({where}) AND ({value.text}) IS NOT NULL AND {call} IS NULL"
                name = item.alias or value.tokens[0].value
                yield LenientCast(
                    f"{name}_try_cast", call, _probe(query, f"CAST(({value.text}) AS STRING) AS value", rows)
                )


def unmatched_rows(query: ParsedQuery, streams: Collection[str]) -> Iterator[str]:
    """For each inner join of a stream, a query for the traces of the rows that find no match."""
    for select in query.selects:
        source, _ = _from_and_where(query, select)
        joins = select.args.get("joins", [])
        for n, join in enumerate(joins):
            next_start = next((start(later) for later in joins[n + 1 :] if start(later) >= 0), None)
            written = source.between(start(join), next_start).until(",")
            kind = written.take("JOIN", "INNER JOIN", "CROSS JOIN")
            before, relation = source.between(0, start(join)).text, written.until("ON", "USING").text
            condition = written.text or ("ON TRUE" if kind == "CROSS JOIN" else None)
            if not (kind and condition):
                continue
            if any(reads(earlier, streams) for earlier in relations(select)[: n + 1]):
                yield _probe(query, TRACE, f"{before} LEFT ANTI JOIN {relation} {condition}")
            elif reads(join.this, streams):
                others = before if n == 0 else f"({before})"
                yield _probe(query, TRACE, f"{relation} LEFT ANTI JOIN {others} {condition}")


def _from_and_where(query: ParsedQuery, select: exp.Select) -> tuple[Tokens, str]:
    """What is written after FROM, joins included, and the condition of WHERE."""
    clauses = query.tokens.between(start(select.args["from_"])).part(1).until(*_LATER_CLAUSES, *_SET_OPERATORS)
    source = clauses.until("WHERE")
    return source, clauses.text if clauses.take("WHERE") else "TRUE"


def _probe(query: ParsedQuery, column: str, rows: str) -> str:
    ctes = query.tokens.part(0).until("SELECT").text if query.tokens.sees("WITH") else ""
    return f"{ctes}\nSELECT {column} FROM {rows}"
