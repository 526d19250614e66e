"""Staging rows so that no file mixes two values of a column, in bounded memory however many values there are."""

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
    """Stage the rows in separate files for each value of the text column `by`, which may have very many values.

    The files are also split by the columns `split_by`, which have few values, as `Update.stage` does.

    Spark can do this alone: it sorts the rows when it has too many files open. Sail keeps a file open for each value,
    at 2 MB each. So Sail writes hash buckets of values, and Arrow splits each file that has more than one value.
    """
    if not engine.is_sail:
        return update.stage(engine, frame, [*split_by, by])
    bucket = f"{by}_bucket"
    frame = frame.withColumn(bucket, F.crc32(F.col(by).cast("binary")) % _BUCKETS)
    return [part for file in update.stage(engine, frame, [*split_by, bucket]) for part in _split(file, by)]


def _split(file: StagedFile, by: str) -> list[StagedFile]:
    """Rewrite the file as one file for each value. They stay in its folder, whose name has the `split_by` values."""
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
