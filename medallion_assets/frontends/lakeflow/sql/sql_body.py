"""A SQL query as the body of a table, a view or a flow."""

from dataclasses import replace

from sqlglot import exp

from medallion_assets.analysis.sql.stream_use import why_query_not_incremental
from medallion_assets.analysis.sql.syntax import parse_query, relations
from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.frontends.lakeflow.project.declarations import Body
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.file_metadata import resolve_file_metadata, wants_details
from medallion_assets.frontends.lakeflow.sql.query import Functions, SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER, find_references
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.rules.expectations import Expectation


def sql_body(sql: str, origin: SourceLocation, naming: Naming, functions: Functions | None = None) -> Body:
    template = find_references(sql, origin, naming)
    files = [n for n, reference in enumerate(template.references) if reference.is_landed]
    streams = [f"{PLACEHOLDER}{n}" for n, reference in enumerate(template.references) if reference.stream]
    text = resolve_file_metadata(template) if files else template.text
    reason = why_query_not_incremental(parse_query(text, origin), streams) if streams else None
    return Body(
        template.references,
        lambda rescued: SqlQuery(text, origin, files, rescued, functions),
        reason.when_loaded if reason else None,
        keeps_order=streams == [f"{PLACEHOLDER}0"] and not reason,
        wants_file_details=wants_details(text),
        keeps_values=len(template.references) == 1 and _selects_all_of_a_table(text, origin),
    )


def _selects_all_of_a_table(sql: str, origin: SourceLocation) -> bool:
    """Whether a query is `SELECT * FROM t`, with at most a WHERE."""
    if not sql.startswith("SELECT * FROM "):
        return False
    select = parse_query(sql, origin).tree
    clauses = {name for name, value in select.args.items() if value}
    if not isinstance(select, exp.Select) or not clauses <= {"expressions", "from_", "where"}:
        return False
    table = select.args["from_"].this
    return isinstance(table, exp.Table) and not table.args.get("pivots") and not table.alias_column_names


def without_aliases(rule: Expectation, query: Tokens, naming: Naming) -> Expectation:
    """The rule, with `city` for `e.city` where the query gives the `city` of its relation `e` under that name."""
    tokens = Tokens.of(rule.condition, query.origin).tokens
    if not any(token.word == "." for token in tokens):
        return rule
    select = parse_query(find_references(query.text, query.origin, naming).text, query.origin).tree
    if not isinstance(select, exp.Select) or not select.args.get("from_"):
        return rule
    aliases = {relation.alias_or_name.lower() for relation in relations(select)}
    aliases -= {item.alias_or_name.lower() for item in select.expressions}  # Those may be structs.
    given = {(item.table.lower(), item.name.lower()) for item in select.expressions if isinstance(item, exp.Column)}
    given |= {("", "*")} if any(isinstance(item, exp.Star) for item in select.expressions) else set()
    edits = []
    for n, (first, dot, second) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        alias, column = first.value.lower(), second.value.lower()
        is_qualifier = first.is_name and dot.word == "." and (n == 0 or tokens[n - 1].word != ".")
        if is_qualifier and alias in aliases and given & {(alias, column), ("", column), (alias, "*"), ("", "*")}:
            edits.append((first.start, second.start, ""))
    return replace(rule, condition=splice(rule.condition, edits))
