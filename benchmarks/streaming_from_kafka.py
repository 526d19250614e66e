"""What a data engineer writes with Structured Streaming and Delta-Spark, to take a Kafka topic to silver.

`streaming_from_kafka.py SETTINGS SERVERS TOPIC LAKE` is one whole run.
"""

import json
import sys
from importlib.metadata import version

from pyspark.sql import functions as F

import by_hand
from with_delta import DELTA, through_bronze_to_silver

CONNECTOR = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{version('pyspark')}"

if __name__ == "__main__":
    settings, servers, topic, lake = sys.argv[1:]
    packages = {"spark.jars.packages": f"{DELTA['spark.jars.packages']},{CONNECTOR}"}
    spark = by_hand.session(json.loads(settings) | DELTA | packages)
    options = {"kafka.bootstrap.servers": servers, "subscribe": topic, "startingOffsets": "earliest"}
    messages = spark.readStream.format("kafka").options(**options).load()
    values = F.from_json(F.col("value").cast("string"), by_hand.TEXT).alias("values")
    beside = ["key", "topic", "partition", "offset", "timestamp"]
    through_bronze_to_silver(spark, messages.select(values, *beside).select("values.*", *beside), lake)
