"""What a data engineer writes with Delta-Spark.

`with_delta.py SETTINGS CSV LAKE` streams the files to silver. With just the settings it is a warm session, in which
each line on standard input names a job and its arguments.
"""

import json
import os
import shutil
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import by_hand

DELTA = {
    "spark.jars.packages": "io.delta:delta-spark_4.2_2.13:4.4.1",
    "spark.jars.ivySettings": str(Path(find_spec("medallion_resources").origin).parent / "engines" / "ivysettings.xml"),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # Its default of 50 is for a cluster.
    "spark.databricks.delta.snapshotPartitions": "2",
}


def stream(spark: SparkSession, landing: str, lake: str) -> None:
    files = spark.readStream.csv(landing, schema=by_hand.TEXT, header=True)
    rows = files.select("*", F.col("_metadata.file_path").alias("file"), F.current_timestamp().alias("loaded_at"))
    through_bronze_to_silver(spark, rows, lake)


def through_bronze_to_silver(spark: SparkSession, rows: DataFrame, lake: str) -> None:
    """One query to bronze, and one whose batches go to silver and to quarantine. It counts no rule's failures."""
    bronze, silver = f"{lake}/bronze/transactions", f"{lake}/silver/transactions"
    loading = rows.writeStream.format("delta").option("checkpointLocation", f"{lake}/checkpoints/bronze")
    loading.trigger(availableNow=True).start(bronze).awaitTermination()

    def write(batch: DataFrame, number: int) -> None:
        for part, table in zip(by_hand.split(by_hand.converted(batch)), (silver, f"{silver}_quarantine"), strict=True):
            part.write.format("delta").mode("append").options(txnAppId="silver", txnVersion=number).save(table)

    validating = spark.readStream.format("delta").load(bronze).writeStream.foreachBatch(write)
    validating.option("checkpointLocation", f"{lake}/checkpoints/silver").trigger(
        availableNow=True
    ).start().awaitTermination()


def copy(spark: SparkSession, files: list[str], table: str) -> dict[str, Any]:
    shutil.rmtree(table, ignore_errors=True)
    spark.read.parquet(*files).select(*by_hand.COLUMNS).write.format("delta").save(table)
    return {}


def merge(spark: SparkSession, files: list[str], table: str) -> dict[str, Any]:
    """The rows that pass the rules replace those with their ids. It keeps no quarantine and no history of changes."""
    start = time.perf_counter()
    by_hand.split(by_hand.converted(spark.read.parquet(*files)))[0].createOrReplaceTempView("changes")
    spark.sql(
        f"MERGE INTO delta.`{table}` old USING changes new ON old.id = new.id "
        "WHEN MATCHED AND new.ordered_at >= old.ordered_at THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    answers, sys.stderr = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(2), "w")
    for descriptor in (1, 2):  # The JVM prints there as it finds its packages.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    session = by_hand.session(json.loads(sys.argv[1]) | DELTA)
    if sys.argv[2:]:
        stream(session, *sys.argv[2:])
    for line in () if sys.argv[2:] else sys.stdin:
        job, *arguments = json.loads(line)
        print(json.dumps({"copy": copy, "merge": merge}[job](session, *arguments)), file=answers, flush=True)
