"""Adding and dropping a table's constraints."""

import re
import tempfile
from collections.abc import Mapping

import pyarrow as pa
import sqlglot
from deltalake import CommitProperties, DeltaTable, TableFeatures, write_deltalake
from deltalake.exceptions import DeltaError
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_assets.lakeflow.tokens import DIALECT
from medallion_assets.refresh import gate
from medallion_assets.refresh.outcome import Refused
from medallion_assets.refresh.state import state_of
from medallion_quality import conditions
from medallion_quality.errors import nearest
from medallion_quality.rules import Expectation, Unique
from medallion_quality.spelling import identifier
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.engine import Engine

PRIMARY_KEY = "medallion.primaryKey."
# What Spark and delta-rs both read, and read alike. Division, for one, is whole-number division only in delta-rs.
_PORTABLE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.And, exp.Or, exp.Not, exp.Is),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between, exp.Like, exp.Neg, exp.Add, exp.Sub),
    *(exp.Mul, exp.Length, exp.Lower, exp.Upper, exp.Abs, exp.Coalesce, exp.Trim),
)
# Rows were checked on one snapshot, so the commit must not land on a later one.
_ON_THIS_SNAPSHOT = CommitProperties(max_commit_retries=0)


def add_check(engine: Engine, table: Snapshot, name: str, condition: str) -> None:
    """Check the existing rows, then store it: as a Delta constraint where every writer can obey it, or else as ours."""
    if name in gate.constraints(table):
        raise Refused(f"has a constraint {name!r} already. Drop it first.")
    rows = table.read(engine)
    conditions.require_valid(rows, [Expectation(name=name, action="fail", text=condition, condition=condition)])
    gate.check_rows(rows, {name: condition}, table.rows)
    if not _is_portable(table, condition):
        _set(table, {gate.OWN_CONSTRAINT + name: condition})
        return
    protocol = table.delta.protocol()
    if protocol.min_writer_version == 7 and "checkConstraints" not in (protocol.writer_features or ()):
        table.delta.alter.add_feature(TableFeatures.CheckConstraints, commit_properties=_ON_THIS_SNAPSHOT)
    upgrade = {"delta.minWriterVersion": "3"} if protocol.min_writer_version < 3 else {}
    # delta-rs's own add_constraint would restate the condition in a spelling that Spark cannot read.
    _set(table, {gate.DELTA_CONSTRAINT + name: condition, **upgrade})


def add_primary_key(table: Snapshot, key: Unique) -> None:
    if any(name.startswith(PRIMARY_KEY) and value for name, value in table.properties.items()):
        raise Refused("has a primary key already. Drop it first.")
    _set(table, {PRIMARY_KEY + key.name.lower(): ", ".join(column(table, name) for name in key.columns)})


def drop(table: Snapshot, name: str) -> bool:
    """False if there is none of that name."""
    keys = {key.lower(): key for key, value in table.properties.items() if value}
    if key := keys.get(gate.DELTA_CONSTRAINT + name):
        table.delta.alter.drop_constraint(key.removeprefix(gate.DELTA_CONSTRAINT))
    elif key := keys.get(gate.OWN_CONSTRAINT + name) or keys.get(PRIMARY_KEY.lower() + name):
        _set(table, {key: ""})
    return key is not None


def names(table: Snapshot) -> list[str]:
    keys = [
        key.removeprefix(PRIMARY_KEY)
        for key, value in table.properties.items()
        if key.startswith(PRIMARY_KEY) and value
    ]
    return [name.lower() for name in (*gate.constraints(table), *keys)]


def set_not_null(engine: Engine, table: Snapshot, name: str) -> None:
    """delta-rs cannot make a stored column NOT NULL, so this is a Delta constraint that says the same."""
    name = column(table, name)
    if table.schema[name].nullable and _not_null_name(name) not in gate.constraints(table):
        spelled = name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else identifier(name)
        add_check(engine, table, _not_null_name(name), f"{spelled} IS NOT NULL")


def drop_not_null(table: Snapshot, name: str) -> None:
    name = column(table, name)
    if name in state_of(table).not_null:
        raise Refused(f"gets NOT NULL on {name} from its pipeline. Change it there.")
    if not drop(table, _not_null_name(name)) and not table.schema[name].nullable:
        table.delta.alter.drop_column_not_null(name)


def column(table: Snapshot, name: str) -> str:
    found = next((each for each in table.schema.names if each.lower() == name.lower()), None)
    if found is None:
        raise Refused(f"has no column {name!r}. {nearest(name, table.schema.names)}")
    return found


def _not_null_name(name: str) -> str:
    return f"{name.lower()}_not_null"


def _set(table: Snapshot, properties: Mapping[str, str]) -> None:
    table.delta.alter.set_table_properties(
        dict(properties), raise_if_not_exists=False, commit_properties=_ON_THIS_SNAPSHOT
    )


def _is_portable(table: Snapshot, condition: str) -> bool:
    try:
        tree = sqlglot.parse_one(condition, read=DIALECT)
    except SqlglotError:
        return False
    if re.search(r"[\"\\]|''|--|/\*", condition) or not all(type(node) in _PORTABLE for node in tree.walk()):
        return False
    with tempfile.TemporaryDirectory() as folder:  # Only a real write shows that delta-rs can plan it.
        try:
            probe = f"({condition}) OR ({condition}) IS NULL OR NOT ({condition})"
            schema = pa.schema([field.with_nullable(True) for field in pa.schema(table.delta.schema().to_arrow())])
            row = pa.table([pa.nulls(1, field.type) for field in schema], schema=schema)
            write_deltalake(folder, row)
            stored = {gate.DELTA_CONSTRAINT + "probe": probe, "delta.minWriterVersion": "3"}
            DeltaTable(folder).alter.set_table_properties(stored, raise_if_not_exists=False)
            write_deltalake(folder, row, mode="append")
        except (DeltaError, ValueError):
            return False
    return True
