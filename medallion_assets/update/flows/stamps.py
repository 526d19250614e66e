"""Keeping the time of each row's first load in a Lakeflow streaming table that is recomputed.

A stream gives a row its `current_timestamp()` once. Recomputing would give it a new one in each update. So a row that
the table already has, with the same values in all other columns, keeps its stored stamps.
"""

from collections.abc import Collection, Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import storable
from medallion_quality.changes.comparing import comparable
from medallion_quality.spelling import INTERNAL, identifier, visible

OTHER_USE_OF_CLOCK = (
    "It is recomputed, and uses the clock for more than columns such as current_timestamp(). There, all its rows get "
    "the time of its latest update. To keep each row's own time, read the clock in a streaming table before this one."
)
_VALUES, _COPY, _IS_STORED = f"{INTERNAL}values", f"{INTERNAL}copy", f"{INTERNAL}is_stored"


def with_stored_stamps(rows: DataFrame, stored: DataFrame, stamps: Collection[str]) -> DataFrame:
    """Return the rows, with the values of the columns `stamps` that the `stored` rows have for them."""
    stored_types = {field.name.lower(): storable(field) for field in stored.schema}
    fields = [rows.schema[name] for name in visible(rows.columns)]
    shared = [field for field in fields if stored_types.get(field.name.lower()) == storable(field)]
    is_stamp = {field.name: field.name.lower() in map(str.lower, stamps) for field in shared}
    others = [field for field in shared if not is_stamp[field.name]]
    # For each stamp, the name of a helper column that gets its stored value.
    earlier = {name: f"{INTERNAL}stamp_{n}" for n, name in enumerate(is_stamp) if is_stamp[name]}
    if not earlier:
        return rows
    # Rows may be equal in all other columns. So the nth copy of a row is paired with the nth stored copy.
    stored = _numbered(stored, others, list(earlier)).select(
        _VALUES,
        _COPY,
        F.lit(True).alias(_IS_STORED),
        *[F.col(identifier(name)).alias(alias) for name, alias in earlier.items()],
    )
    paired = _numbered(rows, others, list(earlier)).join(stored, [_VALUES, _COPY], "left")
    kept = {
        name: F.when(F.col(_IS_STORED), F.col(alias)).otherwise(F.col(identifier(name)))
        for name, alias in earlier.items()
    }
    return paired.withColumns(kept).select(*map(identifier, rows.columns))


def _numbered(rows: DataFrame, fields: Sequence[T.StructField], stamps: Sequence[str]) -> DataFrame:
    """Add the `fields` as one text, and number the rows that are equal in those, the oldest first."""
    rows = rows.withColumn(_VALUES, comparable(fields) if fields else F.lit(""))
    oldest_first = [F.col(identifier(name)).cast("string") for name in stamps]
    return rows.withColumn(_COPY, F.row_number().over(Window.partitionBy(_VALUES).orderBy(*oldest_first)))
