"""The trace: a hidden struct column that follows a row through a query, with the source row that it came from."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.row_ids import BATCH, ORIGIN, PLACE_BITS, ROW, table_number
from medallion_resources.sources.column_names import FILE_PATH, INGESTED_AT

TRACE = f"{INTERNAL}trace"
# The id of a source row, as text.
SOURCE_ID = f"{INTERNAL}id"
# When a row arrived, and its position among those that arrived with it.
LANDED = f"{INTERNAL}landed"
POSITION = f"{INTERNAL}position"
# The landed file that a row goes back to, where that is known.
FILE = f"{INTERNAL}file"
# SQL for the place of a bronze row in its table: its delivery, and its row in that file, as one number.
BRONZE_POSITION = f"(shiftleft({BATCH}, {PLACE_BITS}) | {ROW})"


def traced(
    frame: DataFrame,
    names: list[str] | None = None,
    row_id: Column | None = None,
    position: Column | None = None,
    landed: Column | None = None,
    file: Column | None = None,
    origin: Sequence[Column] | None = None,
) -> DataFrame:
    """Add the trace: the row itself, an id, when, in which position and in which file it arrived.

    `origin` is the identity of the bronze row that it goes back to, as `ORIGIN` lists it.
    """
    columns = [F.col(identifier(name)) for name in names or frame.columns]
    trace = F.struct(
        F.struct(*columns).alias("source"),
        (F.monotonically_increasing_id() if row_id is None else row_id).alias("id"),
        (F.lit(0).cast("long") if landed is None else landed).alias("landed"),
        (F.lit(None).cast("long") if position is None else position).alias("position"),
        (F.lit(None).cast("string") if file is None else file).alias("file"),
        *[value.cast("long").alias(name) for name, value in zip(ORIGIN, origin or [F.lit(None)] * 2, strict=True)],
    )
    return frame.select(*columns, trace.alias(TRACE))


def traced_anew(frame: DataFrame) -> DataFrame:
    """Make each row its own source row. If it has a trace, it keeps when and in which file it arrived."""
    if TRACE not in frame.columns:
        return traced(frame)
    earlier, names = F.col(TRACE), frame.drop(TRACE).columns
    origin = [earlier[name] for name in ORIGIN]
    return traced(frame, names, None, earlier["position"], earlier["landed"], earlier["file"], origin)


def traced_bronze(table: str, rows: DataFrame, names: list[str]) -> DataFrame:
    """Rows of a bronze table as it stores them, in the columns with these names and a trace."""
    position = F.expr(BRONZE_POSITION)
    landed, origin = F.unix_micros(F.col(INGESTED_AT)), [F.lit(table_number(table)), position]
    return traced(rows, names, position, position, landed, F.col(FILE_PATH), origin)
