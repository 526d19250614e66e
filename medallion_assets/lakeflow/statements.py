"""The statements of a Lakeflow pipeline, parsed as far as their queries."""

from dataclasses import dataclass, field
from typing import Literal

from medallion_assets.lakeflow.columns import ColumnList, read_columns
from medallion_assets.lakeflow.naming import Naming
from medallion_assets.lakeflow.tokens import Tokens
from medallion_assets.model.origin import Origin
from medallion_quality.errors import DefinitionError
from medallion_quality.versions import Selection, Versions

Kind = Literal["streaming", "materialized", "view"]
_KINDS: dict[str, Kind] = {
    "STREAMING TABLE": "streaming",
    "STREAMING LIVE TABLE": "streaming",
    "INCREMENTAL LIVE TABLE": "streaming",
    "MATERIALIZED VIEW": "materialized",
    "LIVE TABLE": "materialized",
    "STREAMING LIVE VIEW": "view",
    "LIVE VIEW": "view",
}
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


@dataclass
class Clauses:
    """What stands between a table's name and its query."""

    listed: ColumnList = field(default_factory=ColumnList)
    comment: str | None = None
    properties: dict[str, str] = field(default_factory=dict)
    partition_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Text:
    """A query as it was written, and where."""

    sql: str
    origin: Origin


@dataclass(frozen=True)
class Dataset:
    """A CREATE statement for a table or view. A streaming table has no `query` if only flows fill it."""

    name: str
    kind: Kind
    clauses: Clauses
    query: Text | None
    statement: Tokens


@dataclass(frozen=True)
class FlowInto:
    """A statement that adds a flow to the table `target`. `name` is None for APPLY CHANGES, which has none."""

    name: str | None
    target: str
    query: Text
    statement: Tokens
    once: bool = False
    versions: Versions | None = None


def parse(tokens: Tokens, naming: Naming) -> Dataset | FlowInto:
    statement = tokens.part(0)
    if tokens.take("APPLY CHANGES INTO", "AUTO CDC INTO"):
        return _changes(tokens, None, False, naming)
    if tokens.take("CREATE"):
        tokens.take("OR REFRESH", "OR REPLACE")
        if tokens.take("FLOW"):
            return _flow(tokens, naming)
        temporary = tokens.take("TEMPORARY", "TEMP")
        tokens.take("PRIVATE")
        if spelled := tokens.take(*_KINDS, *(["VIEW"] if temporary else [])):
            tokens.take("IF NOT EXISTS")
            name = naming.resolve(tokens.dotted_name(), statement.origin)
            clauses = read_clauses(tokens)
            query = _rest(tokens) if tokens.take("AS") or tokens.word() in ("SELECT", "WITH") else None
            tokens.finish()
            return Dataset(name, _KINDS.get(spelled, "view"), clauses, query, statement)
    statement.unsupported(
        " ".join(token.value for token in tokens.tokens[: tokens.at + (1 if tokens.at else 2)]),
        "A pipeline has CREATE STREAMING TABLE, MATERIALIZED VIEW, TEMPORARY VIEW and FLOW; medallion sql runs others.",
    )


def read_clauses(tokens: Tokens) -> Clauses:
    clauses = Clauses(read_columns(tokens.bracketed()) if tokens.sees("(") else ColumnList())
    while True:
        if tokens.take("COMMENT"):
            clauses.comment = tokens.string()
        elif tokens.take("PARTITIONED BY"):
            clauses.partition_by = tokens.bracketed().names()
        elif tokens.take("CLUSTER BY"):
            hint = tokens.take("AUTO", "NONE") or ", ".join(tokens.bracketed().names())
            clauses.properties["medallion.clusterBy"] = hint
        elif tokens.take("TBLPROPERTIES"):
            for entry in tokens.bracketed().split():
                key = entry.next().value if entry.sees_string() else ".".join(entry.dotted_name())
                entry.take("=")
                clauses.properties[key] = entry.string() if entry.sees_string() else entry.text
        elif not tokens.take("USING DELTA"):
            return clauses


def _rest(tokens: Tokens) -> Text:
    if not tokens:
        tokens.unexpected("a query")
    origin = tokens.origin
    return Text(tokens.until().text, origin)


def _flow(tokens: Tokens, naming: Naming) -> FlowInto:
    name = tokens.dotted_name()[-1].lower()
    if tokens.take("COMMENT"):
        tokens.string()
    tokens.expect("AS")
    verb = tokens.expect("INSERT", "AUTO CDC", "APPLY CHANGES")
    once = "ONCE" in tokens.expect("ONCE INTO", "INTO ONCE", "INTO")
    if verb != "INSERT":
        return _changes(tokens, name, once, naming)
    target = naming.resolve(tokens.dotted_name(), tokens.origin)
    tokens.expect("BY NAME")
    if tokens.sees("REPLACE"):
        tokens.finish()
    return FlowInto(name, target, _rest(tokens), tokens.part(0), once)


def _changes(tokens: Tokens, name: str | None, once: bool, naming: Naming) -> FlowInto:
    statement = tokens.part(0)
    target = naming.resolve(tokens.dotted_name(), tokens.origin)
    tokens.expect("FROM")
    if tokens.sees("SNAPSHOT") and tokens.word(1) != "KEYS":
        tokens.unsupported("FROM SNAPSHOT")
    origin = tokens.origin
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
            sequence = _sequence(tokens.until(*_CHANGE_CLAUSES))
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
    return FlowInto(name, target, Text(sql, origin), statement, once, versions)


def _sequence(tokens: Tokens) -> tuple[str, ...]:
    """The expressions of SEQUENCE BY. A STRUCT is taken apart, so that a NULL in any part is seen."""
    whole = tokens.text
    if tokens.take("STRUCT") or tokens.sees("("):
        parts = tokens.bracketed().split()
        if not tokens:
            return tuple(part.until("AS").text for part in parts)
    return (whole,) if whole else ()


def _selection(tokens: Tokens) -> Selection:
    excluded = bool(tokens.take("*"))
    tokens.take("EXCEPT")
    names = (tokens.bracketed() if tokens.sees("(") else tokens).names()
    tokens.finish()
    return Selection(names, excluded)
