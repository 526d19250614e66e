"""Staging rows in a file or more for each value of a column, in bounded memory however many values there are."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.rewriting import rewrite
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine

_BUCKETS = 64


def stage_apart(update: Update, engine: Engine, frame: DataFrame, split_by: Sequence[str], by: str) -> list[StagedFile]:
    """Split by the few values of the columns `split_by`, as `Update.stage` does, and by the many of the text `by`.

    Spark sorts what its open files cannot take. Sail keeps a file open for each value, at 2 MB each, so it is given
    buckets of values, and Arrow splits those files that get more than one.
    """
    if not engine.is_sail:
        return update.stage(engine, frame, [*split_by, by])
    bucket = f"{by}_bucket"
    frame = frame.withColumn(bucket, F.crc32(F.col(by).cast("binary")) % _BUCKETS)
    return [part for file in update.stage(engine, frame, [*split_by, bucket]) for part in _split(file, by)]


def _split(file: StagedFile, by: str) -> list[StagedFile]:
    """The parts lie beside the file, since its folder says what it was split by."""
    if len({value for rows in file.batches([by]) for value in rows[by].unique().to_pylist()}) == 1:
        return [file]
    rows = pa.Table.from_batches(file.batches()).sort_by(by)
    parts, start = [], 0
    for number, count in enumerate(pc.value_counts(rows[by]).field("counts").to_pylist()):
        location = file.location.parent / f"{number}-{file.location.name}"
        part = rows.slice(start, count).drop_columns(by)
        parts.append(rewrite(location, part.schema, [part]))
        start += count
    return parts
