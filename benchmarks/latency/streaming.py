"""Three always-on Structured Streaming queries on Delta-Spark: streaming.py SETTINGS LANDING LAKE."""

import json
import sys

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import by_hand
from with_delta import DELTA

settings, landing, lake = sys.argv[1:]
spark = by_hand.session(json.loads(settings) | DELTA)
bronze, silver, gold = f"{lake}/bronze/transactions", f"{lake}/silver/transactions", f"{lake}/gold/totals"


def loaded(files: DataFrame) -> DataFrame:
    return files.select("*", F.col("_metadata.file_path").alias("file"), F.current_timestamp().alias("loaded_at"))


def write_silver(batch: DataFrame, number: int) -> None:
    """The kept rows are written first, so gold does not wait for the quarantine."""
    for part, table in zip(by_hand.split(by_hand.converted(batch)), (silver, f"{silver}_quarantine"), strict=True):
        part.write.format("delta").mode("append").options(txnAppId="silver", txnVersion=number).save(table)


# A stream needs its table to exist.
no_rows = by_hand.read_csv(spark, landing).limit(0)
loaded(no_rows).write.format("delta").save(bronze)
by_hand.converted(no_rows).write.format("delta").save(silver)

files = loaded(spark.readStream.csv(landing, schema=by_hand.TEXT, header=True))
files.writeStream.format("delta").start(bronze, checkpointLocation=f"{lake}/checkpoints/bronze")

validating = spark.readStream.format("delta").load(bronze).writeStream.foreachBatch(write_silver)
validating.start(checkpointLocation=f"{lake}/checkpoints/silver")

by_status = spark.readStream.format("delta").load(silver).groupBy("status")
totals = by_status.agg(F.count("*").alias("orders"), F.sum("amount").alias("amount"))
totals.writeStream.format("delta").outputMode("complete").start(gold, checkpointLocation=f"{lake}/checkpoints/gold")

spark.streams.awaitAnyTermination()
