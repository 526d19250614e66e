"""The trace: a hidden struct column that follows a row through a query.

It holds the source row, which is the row as it was before the query, and says where that row came from. So when a rule
rejects a row of the query's result, quarantine can store the source row, to be fixed and replayed.
"""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import BATCH, PLACE_BITS, ROW, SOURCE_ROW
from medallion_resources.sources.column_names import FILE_PATH, INGESTED_AT

TRACE = f"{INTERNAL}trace"
# The id of a source row, as text.
SOURCE_ID = f"{INTERNAL}id"
# When a row arrived, and its position among those that arrived with it.
LANDED = f"{INTERNAL}landed"
POSITION = f"{INTERNAL}position"
# The landed file that a row goes back to, where that is known.
FILE = f"{INTERNAL}file"
# A recomputed table's copy of `SOURCE_ROW`, for its profiles. It has other names, so that no reader relies on it.
PROFILED_ROW = (f"{INTERNAL}profiled_table", f"{INTERNAL}profiled_row")
# SQL for the place of a bronze row in its table: the number of its file's delivery and its row in that file, packed
# into one number.
BRONZE_POSITION = f"(shiftleft({BATCH}, {PLACE_BITS}) | {ROW})"


def traced(
    frame: DataFrame,
    names: list[str] | None = None,
    row_id: Column | None = None,
    position: Column | None = None,
    landed: Column | None = None,
    file: Column | None = None,
    bronze_row: Sequence[Column] | None = None,
) -> DataFrame:
    """Return the frame's columns with these `names`, or all of them, and a trace that makes each row a source row.

    `row_id` tells the rows apart, and is generated if not given. `landed`, `position` and `file` say when, in which
    order and in which file a row arrived. `bronze_row` identifies the bronze row that it goes back to, by the two parts
    that `SOURCE_ROW` names: the number of the bronze table, and the row's position there.
    """
    columns = [F.col(identifier(name)) for name in names or frame.columns]
    bronze_parts = bronze_row or [F.lit(None), F.lit(None)]
    trace = F.struct(
        F.struct(*columns).alias("source"),
        (F.monotonically_increasing_id() if row_id is None else row_id).alias("id"),
        (F.lit(0).cast("long") if landed is None else landed).alias("landed"),
        (F.lit(None).cast("long") if position is None else position).alias("position"),
        (F.lit(None).cast("string") if file is None else file).alias("file"),
        *[value.cast("long").alias(name) for name, value in zip(SOURCE_ROW, bronze_parts, strict=True)],
    )
    return frame.select(*columns, trace.alias(TRACE))


def traced_anew(frame: DataFrame) -> DataFrame:
    """Make each row its own source row. A row that has a trace keeps its arrival and the bronze row behind it."""
    if TRACE not in frame.columns:
        return traced(frame)
    earlier, names = F.col(TRACE), frame.drop(TRACE).columns
    bronze_row = [earlier[name] for name in SOURCE_ROW]
    return traced(frame, names, None, earlier["position"], earlier["landed"], earlier["file"], bronze_row)


def traced_bronze(table_number: int, rows: DataFrame, names: list[str]) -> DataFrame:
    """Return stored rows of the bronze table with this number, with a trace. A row's position there is also its id."""
    position = F.expr(BRONZE_POSITION)
    landed = F.unix_micros(F.col(INGESTED_AT))
    bronze_row = [F.lit(table_number), position]
    return traced(rows, names, position, position, landed, F.col(FILE_PATH), bronze_row)
