"""ALTER TABLE in `medallion sql`."""

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import ColumnList, read_constraint, require_no_foreign_key
from medallion_assets.model.errors import Refused
from medallion_assets.service.console import constraints
from medallion_assets.service.console.session import Session
from medallion_quality.errors import nearest
from medallion_resources.delta.table_version import TableVersion


def alter_table(session: Session, table: TableVersion, tokens: Tokens) -> None:
    """Add or drop a constraint of the table. `tokens` are those after its name."""
    if tokens.sees("ADD CONSTRAINT") and tokens.take("ADD"):
        read_constraint(tokens, listed := ColumnList())
        tokens.finish()
        require_no_foreign_key(listed)
        if listed.expectations:
            tokens.unsupported("EXPECT outside a pipeline", "Use CHECK.")
        for name, condition in listed.checks.items():
            constraints.add_check(session.engine, table, name, condition)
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
            constraints.set_not_null(session.engine, table, column)
        else:
            constraints.drop_not_null(table, column)
    else:
        tokens.unsupported(f"ALTER TABLE … {' '.join(tokens.text.split()[:2])}")
