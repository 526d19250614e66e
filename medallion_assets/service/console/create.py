"""CREATE TABLE in `medallion sql`."""

from pyspark.sql import types as T

from medallion_assets.analysis.branches import storable
from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.catalog.constraints import enforce
from medallion_assets.catalog.lineage.statements import record_copy
from medallion_assets.frontends.column_lists import length_limit, require_no_foreign_key
from medallion_assets.frontends.lakeflow.sql.statements import LOCATION_PROPERTY, read_clauses
from medallion_assets.model.builder import stored_properties
from medallion_assets.model.errors import Refused
from medallion_assets.model.marks.declaring import marks_of_table
from medallion_assets.service.console import constraints
from medallion_assets.service.console.session import RESOLVER, Session
from medallion_assets.service.console.writing import cast_to_schema, require_not_kept_by_pipeline
from medallion_assets.update.commit import commit_write
from medallion_assets.update.validation.partition_files import stage_partitioned, with_null_for_empty_partitions
from medallion_quality.rules import conditions
from medallion_quality.rules.expectations import Expectation
from medallion_quality.spelling import counted
from medallion_resources.delta.alter import describe
from medallion_resources.delta.update import Update, Write


def create_table(session: Session, name: str, tokens: Tokens) -> str:
    """Create or replace the table. `tokens` are those after its name. Returns a line on what was done."""
    clauses = read_clauses(tokens)
    listed = clauses.listed
    require_no_foreign_key(listed)
    if LOCATION_PROPERTY in clauses.properties:
        tokens.unsupported("LOCATION", "A table is in the lake.")
    if listed.expectations:
        tokens.unsupported("EXPECT outside a pipeline", "Use CHECK, or run the file with medallion run.")
    query, sources = None, []
    if tokens.take("AS"):
        text = tokens.until().text
        query = session.query(text, tokens.source_location)
        sources = session.tables_read_by(text, tokens.source_location)
    tokens.finish()
    if (query is None and not listed.columns) or any(column.kind is None for column in listed.columns):
        tokens.fail("CREATE TABLE needs columns with types, or AS SELECT")
    schema = listed.schema or T.StructType(
        [T.StructField(f.name, storable(f)) for f in (query.schema if query else ())]
    )
    if len({column.lower() for column in schema.names}) < len(schema):
        raise Refused("would have two columns of one name. Rename one.")
    rows = session.engine.read([], schema) if query is None else cast_to_schema(query, schema.names, schema)
    # The length of a VARCHAR(n) or a CHAR(n) is enforced by a CHECK constraint.
    checks = {f"{column.lower()}_length": length_limit(column, limit) for column, limit in listed.lengths.items()}
    checks |= listed.checks
    as_rules = [Expectation(name=check, action="fail", text=sql, condition=sql) for check, sql in checks.items()]
    conditions.require_valid(rows, as_rules)
    RESOLVER.require(listed.primary_key.columns if listed.primary_key else (), rows.columns, "PRIMARY KEY")
    partition_by = list(RESOLVER.require(clauses.partition_by, rows.columns, "PARTITIONED BY"))
    properties = stored_properties(clauses.properties)
    marks = marks_of_table(None, (), (), properties, has_keys=False)
    RESOLVER.require([*marks.sensitive, *marks.cleared], rows.columns, "TBLPROPERTIES")
    with Update(session.lake, name) as update:
        require_not_kept_by_pipeline(name, update.before)
        if update.before and update.before.partition_by != partition_by:
            raise Refused("is partitioned in another way, which cannot be replaced in place. Drop it first.")
        files = []
        if query:
            rows = with_null_for_empty_partitions(rows, partition_by)
            files = stage_partitioned(update, session.engine, rows, partition_by)
        write = Write(name, schema, files, replace=True, partition_by=partition_by, description=clauses.comment)
        enforce(session.engine, None, write, checks)
        if update.before:  # Dropping the old table's constraints makes commits, so open it again afterwards.
            for old in constraints.names(update.before):
                constraints.drop(session.open(name), old)
            update.before = session.lake.open(name)
        record_copy(session.lake, name, sources, marks)
        commit_write(update, session.engine, write)
    describe(session.open(name), clauses.comment, {}, properties)
    for check, condition in checks.items():
        constraints.add_check(session.engine, session.open(name), check, condition)
    if listed.primary_key:
        constraints.add_primary_key(session.open(name), listed.primary_key)
    return f"Created {name}" + (f" with {counted(sum(file.rows for file in files), 'row')}." if query else ".")
