"""Side queries that count what a query loses: values that try_cast made NULL, and rows that an inner join drops."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from medallion_assets.lakeflow.selects import Select, mentions, selects, with_clause
from medallion_assets.lakeflow.tokens import Tokens


@dataclass(frozen=True)
class LenientCast:
    check: str
    call: str
    query: str


def lenient_casts(query: Tokens) -> Iterator[LenientCast]:
    for select in selects(query):
        for item in (item.part(0) for item in select.items if select.source):
            if item.word(1) != "(" or not item.take("TRY_CAST", "TRY_TO_TIMESTAMP"):
                continue
            value, call = item.bracketed().until("AS", ","), item.part(0, item.at).text
            item.take("AS")
            if len(item) == 1 or (not item and len(value) == 1):
                sql = (
                    f"{with_clause(query)}\nSELECT CAST(({value.text}) AS STRING) AS value FROM {select.source.text}\n"
                    f"WHERE ({select.where}) AND ({value.text}) IS NOT NULL AND {call} IS NULL"
                )
                yield LenientCast(f"{(item or value).tokens[-1].value}_try_cast", call, sql)


def unmatched_rows(query: Tokens, streams: Collection[str]) -> Iterator[str]:
    for select in selects(query):
        for sql in _anti_joins(select, streams):
            yield f"{with_clause(query)}\nSELECT CAST(NULL AS STRING) AS value FROM {sql}"


def _anti_joins(select: Select, streams: Collection[str]) -> Iterator[str]:
    stream_before = False
    for n, joined in enumerate(select.relations()):
        is_stream = bool(mentions(joined.relation, streams))
        if joined.kind in ("", "INNER") and joined.condition:
            if stream_before:
                yield f"{joined.before} LEFT ANTI JOIN {joined.relation.text} {joined.condition.text}"
            elif is_stream:
                others = joined.before if n == 1 else f"({joined.before})"
                yield f"{joined.relation.text} LEFT ANTI JOIN {others} {joined.condition.text}"
        stream_before |= is_stream
