"""Enforcing the NOT NULL and CHECK constraints that are stored with a Delta table, whoever put them there.

We commit files that are already written, and delta-rs checks no constraint on those. So every write is checked here.
"""

import re
from collections.abc import Mapping, Sequence

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_assets.model.errors import Refused
from medallion_quality import sail
from medallion_quality.contracts.renames import renamed_in_sql
from medallion_quality.engine_errors import engine_message
from medallion_quality.python_values import python_rows
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.samples import as_json
from medallion_resources.delta.alter import CONSTRAINT
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Write
from medallion_resources.engines.engine import Engine

# The prefix of a table property with a CHECK constraint that only we enforce, because delta-rs cannot evaluate it.
OWN_CONSTRAINT = "medallion.constraints."


def stored_checks(table: TableVersion | None, after: Write | None = None) -> dict[str, str]:
    """The conditions of the table's CHECK constraints as Spark SQL, by their names: now, or `after` an alteration."""
    if table is None:
        return {}
    found = {}
    for key, condition in {**table.properties, **(after.properties if after else {})}.items():
        # delta-rs cannot remove a property, so a dropped constraint of ours is an empty one.
        if key.startswith(OWN_CONSTRAINT) and condition:
            found[key.removeprefix(OWN_CONSTRAINT)] = condition
        elif key.startswith(CONSTRAINT):
            found[key.removeprefix(CONSTRAINT)] = _as_spark(condition, (after or table).schema.names)
    return found


def renamed_checks(table: TableVersion, renamed: Mapping[str, str]) -> dict[str, str]:
    """The table properties of the CHECK constraints that mention a `renamed` column, with the new names in them."""
    properties = {}
    for key, condition in table.properties.items():
        if key.startswith((CONSTRAINT, OWN_CONSTRAINT)) and condition:
            is_datafusion = key.startswith(CONSTRAINT) and _is_datafusion(condition, table.schema.names)
            restated = renamed_in_sql(condition, renamed, "postgres" if is_datafusion else "spark", always_quote=True)
            if restated != condition:
                properties[key] = restated
    return properties


def enforce(
    engine: Engine, existing: TableVersion | None, write: Write, new_checks: Mapping[str, str] | None = None
) -> None:
    """Raise `Refused` if any row of the write breaks a NOT NULL or CHECK constraint, or one of the `new_checks`.

    `existing` is the table as it is stored, or None if the write creates it.
    """
    stored_fields = [] if write.replace or not existing else list(existing.schema)
    rows = sum(file.rows for file in write.files)
    required = {field.name for field in [*stored_fields, *write.schema] if not field.nullable} - set(write.relax)
    for name in sorted(required):
        if nulls := sum(file.nulls(name) for file in write.files):
            raise Refused(
                f"broke the constraint {name} NOT NULL: {nulls:,} of {rows:,} rows have no {name}.\n"
                "  Nothing was written. Fill the column, or drop such rows with a rule.",
                [CheckResult(f"{name}_not_null_constraint", "fail", rows - nulls, nulls, stops=True)],
            )
    if not rows:
        return
    checks = {**stored_checks(existing), **(new_checks or {})}
    if checks:
        # A constraint may name a stored column that the write lacks. That column is NULL in the new rows.
        not_written = [field for field in stored_fields if field.name not in write.schema.names]
        schema = StructType([*write.schema, *not_written])
        check_rows(engine.read([file.location for file in write.files], schema), checks, rows)


def check_rows(frame: DataFrame, checks: Mapping[str, str], rows: int) -> None:
    """Raise `Refused`, with an example, if one of the frame's `rows` makes a condition false or NULL."""
    broken = {name: ~F.coalesce(sail.expression(frame, text), F.lit(False)) for name, text in checks.items()}
    try:
        counts = frame.agg(
            *[F.count(F.when(is_broken, 1)).alias(f"n{number}") for number, is_broken in enumerate(broken.values())]
        ).collect()
    except PySparkException as error:
        cause = engine_message(error)
        raise Refused(
            f"has a constraint that cannot be checked ({', '.join(checks)}): {cause}", quotes=[cause]
        ) from error
    for (name, is_broken), count in zip(broken.items(), counts[0], strict=True):
        if count:
            example = as_json(python_rows(frame.filter(is_broken).limit(1).toArrow())[0])
            raise Refused(
                f"broke the CHECK constraint {name!r}: {checks[name]}\n"
                f"  {count:,} of {rows:,} rows broke it, such as {example}\n  Nothing was written.",
                [CheckResult(f"{name}_constraint", "fail", rows - count, count, stops=True)],
                quotes=[example],
            )


def _as_spark(condition: str, columns: Sequence[str]) -> str:
    """A stored condition as Spark SQL."""
    if not _is_datafusion(condition, columns):
        return condition
    import sqlglot

    return sqlglot.transpile(condition, read="postgres", write="spark")[0]


def _is_datafusion(condition: str, columns: Sequence[str]) -> bool:
    """Whether a stored condition is in DataFusion's dialect, where "name" is a column and ~ matches a pattern.

    delta-rs stores conditions so. A condition with no sign of that dialect is taken to be Spark SQL.
    """
    outside_text = re.sub(r"'[^']*'", "", condition)
    has_datafusion_operator = re.search(r"\s!?~\*?\s|::", outside_text)
    has_quoted_column = any(f'"{name}"' in outside_text for name in columns)
    return bool(has_datafusion_operator) or has_quoted_column
