"""Running the statements of `medallion sql`.

A query can read any table in the lake, and ALTER TABLE can change the constraints of any. CREATE and INSERT are only
for tables that no pipeline keeps, such as a small lookup table. So is DROP, unless it ends with PURGE.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from deltalake.exceptions import CommitFailedError
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import storable
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.sql.tokens import Tokens, statements
from medallion_assets.catalog.constraints import enforce
from medallion_assets.catalog.quarantine import is_quarantine
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.frontends.column_lists import ColumnList, length_limit, read_constraint, require_no_foreign_key
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import find_references
from medallion_assets.frontends.lakeflow.sql.statements import LOCATION_PROPERTY, read_clauses
from medallion_assets.model.builder import stored_properties
from medallion_assets.model.errors import Refused
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.service import constraints
from medallion_assets.update.commit import commit_write
from medallion_assets.update.inputs.tables import read_all_rows
from medallion_assets.update.validation.partition_files import stage_partitioned, with_null_for_empty_partitions
from medallion_quality import sail
from medallion_quality.engine_errors import (
    engine_message,
    uncastable_literal,
)
from medallion_quality.errors import QualityError, nearest
from medallion_quality.rules import conditions
from medallion_quality.rules.expectations import Expectation
from medallion_quality.spelling import counted, identifier, type_name
from medallion_resources.delta.alter import describe
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import Conflict

_RESOLVER = resolver_for({})


class Console:
    """Runs SQL statements on a lake. A table name without a schema is looked up in `schema`."""

    def __init__(self, lake: Lake, engine: Engine, schema: str) -> None:
        self._lake, self._engine, self._naming = lake, engine, Naming(schema)

    def run(self, text: str) -> Iterator[DataFrame | str]:
        """Yield each statement's rows, or a line on what it did. If one fails, those before it stay done."""
        for tokens in statements(text.removeprefix("\ufeff"), SourceLocation(Path("line"), 1)):
            verb = tokens.take("CREATE OR REPLACE TABLE", "CREATE TABLE", "INSERT INTO", "DROP TABLE", "ALTER TABLE")
            if verb is None:
                yield self._show_or_select(tokens)
                continue
            has_if_clause = bool(tokens.take("IF NOT EXISTS", "IF EXISTS"))
            tokens.take("TABLE")
            name = self._naming.resolve(tokens.dotted_name(), tokens.origin)
            try:
                with explained():
                    yield self._change_table(verb, name, has_if_clause, tokens)
            except Refused as refusal:
                raise Refused(f"{name} {refusal}") from None

    def _show_or_select(self, tokens: Tokens) -> DataFrame:
        if [token.value.upper() for token in tokens.tokens] == ["SHOW", "TABLES"]:
            return self._engine.spark.range(1).select(
                F.explode(F.lit(self._lake.tables()).cast("array<string>")).alias("name")
            )
        if tokens.word() not in ("SELECT", "WITH", "VALUES", "(", "FROM"):
            tokens.unsupported(
                " ".join(tokens.text.split()[:2]),
                "There are SELECT, SHOW TABLES, CREATE, INSERT INTO, ALTER and DROP TABLE.",
            )
        with explained():
            return self._query(tokens.text, tokens.origin)

    def _query(self, text: str, origin: SourceLocation) -> DataFrame:
        template = find_references(text, origin, self._naming)
        frames = []
        for reference in template.references:
            if reference.stream or reference.name is None:
                raise Refused("STREAM and read_files belong in a pipeline. Run them with medallion run.")
            frames.append(read_all_rows(self._engine, self._open(reference.name, f"{reference.name} ")))
        return SqlQuery(template.text, origin).frame(self._engine.spark, frames, _RESOLVER)

    def _open(self, name: str, subject: str = "") -> TableVersion:
        if table := self._lake.open(name):
            return table
        raise Refused(f"{subject}is not in the lake at {self._lake.root}. {nearest(name, self._lake.tables())}")

    def _change_table(self, verb: str, name: str, has_if_clause: bool, tokens: Tokens) -> str:
        """Run a CREATE, INSERT, ALTER or DROP. `has_if_clause` says that it has IF EXISTS or IF NOT EXISTS."""
        if verb == "DROP TABLE" and tokens.sees("PURGE") and self._lake.has_log(name):
            return self._drop(name, tokens)  # The table is not opened, so this works also if its log is damaged.
        exists = self._lake.open(name) is not None
        creates = verb.startswith("CREATE")
        if has_if_clause and creates and exists:
            return f"{name} exists already."
        if has_if_clause and not creates and not exists:
            return f"{name} does not exist."
        if creates:
            if exists and "REPLACE" not in verb:
                raise Refused("exists already. Use CREATE OR REPLACE TABLE to replace it.")
            return self._create(name, tokens)
        table = self._open(name)
        if verb == "ALTER TABLE":
            self._alter(table, tokens)
            return f"Altered {name}."
        if verb == "INSERT INTO":
            return self._insert(table, tokens)
        _require_no_pipeline(name, table, "To drop it with its progress all the same, end the statement with PURGE.")
        return self._drop(name, tokens)

    def _drop(self, name: str, tokens: Tokens) -> str:
        tokens.take("PURGE")
        tokens.finish()
        self._lake.drop(name)
        return f"Dropped {name}."

    def _create(self, name: str, tokens: Tokens) -> str:
        clauses = read_clauses(tokens)
        listed = clauses.listed
        require_no_foreign_key(listed)
        if LOCATION_PROPERTY in clauses.properties:
            tokens.unsupported("LOCATION", "A table is in the lake.")
        if listed.expectations:
            tokens.unsupported("EXPECT outside a pipeline", "Use CHECK, or run the file with medallion run.")
        query = self._query(tokens.until().text, tokens.origin) if tokens.take("AS") else None
        tokens.finish()
        if (query is None and not listed.columns) or any(column.kind is None for column in listed.columns):
            tokens.fail("CREATE TABLE needs columns with types, or AS SELECT")
        schema = listed.schema or T.StructType(
            [T.StructField(f.name, storable(f)) for f in (query.schema if query else ())]
        )
        if len({column.lower() for column in schema.names}) < len(schema):
            raise Refused("would have two columns of one name. Rename one.")
        rows = self._engine.read([], schema) if query is None else _cast_to_schema(query, schema.names, schema)
        # The length of a VARCHAR(n) or a CHAR(n) is enforced by a CHECK constraint.
        checks = {f"{column.lower()}_length": length_limit(column, limit) for column, limit in listed.lengths.items()}
        checks |= listed.checks
        as_rules = [Expectation(name=check, action="fail", text=sql, condition=sql) for check, sql in checks.items()]
        conditions.require_valid(rows, as_rules)
        _RESOLVER.require(listed.primary_key.columns if listed.primary_key else (), rows.columns, "PRIMARY KEY")
        partition_by = list(_RESOLVER.require(clauses.partition_by, rows.columns, "PARTITIONED BY"))
        properties = stored_properties(clauses.properties)
        with Update(self._lake, name) as update:
            _require_no_pipeline(name, update.before)
            if update.before and update.before.partition_by != partition_by:
                raise Refused("is partitioned in another way, which cannot be replaced in place. Drop it first.")
            files = []
            if query:
                rows = with_null_for_empty_partitions(rows, partition_by)
                files = stage_partitioned(update, self._engine, rows, partition_by)
            write = Write(name, schema, files, replace=True, partition_by=partition_by, description=clauses.comment)
            enforce(self._engine, None, write, checks)
            if update.before:  # Dropping the old table's constraints makes commits, so open it again afterwards.
                for old in constraints.names(update.before):
                    constraints.drop(self._open(name), old)
                update.before = self._lake.open(name)
            commit_write(update, self._engine, write)
        describe(self._open(name), clauses.comment, {}, properties)
        for check, condition in checks.items():
            constraints.add_check(self._engine, self._open(name), check, condition)
        if listed.primary_key:
            constraints.add_primary_key(self._open(name), listed.primary_key)
        return f"Created {name}" + (f" with {counted(sum(file.rows for file in files), 'row')}." if query else ".")

    def _insert(self, table: TableVersion, tokens: Tokens) -> str:
        _require_no_pipeline(table.name, table)
        names = table.schema.names
        has_column_list = tokens.sees("(") and tokens.word(1) not in ("SELECT", "WITH", "VALUES")
        if has_column_list:
            names = [constraints.column(table, name) for name in tokens.bracketed().names()]
        by_name, origin = tokens.take("BY NAME"), tokens.origin
        values = tokens.take("VALUES") and _values_query(tokens, [table.schema[name] for name in names])
        query = self._query(values or tokens.text, origin)
        if by_name:
            names = [constraints.column(table, name) for name in query.columns]
        with Update(self._lake, table.name) as update:
            rows = with_null_for_empty_partitions(_cast_to_schema(query, names, table.schema), table.partition_by)
            files = stage_partitioned(update, self._engine, rows, table.partition_by)
            write = Write(table.name, table.schema, files, partition_by=table.partition_by)
            if update.before is None or update.before.schema != table.schema:
                raise Conflict(f"{table.name} was changed by another writer meanwhile. Nothing was written.")
            commit_write(update, self._engine, write)
        return f"Inserted {counted(sum(file.rows for file in files), 'row')} into {table.name}."

    def _alter(self, table: TableVersion, tokens: Tokens) -> None:
        if tokens.sees("ADD CONSTRAINT") and tokens.take("ADD"):
            read_constraint(tokens, listed := ColumnList())
            tokens.finish()
            require_no_foreign_key(listed)
            if listed.expectations:
                tokens.unsupported("EXPECT outside a pipeline", "Use CHECK.")
            for name, condition in listed.checks.items():
                constraints.add_check(self._engine, table, name, condition)
            if listed.primary_key:
                constraints.add_primary_key(table, listed.primary_key)
        elif tokens.take("DROP CONSTRAINT"):
            has_if_clause, name = tokens.take("IF EXISTS"), tokens.name().lower()
            tokens.finish()
            if not constraints.drop(table, name) and not has_if_clause:
                raise Refused(f"has no constraint {name!r}. {nearest(name, constraints.names(table))}")
        elif tokens.take("ALTER COLUMN", "CHANGE COLUMN", "ALTER"):
            column, change = tokens.name(), tokens.expect("SET NOT NULL", "DROP NOT NULL")
            tokens.finish()
            if change == "SET NOT NULL":
                constraints.set_not_null(self._engine, table, column)
            else:
                constraints.drop_not_null(table, column)
        else:
            tokens.unsupported(f"ALTER TABLE … {' '.join(tokens.text.split()[:2])}")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn an error of the engine, or a lost race to commit, into a short error for the user."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        message = engine_message(error)
        if literal := uncastable_literal(error):
            value, target_type = literal
            message = f"the value {value!r} cannot be cast to {target_type}."
        raise QualityError(f"The statement failed, and changed nothing: {message}") from error
    except CommitFailedError as error:
        raise Conflict("The table was changed by another writer meanwhile. Run the statement again.") from error


def _require_no_pipeline(
    name: str, table: TableVersion | None, remedy: str = "Change its pipeline or its sources instead."
) -> None:
    """Raise `Refused` for a table that a pipeline keeps, for a quarantine, and for the rule history."""
    if name == RULE_RESULTS or (table and (table.update or is_quarantine(table))):
        raise Refused(f"is kept by a pipeline, and this would corrupt its progress. {remedy}")


def _cast_to_schema(query: DataFrame, names: Sequence[str], schema: T.StructType) -> DataFrame:
    """The query's rows in a table's schema. Its columns become `names` by position, and any other column is NULL.

    The casts are ANSI casts, which fail on a value that does not convert.
    """
    if len(query.columns) != len(names) or len(set(names)) < len(names):
        raise Refused(f"takes {len(set(names))} columns here ({', '.join(names)}), and was given {len(query.columns)}.")
    given = query.toDF(*names)
    columns = [
        (F.col(identifier(f.name)) if f.name in names else F.lit(None)).cast(f.dataType).alias(f.name) for f in schema
    ]
    with sail.transforming(query.sparkSession, [given]) as corrected:
        return corrected(given.select(*columns))


def _values_query(tokens: Tokens, fields: Sequence[T.StructField]) -> str:
    """A SELECT for the rows of INSERT … VALUES, with each value cast to its column's type.

    Without those casts, the engine would first have to find one type for a column that has both 1 and '100'.
    """
    rows = []
    for row in tokens.split():
        values = row.bracketed().split() if row.sees("(") else [row.until()]
        row.finish()
        if len(values) != len(fields):
            raise Refused(
                f"takes {len(fields)} columns here ({', '.join(f.name for f in fields)}), and a row has {len(values)}."
            )
        rows.append(
            ", ".join(f"CAST(({v.text}) AS {type_name(f.dataType)})" for v, f in zip(values, fields, strict=True))
        )
    return "SELECT * FROM VALUES " + ", ".join(f"({row})" for row in rows)
