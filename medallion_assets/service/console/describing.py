"""SHOW TABLES, DESCRIBE and DESCRIBE HISTORY in `medallion sql`. None of them shows a value from a row."""

from typing import Any

import pyarrow as pa

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.rule_history import summary_in
from medallion_assets.service.console.masking import sensitive_positions
from medallion_assets.service.console.session import Session
from medallion_assets.service.masking.masks import mask_of_stored
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.reading.history import commits_of

_HISTORY_COLUMNS = pa.schema(
    {
        "version": pa.int64(),
        "timestamp": pa.timestamp("us", "UTC"),
        "operation": pa.string(),
        "rows_written": pa.int64(),
        "rows_quarantined": pa.int64(),
        "run_id": pa.string(),
    }
)


def show_tables(session: Session) -> Any:
    return pa.table({"name": pa.array(session.lake.tables(only_readable=True), pa.string())})


def describe(session: Session, tokens: Tokens) -> Any:
    """The result of a DESCRIBE, as an Arrow table. `tokens` are those after that word."""
    is_history = tokens.word(1) not in (None, ".") and bool(tokens.take("HISTORY"))
    if tokens.word(1) not in (None, "."):
        tokens.take("TABLE")
    if tokens.word() in ("DETAIL", "EXTENDED", "FORMATTED", "QUERY") and tokens.word(1) not in (None, "."):
        tokens.unsupported(f"DESCRIBE {tokens.word()}", "There are DESCRIBE t and DESCRIBE HISTORY t.")
    line, parts = tokens.source_location, tokens.dotted_name()
    name = session.naming.resolve(parts, line)
    session = session.naming_first([name])
    is_view = name in session.views or (len(parts) == 1 and parts[0].lower() in session.views)
    is_computed = is_view or session.is_derived(name)
    if is_history and is_computed:
        raise DefinitionError(f"{'.'.join(parts)} is not a stored table, so it has no history.")
    if is_history:
        return _history(session, name, tokens)
    tokens.finish()
    if is_computed:
        query = "SELECT * FROM " + ".".join(f"`{part}`" for part in parts)
        schema, partition_by = session.query(query, line).schema, []
        sensitive = sensitive_positions(session, query, line)
    else:
        table, mask = session.open(name, f"{name} "), mask_of_stored(session.lake, [name])
        schema, partition_by = shown(table.schema), table.partition_by
        sensitive = {position for position, column in enumerate(schema.names) if mask.covers(column)}
    return pa.table(
        {
            "col_name": schema.names,
            "data_type": [field.dataType.simpleString() for field in schema],
            "nullable": [field.nullable for field in schema],
            "partition": [field.name in partition_by for field in schema],
            "sensitive": [position in sensitive for position in range(len(schema))],
            "comment": pa.array([field.metadata.get("comment") for field in schema], pa.string()),
        }
    )


def _history(session: Session, name: str, tokens: Tokens) -> Any:
    """A row for each version, newest first. A commit's parameters are left out, since a condition may quote a row."""
    limit = None
    if tokens.take("LIMIT"):
        limit = int(tokens.next().value) if (tokens.word() or "").isdecimal() else tokens.unexpected("a number")
    tokens.finish()
    rows: list[dict[str, Any]] = []
    for commit in commits_of(session.open(name, f"{name} ")):
        if len(rows) == limit:
            break
        row = {"version": commit.version, "timestamp": commit.time, "operation": commit.operation}
        if summary := summary_in(commit.info):
            row |= summary.counts | {"operation": summary.operation, "run_id": summary.run_id}
        rows.append(row)
    return pa.Table.from_pylist(rows, _HISTORY_COLUMNS)
