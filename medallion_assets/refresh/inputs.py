"""An input table's rows as a transform sees them: without our bookkeeping, and with a trace when they are followed."""

import itertools

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.refresh.state import state_of
from medallion_assets.transform import TRACE
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.increments import BATCH, ROW, Increment
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.engine import Engine
from medallion_resources.errors import SourceRewritten
from medallion_resources.frames import union
from medallion_resources.landing.names import INGESTED_AT

POSITION = f"{INTERNAL}position"
LANDED = f"{INTERNAL}landed"
_HIDDEN = "medallion.hidden"


def own_field(name: str, kind: T.DataType, comment: str, hidden: bool = False) -> T.StructField:
    """A column that we add. A hidden one is stored, and left out of what transforms and `SELECT *` see."""
    return T.StructField(name, kind, True, {"comment": comment} | ({_HIDDEN: "true"} if hidden else {}))


def shown(schema: T.StructType) -> T.StructType:
    return T.StructType([field for field in schema if _HIDDEN not in field.metadata])


def whole(engine: Engine, snapshot: Snapshot) -> DataFrame:
    return snapshot.read(engine).select(*map(identifier, shown(snapshot.schema).names))


def traced(
    frame: DataFrame,
    names: list[str] | None = None,
    row_id: Column | None = None,
    position: Column | None = None,
    landed: Column | None = None,
) -> DataFrame:
    """Add the trace: the row itself, an id, and when and in which position it arrived."""
    columns = [F.col(identifier(name)) for name in names or frame.columns]
    trace = F.struct(
        F.struct(*columns).alias("source"),
        (F.monotonically_increasing_id() if row_id is None else row_id).alias("id"),
        (F.lit(0).cast("long") if landed is None else landed).alias("landed"),
        (F.lit(None).cast("long") if position is None else position).alias("position"),
    )
    return frame.select(*columns, trace.alias(TRACE))


def followed(engine: Engine, snapshot: Snapshot, increment: Increment, ordered: bool) -> DataFrame:
    """Traced rows. Bronze knows the order of its rows; for any other table, keeping it costs a scan per commit."""
    names = shown(snapshot.schema).names
    if state_of(snapshot).kind_name == "bronze":
        frame = snapshot.read(engine, increment.files)
        if increment.after_batch is not None:
            frame = frame.filter(F.col(BATCH) > increment.after_batch)
            if frame.count() != increment.rows:
                raise SourceRewritten(f"rows of {snapshot.name} were added or removed by another tool")
        position = F.expr(f"shiftleft({BATCH}, 36) | {ROW}")
        return traced(frame, names, position, position, F.unix_micros(F.col(INGESTED_AT)))
    if not (ordered and increment.files):
        return traced(snapshot.read(engine, increment.files), names)
    commits = itertools.groupby(increment.files, lambda file: file.update or file.modified * 10**6)
    frames = [
        snapshot.read(engine, list(files), [T.StructField(POSITION, T.LongType())]).withColumn(
            LANDED, F.lit(nanoseconds // 1000).cast("long")
        )
        for nanoseconds, files in commits
    ]
    position = F.coalesce(F.col(POSITION), F.monotonically_increasing_id())
    return traced(union(frames), names, position=position, landed=F.col(LANDED))
