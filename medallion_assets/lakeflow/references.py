"""The tables, streams and files that a query reads. Each is replaced by a numbered placeholder."""

import re
from dataclasses import dataclass

from sqlglot import exp

from medallion_assets.lakeflow.naming import Naming
from medallion_assets.lakeflow.syntax import parse_query
from medallion_assets.lakeflow.tokens import Tokens, splice
from medallion_assets.model.origin import Origin
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import INTERNAL, identifier

PLACEHOLDER = f"{INTERNAL}input_"
_FILE_FUNCTIONS = ("READ_FILES", "CLOUD_FILES")
_UNSUPPORTED_SOURCE = re.compile(r"READ_\w+|EVENT_LOG|TABLE_CHANGES|CLOUD_FILES_STATE|IDENTIFIER")
_UNSUPPORTED_CLAUSES = ("DELAY OF", "VERSION AS OF", "TIMESTAMP AS OF", "SYSTEM_TIME AS OF")


@dataclass(frozen=True)
class Reference:
    """A table's `name`, or else the `call` of a function that reads files."""

    stream: bool
    name: str | None = None
    call: Tokens | None = None


@dataclass(frozen=True)
class Template:
    text: str
    references: list[Reference]
    origin: Origin


def find_references(text: str, origin: Origin, naming: Naming) -> Template:
    tokens = Tokens.of(text, origin)
    special, plain = _take_out_streams(tokens)
    query = parse_query(plain, origin)
    if not isinstance(query.tree, exp.Query | exp.Values) or query.tree.find(exp.DML, exp.Into):
        tokens.unexpected("a query")
    cte_reads = set()
    for scope in query.scopes:
        ctes = {name.lower() for name in scope.cte_sources}
        cte_reads |= {id(table) for table in scope.tables if not table.db and table.name.lower() in ctes}
    named = [table for table in query.tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier | exp.Dot)]
    tables = [table for table in named if id(table) not in cte_reads]
    references: list[Reference] = []
    edits = []
    for table in sorted(tables, key=lambda table: _span(table.parts)):
        start, end = _span(table.parts)
        reference = special.pop(start, Reference(stream=False))
        if reference.call is None:
            name = naming.resolve([part.name for part in table.parts], tokens.origin_at(start))
            reference = Reference(reference.stream, name)
        alias = "" if table.alias or table.args.get("sample") else f" AS {identifier(table.name)}"
        edits.append((start, end, f"{PLACEHOLDER}{len(references)}{alias}"))
        references.append(reference)
    for start in special:
        raise DefinitionError(
            f"{tokens.origin_at(start)}: STREAM of a CTE is not supported. Put STREAM inside the CTE."
        )
    qualified = {tuple(part.name.lower() for part in table.parts[-2:]) for table in tables}
    for column in query.tree.find_all(exp.Column):  # As in sales.orders.id, where only `orders` will be known.
        if len(column.parts) > 2 and (column.db.lower(), column.table.lower()) in qualified:
            edits.append((_span(column.parts[:1])[0], _span(column.parts[-2:-1])[0], ""))
    return Template(splice(plain, edits), references, origin)


def _take_out_streams(tokens: Tokens) -> tuple[dict[int, Reference], str]:
    """Blank out STREAM and the file functions' arguments. Every other character keeps its position."""
    special, edits = {}, []

    def blank(first: int, last: int) -> None:
        if first <= last:
            start, end = tokens.tokens[first].start, tokens.tokens[last].end
            edits.append((start, end, re.sub(r"[^\n]", " ", tokens.source[start:end])))

    while tokens:
        if clause := next(filter(tokens.sees, _UNSUPPORTED_CLAUSES), None):
            tokens.unsupported("WATERMARK" if clause == "DELAY OF" else clause)
        if tokens.next().word not in ("FROM", "JOIN") and not (tokens.word(-1) == "," and tokens.sees("STREAM (")):
            continue
        first = tokens.at
        is_keyword = tokens.word(1) not in (None, ".", ",", ")", "AS", "WHERE", "JOIN", "ON", "GROUP", "ORDER", "LIMIT")
        stream = bool(is_keyword and tokens.take("STREAM"))
        bracket = bool(stream and tokens.take("("))
        start, function = tokens.at, tokens.word() if tokens.word(1) == "(" else None
        if function and _UNSUPPORTED_SOURCE.fullmatch(function) and function not in _FILE_FUNCTIONS:
            tokens.unsupported(f"{function.lower()}()")
        if function in _FILE_FUNCTIONS:
            tokens.next()
            tokens.bracketed()
            reference = Reference(stream or function == "CLOUD_FILES", call=tokens.part(start, tokens.at))
            blank(start + 1, tokens.at - 1)
        elif stream:
            if function or tokens.word() in ("SELECT", "WITH"):
                tokens.unsupported("STREAM of a query or function", "Put STREAM before the table's name.")
            tokens.dotted_name()
            reference = Reference(stream=True)
        else:
            continue
        special[tokens.tokens[start].start] = reference
        blank(first, start - 1)
        if bracket:
            tokens.expect(")")
            blank(tokens.at - 1, tokens.at - 1)
        if tokens.sees("WITH ("):
            tokens.unsupported("WITH (…) after STREAM")
    tokens.at = 0
    return special, splice(tokens.source, edits)


def _span(parts: list[exp.Expr] | list[exp.Identifier]) -> tuple[int, int]:
    return parts[0].meta["start"], parts[-1].meta["end"] + 1
