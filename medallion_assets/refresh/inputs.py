"""An input table's rows as a transform sees them: without our bookkeeping, and with a trace when they are followed."""

import itertools

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.lineage.trace import LANDED, POSITION, traced
from medallion_assets.refresh.state import state_of
from medallion_quality.spelling import identifier
from medallion_resources.delta.increments import BATCH, ROW, Increment
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.engine import Engine
from medallion_resources.errors import SourceRewritten
from medallion_resources.frames import union
from medallion_resources.landing.names import INGESTED_AT

_HIDDEN = "medallion.hidden"


def own_field(name: str, kind: T.DataType, comment: str, hidden: bool = False) -> T.StructField:
    """A column that we add. A hidden one is stored, and left out of what transforms and `SELECT *` see."""
    return T.StructField(name, kind, True, {"comment": comment} | ({_HIDDEN: "true"} if hidden else {}))


def shown(schema: T.StructType) -> T.StructType:
    return T.StructType([field for field in schema if _HIDDEN not in field.metadata])


def whole(engine: Engine, snapshot: Snapshot) -> DataFrame:
    return snapshot.read(engine).select(*map(identifier, shown(snapshot.schema).names))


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
