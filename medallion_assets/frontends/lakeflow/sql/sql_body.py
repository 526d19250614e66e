"""Turning a SQL query into the body of a table, a view or a flow: what is known of the query before it runs."""

from dataclasses import replace

from medallion_assets.analysis.sql.select_lists import only_filters_a_table, returns_column_of
from medallion_assets.analysis.sql.stream_use import why_query_not_incremental
from medallion_assets.analysis.sql.syntax import parse_query
from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.frontends.lakeflow.project.declarations import Body
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.file_metadata import has_rescued_data, resolve_file_metadata, wants_details
from medallion_assets.frontends.lakeflow.sql.query import Functions, SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER, find_references
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.rules.expectations import Expectation


def sql_body(sql: str, location: SourceLocation, naming: Naming, functions: Functions | None = None) -> Body:
    """Return what the query reads and what it does to its streams, with the means to run it. No engine is needed."""
    template = find_references(sql, location, naming)
    files = [n for n, reference in enumerate(template.references) if reference.is_landed]
    rescuing = [n for n in files if has_rescued_data(template.references[n].files)]
    streams = [f"{PLACEHOLDER}{n}" for n, reference in enumerate(template.references) if reference.stream]
    text = resolve_file_metadata(template) if files else template.text
    reason = why_query_not_incremental(parse_query(text, location), streams) if streams else None
    selects_all_of_one_input = len(template.references) == 1 and text.startswith("SELECT * FROM ")
    return Body(
        template.references,
        lambda rescued: SqlQuery(text, location, files, files if rescued else rescuing, functions),
        reason.when_loaded if reason else None,
        keeps_order=streams == [f"{PLACEHOLDER}0"] and not reason,
        wants_file_details=wants_details(text),
        keeps_values=selects_all_of_one_input and only_filters_a_table(parse_query(text, location)),
    )


def without_aliases(rule: Expectation, query: Tokens, naming: Naming) -> Expectation:
    """Return the rule without the aliases of the query's tables in its condition.

    Lakeflow allows the rule `e.city IS NOT NULL` on `SELECT e.city FROM events e`. Here a rule is applied to the
    query's result, which has no `e`, so the rule becomes `city IS NOT NULL`.
    """
    tokens = Tokens.of(rule.condition, query.source_location).tokens
    if not any(token.word == "." for token in tokens):
        return rule
    parsed = parse_query(find_references(query.text, query.source_location, naming).text, query.source_location)
    edits = []
    for n, (alias, dot, column) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        starts_dotted_name = alias.is_name and dot.word == "." and (n == 0 or tokens[n - 1].word != ".")
        if starts_dotted_name and returns_column_of(parsed, alias.value.lower(), column.value.lower()):
            edits.append((alias.start, column.start, ""))
    return replace(rule, condition=splice(rule.condition, edits))
