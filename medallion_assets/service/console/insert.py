"""INSERT INTO in `medallion sql`. `Tokens` is a cursor on a statement's text: `sees` looks ahead, `take` consumes."""

from collections.abc import Sequence

from pyspark.sql import types as T

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.catalog.lineage.statements import record_copy
from medallion_assets.model.errors import Refused
from medallion_assets.service.console import constraints
from medallion_assets.service.console.session import Session
from medallion_assets.service.console.writing import cast_to_schema, require_not_kept_by_pipeline
from medallion_assets.update.commit import commit_write
from medallion_assets.update.validation.partition_files import stage_partitioned, with_null_for_empty_partitions
from medallion_quality.spelling import counted, type_name
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.errors import Conflict


def insert_into(session: Session, table: TableVersion, tokens: Tokens) -> str:
    """Append rows to the table. `tokens` are those after its name. Returns a line on what was done."""
    require_not_kept_by_pipeline(table.name, table)
    names = table.schema.names
    has_column_list = tokens.sees("(") and tokens.word(1) not in ("SELECT", "WITH", "VALUES")
    if has_column_list:
        names = [constraints.stored_column_name(table, name) for name in tokens.bracketed().names()]
    by_name = tokens.take("BY NAME")
    line_of_query = tokens.source_location
    fields = [table.schema[name] for name in names]
    text = _values_query(tokens, fields) if tokens.take("VALUES") else tokens.text
    query = session.query(text, line_of_query)
    if by_name:
        names = [constraints.stored_column_name(table, name) for name in query.columns]
    with Update(session.lake, table.name) as update:
        # Delta reads an empty string in a partition column as NULL, so constraints have to see it as NULL.
        rows = with_null_for_empty_partitions(cast_to_schema(query, names, table.schema), table.partition_by)
        files = stage_partitioned(update, session.engine, rows, table.partition_by)
        write = Write(table.name, table.schema, files, partition_by=table.partition_by)
        if update.before is None or update.before.schema != table.schema:
            raise Conflict(f"{table.name} was changed by another writer meanwhile. Nothing was written.")
        record_copy(session.lake, table.name, session.tables_read_by(text, line_of_query))
        commit_write(update, session.engine, write)
    return f"Inserted {counted(sum(file.rows for file in files), 'row')} into {table.name}."


def _values_query(tokens: Tokens, fields: Sequence[T.StructField]) -> str:
    """A SELECT for the rows of INSERT … VALUES, with each value cast to its column's type.

    Without those casts, the engine would first have to find one type for a column that has both 1 and '100'.
    """
    rows = []
    for row in tokens.split():
        # A row is `(1, 'a')` or, without brackets, a single value that runs to the row's end.
        values = row.bracketed().split() if row.sees("(") else [row.until()]
        row.finish()  # Refuses any text that is left over.
        if len(values) != len(fields):
            raise Refused(
                f"takes {len(fields)} columns here ({', '.join(f.name for f in fields)}), and a row has {len(values)}."
            )
        rows.append(
            ", ".join(f"CAST(({v.text}) AS {type_name(f.dataType)})" for v, f in zip(values, fields, strict=True))
        )
    return "SELECT * FROM VALUES " + ", ".join(f"({row})" for row in rows)
