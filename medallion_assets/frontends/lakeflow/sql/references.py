"""The tables, streams and files that a query reads. Each is replaced by a numbered placeholder."""

import re
from dataclasses import dataclass, replace

from sqlglot import exp

from medallion_assets.analysis.sql.syntax import parse_query
from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.frontends.lakeflow.project.declarations import FileRead, Reference
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import INTERNAL, identifier

PLACEHOLDER = f"{INTERNAL}input_"
_FILE_FUNCTIONS = ("READ_FILES", "CLOUD_FILES")
_FILE_FORMATS = ("csv", "json", "parquet", "delta", "excel", "avro", "orc", "text", "xml", "binaryfile")
_UNSUPPORTED_SOURCE = re.compile(r"READ_\w+|EVENT_LOG|TABLE_CHANGES|CLOUD_FILES_STATE|IDENTIFIER")
_UNSUPPORTED_CLAUSES = ("VERSION AS OF", "TIMESTAMP AS OF", "SYSTEM_TIME AS OF")
_TIME_UNIT = re.compile(r"(YEAR|MONTH|WEEK|DAY|HOUR|MINUTE|(MILLI|MICRO)?SECOND)S?")


@dataclass(frozen=True)
class Template:
    """A query with a placeholder for each of its `references`."""

    text: str
    references: list[Reference]
    origin: SourceLocation


def find_references(text: str, origin: SourceLocation, naming: Naming) -> Template:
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
        reference = special.pop(start, Reference(False, tokens.origin_at(start)))
        if reference.files is None:
            reference = _named(reference, [part.name for part in table.parts], naming)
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


def _named(reference: Reference, parts: list[str], naming: Naming) -> Reference:
    """A table, or files that are named as in json.`/landing/orders`."""
    if len(parts) == 2 and parts[0].lower() in _FILE_FORMATS and re.search(r"[/.]", parts[1]):
        return replace(reference, files=FileRead(parts[1], (("format", parts[0]),), "spark"))
    return replace(reference, name=naming.resolve(parts, reference.origin), bare=len(parts) == 1)


def _take_out_streams(tokens: Tokens) -> tuple[dict[int, Reference], str]:
    """Blank out STREAM, watermarks and the file functions' arguments. Every other character keeps its position."""
    special, edits = {}, []

    def blank(first: int, last: int) -> None:
        if first <= last:
            start, end = tokens.tokens[first].start, tokens.tokens[last].end
            edits.append((start, end, re.sub(r"[^\n]", " ", tokens.source[start:end])))

    while tokens:
        if clause := next(filter(tokens.sees, _UNSUPPORTED_CLAUSES), None):
            tokens.unsupported(clause)
        if tokens.sees("WATERMARK") and (length := _watermark_length(tokens.part(tokens.at))):
            blank(tokens.at, tokens.at + length - 1)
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
            call = tokens.part(start, tokens.at)
            reference = Reference(stream or function == "CLOUD_FILES", call.origin, files=_file_read(call))
            blank(start + 1, tokens.at - 1)
        elif stream:
            if function or tokens.word() in ("SELECT", "WITH"):
                tokens.unsupported("STREAM of a query or function", "Put STREAM before the table's name.")
            reference = Reference(True, tokens.origin)
            tokens.dotted_name()
        else:
            continue
        special[tokens.tokens[start].start] = reference
        blank(first, start - 1)
        if bracket:
            tokens.expect(")")
            blank(tokens.at - 1, tokens.at - 1)
        if tokens.take("WITH ( SKIPCHANGECOMMITS )"):
            blank(tokens.at - 4, tokens.at - 1)
        elif tokens.sees("WITH ("):
            tokens.unsupported("WITH (…) after STREAM")
    tokens.at = 0
    return special, splice(tokens.source, edits)


def _watermark_length(tokens: Tokens) -> int:
    """How many tokens `WATERMARK column DELAY OF INTERVAL 1 HOUR` has, or 0 if these start otherwise."""
    if tokens.word(1) in (None, ",", ")", "FROM", "AS"):
        return 0
    tokens.until("DELAY OF INTERVAL", "FROM", "JOIN", ",")
    if not tokens.take("DELAY OF INTERVAL"):
        return 0
    tokens.next()
    while _TIME_UNIT.fullmatch(tokens.word() or "") or (tokens.word() or "").isdigit():
        tokens.next()
    return tokens.at


def _file_read(call: Tokens) -> FileRead:
    """The path and the options of `read_files(…)` or `cloud_files(…)`."""
    is_auto_loader = call.next().word == "CLOUD_FILES"
    arguments = call.bracketed().split() or call.unexpected("a path")
    path = arguments[0].string()
    arguments[0].finish()
    options: list[tuple[str, str]] = []
    for argument in arguments[1:]:
        if argument.take("MAP"):
            values = [_value(part) for part in argument.bracketed().split()]
            if len(values) % 2:
                argument.fail("map(…) needs a value for each option")
            options += zip(values[::2], values[1::2], strict=True)
        elif argument.sees_string():
            options.append(("format", _value(argument)))
        else:
            key = ".".join(argument.dotted_name())
            argument.expect("=>")
            options.append((key, _value(argument)))
    return FileRead(path, tuple(options), "auto_loader" if is_auto_loader else "read_files")


def _value(tokens: Tokens) -> str:
    value = tokens.string() if tokens.sees_string() else tokens.next().value
    tokens.finish()
    return value


def _span(parts: list[exp.Expr] | list[exp.Identifier]) -> tuple[int, int]:
    return parts[0].meta["start"], parts[-1].meta["end"] + 1
