"""A SQL query's syntax tree, as sqlglot parses it.

The tree says what the parts of the query are and at which offset each starts, so that a part's text can be cut out.
"""

import functools
from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from medallion_assets.analysis.joins import JoinKind, join_kind_named
from medallion_assets.analysis.sql.tokens import DIALECT, Tokens
from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import SourceLocation

# The keywords whose offsets are recorded in the tree.
_KEYWORDS = "SELECT FROM TRY_CAST JOIN NATURAL INNER CROSS LEFT RIGHT FULL OUTER SEMI ANTI".split()


@dataclass(frozen=True)
class ParsedQuery:
    """A query as `tokens` and as a syntax `tree`. Its `scopes` say which CTEs each part of it can read.

    `selects` are the nodes of the tree that are written as SELECT … FROM, in the order of the text.
    """

    tokens: Tokens
    tree: exp.Expr
    scopes: list[Scope]
    selects: list[exp.Select]


@functools.lru_cache(maxsize=32)
def parse_query(text: str, location: SourceLocation) -> ParsedQuery:
    """Parse a query that starts at this place in a file. Raise `DefinitionError`, with the line, if that fails.

    The result is cached and shared, so a caller must not change its tree or move on in its tokens.
    """
    tokens = Tokens.of(text, location)
    try:
        tree = _tree_with_offsets(text)
        scopes = traverse_scope(tree)
    except SqlglotError as error:
        detail = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = SourceLocation(location.file, location.line + detail.get("line", 1) - 1)
        near = f" near {detail['highlight']!r}" if detail.get("highlight") else ""
        raise ErrorAtLine(place, f"this query cannot be parsed{near}.") from None
    selects = [
        select
        for select in tree.find_all(exp.Select)
        if "from_" in select.args and 0 <= start(select) < start(select.args["from_"])
    ]
    return ParsedQuery(tokens, tree, scopes, sorted(selects, key=start))


def start(node: exp.Expr) -> int:
    """Return the offset in the text of a name, a function call, a SELECT, a FROM or a JOIN, or -1 if it is unknown."""
    return int(node.meta.get("start", -1))


def relations(select: exp.Select) -> list[exp.Expr]:
    """Return the tables and subqueries that a SELECT reads: the one after FROM, and then the one after each JOIN."""
    return [clause.this for clause in [select.args["from_"], *select.args.get("joins", [])]]


def reads(node: exp.Expr, names: Collection[str]) -> bool:
    """Whether this part of a query reads, at any depth, a table or CTE with one of these lower-case names."""
    return any(table.name.lower() in names for table in node.find_all(exp.Table))


def with_ctes_that_read(query: ParsedQuery, tables: Collection[str]) -> set[str]:
    """Return the names of these tables, and of the query's CTEs that their rows pass through."""
    names = set(tables)
    for cte in sorted(query.tree.find_all(exp.CTE), key=lambda cte: start(cte.args["alias"].this)):
        if reads(cte.this, names):
            names.add(cte.alias.lower())
    return names


def join_kind(join: exp.Join) -> JoinKind:
    """Return the kind of a join. The words INNER and OUTER add nothing to its side, and so are left out."""
    words = join.side + (join.kind if join.kind in ("CROSS", "SEMI", "ANTI") else "")
    return join_kind_named(words or "inner")


def _tree_with_offsets(text: str) -> exp.Expr:
    # sqlglot records where names are, but not keywords. It does hand a keyword's comments to the node that the keyword
    # opens, so each keyword gets its offset as its only comment. Hints are comments too, and so stay out of the tree.
    dialect = Dialect.get_or_raise(DIALECT)
    tokens = dialect.tokenize(text)
    for token in tokens:
        token.comments = [str(token.start)] if text[token.start : token.end + 1].upper() in _KEYWORDS else []
    tree, *others = dialect.parser().parse(tokens, text)
    if tree is None or others:
        raise ParseError("Expected one statement")
    for node in reversed(list(tree.walk())):
        if node.comments:  # An alias takes over the comments of its expression.
            node.unalias().meta.setdefault("start", min(map(int, node.comments)))
    return tree
