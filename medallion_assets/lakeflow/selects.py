"""Where the parts of each SELECT are in a query's text."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from medallion_assets.lakeflow.tokens import Tokens

_SET_OPERATORS = ("UNION", "INTERSECT", "MINUS", "EXCEPT ALL", "EXCEPT DISTINCT", "EXCEPT SELECT", "EXCEPT ( SELECT")
_AFTER_WHERE = (
    "GROUP BY",
    "HAVING",
    "QUALIFY",
    "ORDER BY",
    "SORT BY",
    "CLUSTER BY",
    "DISTRIBUTE BY",
    "LIMIT",
    *_SET_OPERATORS,
)
_JOIN_WORDS = {"NATURAL", "INNER", "CROSS", "LEFT", "RIGHT", "FULL", "OUTER", "SEMI", "ANTI"}


@dataclass(frozen=True)
class Joined:
    """One relation of a FROM clause. `kind` is its join's words before JOIN, and `before` is the clause so far."""

    kind: str
    before: str
    relation: Tokens
    condition: Tokens


@dataclass(frozen=True)
class Select:
    list_start: int
    distinct: bool
    items: list[Tokens]
    source: Tokens
    where: str

    def relations(self) -> Iterator[Joined]:
        tokens, kind, before = self.source.part(0), "", ""
        while tokens:
            start = tokens.at
            tokens.until("JOIN", ",")
            end = tokens.at
            while tokens.sees("JOIN") and tokens.tokens[end - 1].word in _JOIN_WORDS:
                end -= 1
            piece = tokens.part(start, end)
            yield Joined(kind, before, piece.until("ON", "USING"), piece)
            kind = "CROSS" if tokens.sees(",") else " ".join(token.word for token in tokens.tokens[end : tokens.at])
            before = tokens.part(0, end).text
            tokens.take("JOIN", ",")


def selects(query: Tokens) -> list[Select]:
    found = []
    for n, token in enumerate(query.tokens):
        if token.word == "SELECT":
            end = next((m for m in range(n, len(query.tokens)) if query.tokens[m].depth < token.depth), None)
            body = query.part(n + 1, end)
            distinct = body.take("ALL", "DISTINCT") == "DISTINCT"
            start = body.at
            body.until("FROM", *_AFTER_WHERE)
            while body.word(-1) == "DISTINCT" and body.take("FROM"):  # IS DISTINCT FROM
                body.until("FROM", *_AFTER_WHERE)
            items = body.part(start, body.at).split()
            source = body.until("WHERE", *_AFTER_WHERE) if body.take("FROM") else body.part(0, 0)
            where = body.until(*_AFTER_WHERE).text if body.take("WHERE") else "TRUE"
            found += [Select(items[0].tokens[0].start, distinct, items, source, where)] if items else []
    return found


def common_tables(query: Tokens) -> Iterator[tuple[str, Tokens]]:
    """Each CTE's name in lower case, with its body."""
    tokens = query.part(0)
    for n, token in enumerate(query.tokens):
        tokens.at = n + 1
        if token.is_name and tokens.word(-2) in ("WITH", ",", "RECURSIVE"):
            if tokens.sees("("):
                tokens.bracketed()
            if tokens.sees("AS (") and tokens.take("AS"):
                yield token.value.lower(), tokens.bracketed()


def with_clause(query: Tokens) -> str:
    tokens = query.part(0)
    return tokens.until("SELECT").text if tokens.sees("WITH") else ""


def mentions(tokens: Tokens, names: Collection[str]) -> int:
    """How many times these relations are read."""
    before = ["FROM", *(token.word for token in tokens.tokens)]
    return sum(
        token.is_name and token.value.lower() in names and word in ("FROM", "JOIN", ",", "(")
        for token, word in zip(tokens.tokens, before, strict=False)
    )


def star(item: Tokens) -> str | None:
    """For `*` the empty string, for `t.*` the qualifier, and otherwise None."""
    if item.word(0) == "*":
        return ""
    return item.tokens[0].value.lower() if (item.word(1), item.word(2)) == (".", "*") else None
