"""Telling which rows `dropDuplicatesWithinWatermark` compares with each other.

Spark remembers a key until the watermark has passed the key's event time plus the delay. The watermark itself trails
the newest event by the delay. So in a stream that arrives in order, a key is forgotten after twice the delay, and its
next row is a new row. Here no state is kept between updates, so the same is worked out from the event times alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from medallion_quality.spelling import INTERNAL, identifier, literal

PERIOD = f"{INTERNAL}period"


@dataclass(frozen=True)
class Watermark:
    """The arguments of `withWatermark`: the column with the event time, and a delay such as "10 minutes"."""

    column: str
    delay: str


def with_periods(frame: DataFrame, keys: Sequence[str], watermark: Watermark) -> DataFrame:
    """Add the column `PERIOD`. Rows with the same `keys` are duplicates only if they also have the same period.

    A period lasts twice the delay. A key's periods are counted from its first row, and anew after any longer pause.
    """
    time = F.unix_micros(F.col(identifier(watermark.column)).cast("timestamp"))
    interval = literal(watermark.delay.lower().removeprefix("interval").strip())
    delay = F.unix_micros(F.expr(f"CAST('1970-01-01 00:00:00Z' AS TIMESTAMP) + INTERVAL {interval}"))
    length = delay * 2 + 1  # A row at exactly twice the delay is still a duplicate.
    of_key = Window.partitionBy(*map(identifier, keys)).orderBy(time)

    follows_closely = time - F.lag(time).over(of_key) < length
    frame = frame.withColumn(PERIOD, F.when(follows_closely, None).otherwise(time))
    frame = frame.withColumn(PERIOD, F.max(PERIOD).over(of_key))  # The time of the first row since the last pause.
    return frame.withColumn(PERIOD, time - (time - F.col(PERIOD)) % length)
