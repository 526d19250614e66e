"""The `--where` and `--set` options of a correction: checking the user's SQL, and reading the rows that it picks."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.identity import as_text
from medallion_assets.model.errors import Refused
from medallion_assets.update.inputs.decided_rows import as_frame
from medallion_quality import sail
from medallion_quality.engine_errors import Fault, engine_message, fault_of
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules import conditions
from medallion_quality.rules.expectations import Expectation
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine

# The picked rows are read into this process, and each gets a row in `<table>_fixes`.
MOST_ROWS = 1_000_000
CHOSEN_ID = f"{INTERNAL}chosen"
# An unquoted value such as 2026-03-15 or 0042 is valid SQL, but the user most likely means it as text.
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_DIGITS_AND_SIGNS = re.compile(r"[-+/.\d ]*\d")
# Its groups are the column's name in backticks, or else its bare name, and then the expression.
_ASSIGNMENT = re.compile(r"\s*(?:`((?:[^`]|``)+)`|([^=]+?))\s*=(.+)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class _OptionSql(Expectation):
    """SQL that a user gave as an option. It is checked as a rule is, and errors call it by the option's name."""

    def __str__(self) -> str:
        return self.name


def condition(rows: DataFrame, where: str, resolver: Resolver) -> Column:
    """The SQL of `--where` as a column. Raises `DefinitionError` unless it is a boolean over one row of `rows`."""
    checked = _require_valid(rows, "--where", where, resolver.expression(where, rows.columns))
    return sail.expression(rows, checked.condition)


def assignments(rows: DataFrame, given: Sequence[str], resolver: Resolver) -> dict[str, Column]:
    """Parse each COLUMN=EXPRESSION of `--set`. Returns the new values, cast to text, by the columns' names."""
    values = {}
    for assignment in given:
        if not (parts := _ASSIGNMENT.fullmatch(assignment)):
            raise DefinitionError(f"--set takes COLUMN=EXPRESSION, such as \"town='Moss'\", and got {assignment!r}.")
        quoted_name, bare_name, expression = parts.groups()
        (name,) = resolver.require([bare_name or quoted_name.replace("``", "`")], rows.columns, "--set")
        if name in values:
            raise DefinitionError(f"--set gives {name} two values.")
        value = expression.strip()
        if _DIGITS_AND_SIGNS.fullmatch(value) and not _NUMBER.fullmatch(value):
            raise DefinitionError(
                f"--set would calculate {value} as a number. Write '{value}' for text, or ({value}) to calculate it."
            )
        sql = resolver.expression(expression, rows.columns)
        try:
            _require_valid(rows, "--set", assignment, f"({sql}) IS NULL")
        except DefinitionError as error:
            advice = "\n  Text goes in single quotes, as in --set \"town='Moss'\"."
            raise DefinitionError(f"{error}{advice}") from None
        values[name] = sail.expression(rows, f"CAST(({sql}) AS STRING)")
    return values


def id_frame(update: Update, engine: Engine, ids: Collection[str]) -> DataFrame:
    """These row ids as a DataFrame with the one column `CHOSEN_ID`."""
    return as_frame(update, engine, pa.table({CHOSEN_ID: pa.array(list(ids), pa.string())}))


def with_ids(update: Update, engine: Engine, rows: DataFrame, ids: Collection[str]) -> DataFrame:
    """Those of a quarantine's rows that have one of these ids."""
    return rows.join(id_frame(update, engine, ids), F.col(ROW_ID) == F.col(CHOSEN_ID), "left_semi")


def texts(rows: DataFrame, names: Sequence[str]) -> dict[str, Column]:
    """Each of these columns as text, by its name."""
    schema = rows.schema
    return {name: as_text(F.col(identifier(name)), schema[name].dataType) for name in names}


def collect(rows: DataFrame, columns: Mapping[str, Column], most: int = MOST_ROWS) -> list[dict[str, Any]]:
    """Read these columns of the rows into this process. Raises `Refused` if there are more than `most` rows."""
    try:
        found = rows.select(*[value.alias(name) for name, value in columns.items()]).limit(most + 1).toArrow()
    except PySparkException as error:
        if Fault.FAILED_CAST not in fault_of(error):
            raise
        message = engine_message(error).rstrip(".")
        raise Refused(
            f"is left as it was: --where or --set failed on a row: {message}.\n  Landed values are text. "
            "Compare them with text, as in n = '5', or use try_cast(n AS INT).",
            quotes=[message],
        ) from None
    if found.num_rows > most:
        raise Refused(
            f"is left as it was: more than {most:,} rows match. Narrow --where, and run the command once for each part."
        )
    return list(found.to_pylist())


def _require_valid(rows: DataFrame, option: str, as_typed: str, sql: str) -> Expectation:
    conditions.require_text(option, sql, has_location=False)
    rule = _OptionSql(name=option, action="warn", text=as_typed, condition=sql)
    conditions.require_valid(rows, [rule])
    return rule
