"""Parsing the statements that declare a Lakeflow pipeline's tables, views and flows.

Each function here is given the tokens of a statement, and passes those of the part that it reads.
"""

from dataclasses import dataclass, replace
from typing import Literal

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import ColumnList, read_columns
from medallion_assets.frontends.lakeflow.project.declarations import Clauses, Dataset, DatasetKind, FlowInto
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.query import Functions
from medallion_assets.frontends.lakeflow.sql.sql_body import sql_body, without_aliases
from medallion_assets.model.errors import ErrorAtLine
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.errors import DefinitionError

# Clauses that are recorded in a table's properties, and have no effect.
CLUSTER_PROPERTY, LOCATION_PROPERTY = "medallion.clusterBy", "medallion.unapplied.location"
_KINDS: dict[str, DatasetKind] = {
    "STREAMING TABLE": "streaming",
    "STREAMING LIVE TABLE": "streaming",
    "INCREMENTAL LIVE TABLE": "streaming",
    "MATERIALIZED VIEW": "materialized",
    "LIVE TABLE": "materialized",
    "STREAMING LIVE VIEW": "view",
    "LIVE VIEW": "view",
    "STREAMING VIEW": "view",
    # A view that others can query has to be a table in a lake.
    "VIEW": "materialized",
}
# The clauses of AUTO CDC. Each runs until the next one starts.
_CHANGE_CLAUSES = (
    "KEYS",
    "WHERE",
    "IGNORE NULL",
    "APPLY AS",
    "SEQUENCE BY",
    "SYSTEM SEQUENCE",
    "COLUMNS",
    "STORED AS",
    "TRACK HISTORY",
)


@dataclass(frozen=True)
class Scope:
    """What the names in a statement mean. `naming` completes those of tables, and Python registered the `functions`."""

    naming: Naming
    functions: Functions | None = None


def parse(tokens: Tokens, scope: Scope) -> list[Dataset | FlowInto]:
    """Return the table, view or flow that a statement declares. Raise `DefinitionError` for any other statement.

    A streaming table with a FLOW clause gives both a table and a flow.
    """
    statement = tokens.part(0)
    if tokens.take("APPLY CHANGES INTO", "AUTO CDC INTO"):
        return [_changes(tokens, None, _target(tokens, scope), False, scope)]
    if tokens.take("CREATE"):
        tokens.take("OR REFRESH", "OR REPLACE")
        if tokens.take("FLOW"):
            return [_flow(tokens, scope)]
        temporary = tokens.take("TEMPORARY", "TEMP")
        tokens.take("PRIVATE")
        if spelled := tokens.take(*_KINDS):
            kind = "view" if temporary and spelled == "VIEW" else _KINDS[spelled]
            return _dataset(tokens, kind, scope)
    words_to_quote = tokens.at + 1 if tokens.at else 2
    statement.unsupported(
        " ".join(token.value for token in tokens.tokens[:words_to_quote]),
        "A pipeline creates streaming tables, views and flows; medallion sql runs other statements.",
    )


def read_clauses(tokens: Tokens) -> Clauses:
    """Read what stands between a table's name and its query: its columns, COMMENT, PARTITIONED BY and the like."""
    clauses = Clauses(read_columns(tokens.bracketed()) if tokens.sees("(") else ColumnList())
    while True:
        if tokens.take("COMMENT"):
            clauses.comment = tokens.string()
        elif tokens.take("PARTITIONED BY"):
            clauses.partition_by = tokens.bracketed().names()
        elif tokens.take("CLUSTER BY"):
            hint = tokens.take("AUTO", "NONE") or ", ".join(tokens.bracketed().names())
            clauses.properties[CLUSTER_PROPERTY] = hint
        elif tokens.take("LOCATION"):
            clauses.properties[LOCATION_PROPERTY] = tokens.string()
        elif tokens.take("TBLPROPERTIES"):
            for entry in tokens.bracketed().split():
                key = entry.next().value if entry.sees_string() else ".".join(entry.dotted_name())
                entry.take("=")
                clauses.properties[key] = entry.string() if entry.sees_string() else entry.text
        elif tokens.take("REFRESH POLICY"):  # It says how a view's rows are computed, and not which they are.
            tokens.expect("AUTO", "INCREMENTAL STRICT", "INCREMENTAL", "FULL")
        elif not tokens.take("USING DELTA"):
            return clauses


def _dataset(tokens: Tokens, kind: DatasetKind, scope: Scope) -> list[Dataset | FlowInto]:
    """Read the rest of CREATE … TABLE or CREATE … VIEW, from the name on."""
    location = tokens.part(0).source_location
    tokens.take("IF NOT EXISTS")
    naming = scope.naming.with_defaults() if kind == "view" else scope.naming
    name = naming.resolve(tokens.dotted_name(), location)
    clauses = read_clauses(tokens)
    listed = clauses.listed
    listed.foreign_keys = [
        replace(key, table=tuple(naming.resolve(key.table, key.location).split("."))) for key in listed.foreign_keys
    ]
    if kind == "streaming" and tokens.take("FLOW"):
        return [Dataset(name, kind, clauses, None, location), _inline_flow(tokens, name, scope)]
    if not (tokens.take("AS") or tokens.word() in ("SELECT", "WITH")):
        tokens.finish()
        return [Dataset(name, kind, clauses, None, location)]
    if not tokens:
        tokens.unexpected("a query")
    body = sql_body(tokens.text, tokens.source_location, scope.naming, scope.functions)
    if kind == "materialized" and body.streams:
        raise ErrorAtLine(location, f"{name} is recomputed, so it cannot read a STREAM. Make it a STREAMING TABLE.")
    listed.expectations = [without_aliases(rule, tokens, scope.naming) for rule in listed.expectations]
    return [Dataset(name, kind, clauses, body, location)]


def _flow(tokens: Tokens, scope: Scope) -> FlowInto:
    """Read the rest of CREATE FLOW, from the flow's name on."""
    name = tokens.dotted_name()[-1].lower()
    if tokens.take("COMMENT"):
        tokens.string()
    tokens.expect("AS")
    verb = tokens.expect("INSERT", "AUTO CDC", "APPLY CHANGES")
    once = "ONCE" in tokens.expect("ONCE INTO", "INTO ONCE", "INTO")
    read_rest = _insert if verb == "INSERT" else _changes
    return read_rest(tokens, name, _target(tokens, scope), once, scope)


def _inline_flow(tokens: Tokens, target: str, scope: Scope) -> FlowInto:
    """Read the rest of CREATE STREAMING TABLE, after the word FLOW."""
    if tokens.sees("REPLACE"):
        tokens.unsupported(f"FLOW REPLACE {tokens.word(1)}")
    read_rest = _insert if tokens.expect("INSERT", "AUTO CDC") == "INSERT" else _changes
    return read_rest(tokens, None, target, bool(tokens.take("ONCE")), scope)


def _target(tokens: Tokens, scope: Scope) -> str:
    return scope.naming.resolve(tokens.dotted_name(), tokens.source_location)


def _insert(tokens: Tokens, name: str | None, target: str, once: bool, scope: Scope) -> FlowInto:
    """Read the rest of a flow that inserts rows, from BY NAME on."""
    tokens.expect("BY NAME")
    if tokens.sees("REPLACE"):
        tokens.finish()
    if not tokens:
        tokens.unexpected("a query")
    body = sql_body(tokens.text, tokens.source_location, scope.naming, scope.functions)
    return FlowInto(name, target, body, tokens.part(0).source_location, once)


def _changes(tokens: Tokens, name: str | None, target: str, once: bool, scope: Scope) -> FlowInto:
    """Read the rest of AUTO CDC, or of its older spelling APPLY CHANGES, from the word FROM on."""
    statement = tokens.part(0)
    tokens.expect("FROM")
    if tokens.sees("SNAPSHOT") and tokens.word(1) != "KEYS":
        tokens.unsupported("FROM SNAPSHOT")
    location = tokens.source_location
    sql = f"SELECT * FROM {tokens.until('KEYS').text}"
    tokens.expect("KEYS")
    keys = tokens.bracketed().names()
    sequence: tuple[str, ...] = ()
    delete_when, stored, tracked = None, Selection(), Selection()
    truncate_when, ignore_nulls = None, None
    scd_type: Literal[1, 2] = 1
    while tokens:
        if tokens.take("WHERE"):
            sql += f" WHERE {tokens.until(*_CHANGE_CLAUSES).text}"
        elif tokens.take("APPLY AS DELETE WHEN"):
            delete_when = tokens.until(*_CHANGE_CLAUSES).text
        elif tokens.take("APPLY AS TRUNCATE WHEN"):
            truncate_when = tokens.until(*_CHANGE_CLAUSES).text
        elif tokens.take("IGNORE NULL UPDATES"):
            ignore_nulls = _selection(tokens.until(*_CHANGE_CLAUSES)) if tokens.take("ON") else Selection()
        elif tokens.take("SEQUENCE BY"):
            sequence = read_sequence(tokens.until(*_CHANGE_CLAUSES))
        elif tokens.take("COLUMNS"):
            stored = _selection(tokens.until(*_CHANGE_CLAUSES))
        elif tokens.take("STORED AS SCD TYPE"):
            scd_type = 1 if tokens.expect("1", "2") == "1" else 2
        elif tokens.take("TRACK HISTORY ON"):
            tracked = _selection(tokens.until(*_CHANGE_CLAUSES))
        else:
            tokens.finish()
    if not sequence:
        tokens.unexpected("SEQUENCE BY")
    try:
        versions = Versions(keys, sequence, scd_type, delete_when, stored, tracked, truncate_when, ignore_nulls)
    except DefinitionError as error:
        statement.fail(str(error))
    return FlowInto(
        name, target, sql_body(sql, location, scope.naming, scope.functions), statement.source_location, once, versions
    )


def read_sequence(tokens: Tokens) -> tuple[str, ...]:
    """Read the expressions of SEQUENCE BY. A STRUCT is taken apart, so that a NULL in any part is seen."""
    expression = tokens.text
    if tokens.take("STRUCT") or tokens.sees("("):
        parts = tokens.bracketed().split()
        if not tokens:
            return tuple(part.until("AS").text for part in parts)
    return (expression,) if expression else ()


def _selection(tokens: Tokens) -> Selection:
    """Read a choice of columns: `a, b`, or `* EXCEPT (a, b)`."""
    if tokens.sees("EXCEPT ("):
        tokens.unexpected("* before EXCEPT")
    excluded = bool(tokens.take("*"))
    if excluded and tokens:
        tokens.expect("EXCEPT")
    names = (tokens.bracketed() if tokens.sees("(") else tokens).names()
    tokens.finish()
    return Selection(names, excluded)
