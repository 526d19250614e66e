"""Staging rows so that each file holds one partition, or one value of a boolean column."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.splitting import stage_apart
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine

_PARTITION = f"{INTERNAL}partition"


def with_null_for_empty_partitions(frame: DataFrame, partition_by: Sequence[str]) -> DataFrame:
    """Delta reads an empty partition value as NULL, so rules and constraints have to see it as NULL too."""
    if not partition_by:
        return frame
    wanted = {name.lower() for name in partition_by}
    texts = [field.name for field in frame.schema if field.name.lower() in wanted and field.dataType == T.StringType()]
    return frame.withColumns({name: F.nullif(F.col(identifier(name)), F.lit("")) for name in texts}) if texts else frame


def stage_partitioned(
    update: Update, engine: Engine, frame: DataFrame, partition_by: Sequence[str], *split_by: str
) -> list[StagedFile]:
    """Stage the rows. Each file gets the rows of one partition, and keeps the partition's columns.

    The files are also split by the boolean columns in `split_by`, so that `files_where` can tell them apart.
    """
    if not partition_by:
        return update.stage(engine, frame, split_by)
    # The files are split by a digest of the partition values. A timestamp goes in as a number, because in the
    # session's time zone two instants have the same text when the clocks go back.
    timestamps = {field.name.lower() for field in frame.schema if field.dataType == T.TimestampType()}
    digests = []
    for name in partition_by:
        value = F.unix_micros(identifier(name)) if name.lower() in timestamps else F.col(identifier(name))
        # The "=" tells empty text from NULL.
        text = F.coalesce(F.concat(F.lit("="), value.cast("string")), F.lit(""))
        digests.append(F.md5(text.cast("binary")))
    frame = frame.withColumn(_PARTITION, F.concat(F.lit("p"), F.md5(F.concat(*digests).cast("binary"))))
    return stage_apart(update, engine, frame, split_by, _PARTITION)


def files_where(files: Sequence[StagedFile], column: str, value: bool) -> list[StagedFile]:
    """Among files that were split by a boolean column, those whose rows have this value in it."""
    return [file for file in files if (f"/{column}=true/" in file.location.address) == value]
