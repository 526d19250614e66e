"""The trace: a hidden struct column that follows a row through a query, with the source row that it came from."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_quality.spelling import INTERNAL, identifier

TRACE = f"{INTERNAL}trace"
# The id of a source row, as text.
SOURCE_ID = f"{INTERNAL}id"
# When a row arrived, and its position among those that arrived with it.
LANDED = f"{INTERNAL}landed"
POSITION = f"{INTERNAL}position"
# The landed file that a row goes back to, where that is known.
FILE = f"{INTERNAL}file"


def traced(
    frame: DataFrame,
    names: list[str] | None = None,
    row_id: Column | None = None,
    position: Column | None = None,
    landed: Column | None = None,
    file: Column | None = None,
) -> DataFrame:
    """Add the trace: the row itself, an id, and when, in which position and in which file it arrived."""
    columns = [F.col(identifier(name)) for name in names or frame.columns]
    trace = F.struct(
        F.struct(*columns).alias("source"),
        (F.monotonically_increasing_id() if row_id is None else row_id).alias("id"),
        (F.lit(0).cast("long") if landed is None else landed).alias("landed"),
        (F.lit(None).cast("long") if position is None else position).alias("position"),
        (F.lit(None).cast("string") if file is None else file).alias("file"),
    )
    return frame.select(*columns, trace.alias(TRACE))


def traced_anew(frame: DataFrame) -> DataFrame:
    """Make each row its own source row. If it has a trace, it keeps when and in which file it arrived."""
    if TRACE not in frame.columns:
        return traced(frame)
    earlier, names = F.col(TRACE), frame.drop(TRACE).columns
    return traced(frame, names, position=earlier["position"], landed=earlier["landed"], file=earlier["file"])
