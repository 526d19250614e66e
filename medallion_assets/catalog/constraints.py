"""The NOT NULL and CHECK constraints that are stored with a table, whoever put them there."""

import re
from collections.abc import Mapping, Sequence

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.model.errors import Refused
from medallion_quality import sail
from medallion_quality.errors import engine_message
from medallion_quality.python_values import python_rows
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.samples import as_json
from medallion_resources.delta.alter import CONSTRAINT
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Write
from medallion_resources.engines.engine import Engine

OWN_CONSTRAINT = "medallion.constraints."


def stored_checks(snapshot: TableVersion | None) -> dict[str, str]:
    """The table's CHECK constraints, as Spark SQL."""
    found = {}
    for key, condition in snapshot.properties.items() if snapshot else ():
        # delta-rs cannot remove a property, so a dropped one of ours is empty.
        if key.startswith(OWN_CONSTRAINT) and condition:
            found[key.removeprefix(OWN_CONSTRAINT)] = condition
        elif snapshot and key.startswith(CONSTRAINT):
            found[key.removeprefix(CONSTRAINT)] = _as_spark(condition, snapshot.schema.names)
    return found


def enforce(
    engine: Engine, existing: TableVersion | None, write: Write, new_checks: Mapping[str, str] | None = None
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
                [CheckResult(f"{name}_not_null_constraint", "fail", rows - nulls, nulls, stops=True)],
            )
    if rows and (checks := {**stored_checks(existing), **(new_checks or {})}):
        schema = StructType([*write.schema, *[field for field in kept if field.name not in write.schema.names]])
        check_rows(engine.read([file.location for file in write.files], schema), checks, rows)


def check_rows(frame: DataFrame, checks: Mapping[str, str], rows: int) -> None:
    broken = {name: ~F.coalesce(sail.expression(frame, text), F.lit(False)) for name, text in checks.items()}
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
            example = as_json(python_rows(frame.filter(test).limit(1).toArrow())[0])
            raise Refused(
                f"broke the CHECK constraint {name!r}: {checks[name]}\n"
                f"  {count:,} of {rows:,} rows broke it, such as {example}\n  Nothing was written.",
                [CheckResult(f"{name}_constraint", "fail", rows - count, count, stops=True)],
            )


def _as_spark(condition: str, columns: Sequence[str]) -> str:
    """delta-rs stores conditions in DataFusion's spelling, where "name" is a column and ~ matches a pattern."""
    outside_text = re.sub(r"'[^']*'", "", condition)
    if not (re.search(r"\s!?~\*?\s|::", outside_text) or any(f'"{name}"' in outside_text for name in columns)):
        return condition
    import sqlglot

    return sqlglot.transpile(condition, read="postgres", write="spark")[0]
