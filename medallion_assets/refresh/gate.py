"""The one way into a table: its own constraints are checked, and then rows, progress and history are committed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from medallion_assets.model.graph import Node
from medallion_assets.refresh import history
from medallion_assets.refresh.outcome import Outcome, Refused, Run
from medallion_assets.refresh.samples import as_json
from medallion_assets.refresh.state import State, as_manifest, state_of
from medallion_quality.errors import engine_message
from medallion_quality.rules import Result
from medallion_resources.delta.commit import describe
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Update, Write
from medallion_resources.engine import Engine

DELTA_CONSTRAINT, OWN_CONSTRAINT = "delta.constraints.", "medallion.constraints."


def publish(
    update: Update, run: Run, node: Node, outcome: Outcome, write: Write, state: State, others: Sequence[Write]
) -> None:
    stored = state_of(update.before)
    declared = [
        column.name for column in (node.table.contract.columns if node.table.contract else ()) if not column.nullable
    ]
    if write.replace and update.before:  # NOT NULL that someone else put on the table outlives a rebuild.
        foreign = {f.name for f in update.before.schema if not f.nullable} - set(stored.not_null)
        fields = [
            StructField(f.name, f.dataType, f.nullable and f.name not in foreign, f.metadata) for f in write.schema
        ]
        write = replace(write, schema=StructType(fields))
    elif update.before:
        write = replace(write, relax=sorted(set(stored.not_null) - set(declared)))
    try:
        enforce(run.engine, update.before, write)
        for other in others:
            enforce(run.engine, run.lake.open(other.table), other)
    except Refused as refusal:
        raise Refused(str(refusal), [*outcome.results, *refusal.results], outcome.rows_read) from None
    changed = write.replace or bool(write.files or write.remove) or not update.before
    state = replace(state, not_null=declared, data_version=update.id if changed else stored.data_version or update.id)
    if outcome.operation != "replay" and outcome.results:
        state = replace(state, results=outcome.results)
    entries = history.entries(update, run, node, outcome)
    update.commit(replace(write, description=description(node)), as_manifest(state), [*others, *entries])
    label(run.lake.open(node.name), node)


def description(node: Node) -> str | None:
    return node.table.description or (node.table.contract.description if node.table.contract else None)


def comments(node: Node) -> dict[str, str]:
    columns = node.table.contract.columns if node.table.contract else ()
    return {**node.table.comments, **{column.name: column.comment for column in columns if column.comment}}


def label(snapshot: Snapshot | None, node: Node) -> None:
    if snapshot:
        describe(snapshot, description(node) or snapshot.description, comments(node), node.table.properties)


def constraints(snapshot: Snapshot | None) -> dict[str, str]:
    """The table's CHECK constraints, as Spark SQL."""
    found = {}
    for key, condition in snapshot.properties.items() if snapshot else ():
        if (
            key.startswith(OWN_CONSTRAINT) and condition
        ):  # delta-rs cannot remove a property, so a dropped one is empty.
            found[key.removeprefix(OWN_CONSTRAINT)] = condition
        elif snapshot and key.startswith(DELTA_CONSTRAINT):
            found[key.removeprefix(DELTA_CONSTRAINT)] = _as_spark(condition, snapshot.schema.names)
    return found


def enforce(
    engine: Engine, existing: Snapshot | None, write: Write, new_checks: Mapping[str, str] | None = None
) -> None:
    """Refuse the whole write if a row breaks NOT NULL or a CHECK, whoever put it on the table."""
    kept = [] if write.replace or not existing else list(existing.schema)
    rows = sum(file.rows for file in write.files)
    required = {field.name for field in [*kept, *write.schema] if not field.nullable} - set(write.relax)
    for name in sorted(required):
        if nulls := sum(file.nulls(name) for file in write.files):
            raise Refused(
                f"broke the constraint {name} NOT NULL: {nulls:,} of {rows:,} rows have no {name}.\n"
                "  Nothing was written. Fill the column, or drop such rows with a rule.",
                [Result(f"{name}_not_null_constraint", "fail", rows - nulls, nulls, stops=True)],
            )
    if rows and (checks := {**constraints(existing), **(new_checks or {})}):
        schema = StructType([*write.schema, *[field for field in kept if field.name not in write.schema.names]])
        check_rows(engine.read([file.location for file in write.files], schema), checks, rows)


def check_rows(frame: DataFrame, checks: Mapping[str, str], rows: int) -> None:
    broken = {name: ~F.coalesce(F.expr(condition), F.lit(False)) for name, condition in checks.items()}
    try:
        counts = frame.agg(
            *[F.count(F.when(test, 1)).alias(f"n{n}") for n, test in enumerate(broken.values())]
        ).collect()
    except PySparkException as error:
        raise Refused(
            f"has a constraint that cannot be checked ({', '.join(checks)}): {engine_message(error)}"
        ) from error
    for (name, test), count in zip(broken.items(), counts[0], strict=True):
        if count:
            example = as_json(frame.filter(test).limit(1).toArrow().to_pylist()[0])
            raise Refused(
                f"broke the CHECK constraint {name!r}: {checks[name]}\n"
                f"  {count:,} of {rows:,} rows broke it, such as {example}\n  Nothing was written.",
                [Result(f"{name}_constraint", "fail", rows - count, count, stops=True)],
            )


def _as_spark(condition: str, columns: Sequence[str]) -> str:
    """delta-rs stores conditions in DataFusion's spelling, where "name" is a column and ~ matches a pattern."""
    outside_text = re.sub(r"'[^']*'", "", condition)
    if not (re.search(r"\s!?~\*?\s|::", outside_text) or any(f'"{name}"' in outside_text for name in columns)):
        return condition
    import sqlglot

    return sqlglot.transpile(condition, read="postgres", write="spark")[0]
