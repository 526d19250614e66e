"""A query's syntax tree. It says what the parts are, and where each starts, so that its text can be cut out."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from medallion_assets.analysis.joins import JoinKind, join_kind_named
from medallion_assets.analysis.sql.tokens import DIALECT, Tokens
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError

_KEYWORDS = "SELECT FROM TRY_CAST JOIN NATURAL INNER CROSS LEFT RIGHT FULL OUTER SEMI ANTI".split()


@dataclass(frozen=True)
class ParsedQuery:
    """One text's tokens, tree and scopes. `selects` are those that are written as SELECT … FROM, in text order."""

    tokens: Tokens
    tree: exp.Expr
    scopes: list[Scope]
    selects: list[exp.Select]


@functools.lru_cache(maxsize=32)
def parse_query(text: str, origin: SourceLocation) -> ParsedQuery:
    """Callers share the result, so they must not change its tree or move on in its tokens."""
    tokens = Tokens.of(text, origin)
    try:
        tree = _tree_with_offsets(text)
        scopes = traverse_scope(tree)
    except SqlglotError as error:
        detail = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = SourceLocation(origin.file, origin.line + detail.get("line", 1) - 1)
        near = f" near {detail['highlight']!r}" if detail.get("highlight") else ""
        raise DefinitionError(f"{place}: this query cannot be parsed{near}.") from None
    selects = [s for s in tree.find_all(exp.Select) if "from_" in s.args and 0 <= start(s) < start(s.args["from_"])]
    return ParsedQuery(tokens, tree, scopes, sorted(selects, key=start))


def start(node: exp.Expr) -> int:
    """The offset of a name, a function call, a SELECT, a FROM or a JOIN. It is -1 where none is known."""
    return int(node.meta.get("start", -1))


def relations(select: exp.Select) -> list[exp.Expr]:
    """The tables and subqueries that a SELECT reads: that of its FROM, then that of each join."""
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
