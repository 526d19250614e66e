"""Joining rows to the keys of another table, for the rules that look beyond one row."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_quality.spelling import INTERNAL, identifier

# The start of the names of the columns that a lookup adds.
LOOKUP = f"{INTERNAL}key_"


def join_keys(
    rows: DataFrame, columns: Sequence[str], other: DataFrame, other_columns: Sequence[str], number: int = 0
) -> tuple[DataFrame, Column]:
    """The rows joined to `other`, and a condition that is true where `other` has the row's values.

    Several lookups on the same rows need different numbers.
    """
    names = [f"{LOOKUP}{number}_{position}" for position in range(len(columns))]
    renamed = [F.col(identifier(column)).alias(name) for column, name in zip(other_columns, names, strict=True)]
    equal = [F.col(identifier(column)) == F.col(name) for column, name in zip(columns, names, strict=True)]
    return rows.join(other.select(*renamed).distinct(), equal, "left"), F.col(names[0]).isNotNull()


def any_is_null(columns: Sequence[str]) -> Column:
    return F.expr(" OR ".join(f"{identifier(column)} IS NULL" for column in columns))


def without_lookup_columns(rows: DataFrame) -> DataFrame:
    return rows.drop(*[name for name in rows.columns if name.startswith(LOOKUP)])
