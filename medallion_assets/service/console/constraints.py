"""Adding and dropping a table's CHECK, NOT NULL and primary key constraints, for `medallion sql`."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_assets.analysis.sql.tokens import DIALECT
from medallion_assets.catalog.constraints import OWN_CONSTRAINT, check_rows, stored_checks
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_quality.errors import nearest
from medallion_quality.rules import conditions
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.unique import Unique
from medallion_quality.spelling import identifier
from medallion_resources.delta import alter
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.engine import Engine

# The prefix of the table property that records a primary key. Nothing enforces such a key.
PRIMARY_KEY = "medallion.primaryKey."
# The SQL that means the same to Spark and to delta-rs. Division does not: only delta-rs divides integers as integers.
_PORTABLE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.And, exp.Or, exp.Not, exp.Is),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between, exp.Like, exp.Neg, exp.Add, exp.Sub),
    *(exp.Mul, exp.Length, exp.Lower, exp.Upper, exp.Abs, exp.Coalesce, exp.Trim),
)


def add_check(engine: Engine, table: TableVersion, name: str, condition: str) -> None:
    """Add a CHECK constraint, unless a stored row breaks it.

    It is stored as a Delta constraint, which other writers obey too, if Spark and delta-rs read its condition alike.
    Otherwise it is stored as a table property, which only we enforce.
    """
    if name in stored_checks(table):
        raise Refused(f"has a constraint {name!r} already. Drop it first.")
    rows = table.read(engine)
    conditions.require_valid(rows, [Expectation(name=name, action="fail", text=condition, condition=condition)])
    check_rows(rows, {name: condition}, table.rows)
    if _is_portable(table, condition):
        alter.add_constraint(table, name, condition)
    else:
        alter.set_properties(table, {OWN_CONSTRAINT + name: condition})


def add_primary_key(table: TableVersion, key: Unique) -> None:
    if _primary_keys(table):
        raise Refused("has a primary key already. Drop it first.")
    columns = ", ".join(stored_column_name(table, name) for name in key.columns)
    alter.set_properties(table, {PRIMARY_KEY + key.name.lower(): columns})


def drop(table: TableVersion, name: str) -> bool:
    """Drop a constraint. False if there is none of that name."""
    keys = {key.lower(): key for key, value in table.properties.items() if value}
    if key := keys.get(alter.CONSTRAINT + name):
        alter.drop_constraint(table, key.removeprefix(alter.CONSTRAINT))
    elif key := keys.get(OWN_CONSTRAINT + name) or keys.get(PRIMARY_KEY.lower() + name):
        alter.set_properties(table, {key: ""})
    return key is not None


def names(table: TableVersion) -> list[str]:
    """The names of the table's CHECK constraints and primary key, in lower case."""
    return [name.lower() for name in (*stored_checks(table), *_primary_keys(table))]


def set_not_null(engine: Engine, table: TableVersion, name: str) -> None:
    """Add a CHECK constraint that says NOT NULL, since delta-rs cannot set that on a stored column."""
    name = stored_column_name(table, name)
    if table.schema[name].nullable and _not_null_name(name) not in stored_checks(table):
        spelled = name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else identifier(name)
        add_check(engine, table, _not_null_name(name), f"{spelled} IS NOT NULL")


def drop_not_null(table: TableVersion, name: str) -> None:
    name = stored_column_name(table, name)
    if name in state_of(table).not_null:
        raise Refused(f"gets NOT NULL on {name} from its pipeline. Change it there.")
    if not drop(table, _not_null_name(name)) and not table.schema[name].nullable:
        alter.drop_not_null(table, name)


def stored_column_name(table: TableVersion, name: str) -> str:
    """A column's name as the table spells it. Raises `Refused` if there is no such column."""
    found = next((each for each in table.schema.names if each.lower() == name.lower()), None)
    if found is None:
        raise Refused(f"has no column {name!r}. {nearest(name, table.schema.names)}")
    return found


def _primary_keys(table: TableVersion) -> list[str]:
    not_dropped = [key for key, value in table.properties.items() if value]
    return [key.removeprefix(PRIMARY_KEY) for key in not_dropped if key.startswith(PRIMARY_KEY)]


def _not_null_name(name: str) -> str:
    return f"{name.lower()}_not_null"


def _is_portable(table: TableVersion, condition: str) -> bool:
    """Whether the condition can be a Delta constraint: delta-rs can evaluate it, and reads it as Spark does."""
    try:
        tree = sqlglot.parse_one(condition, read=DIALECT)
    except SqlglotError:
        return False
    if re.search(r"[\"\\]|''|--|/\*", condition) or not all(type(node) in _PORTABLE for node in tree.walk()):
        return False
    return alter.can_enforce(table, condition)
