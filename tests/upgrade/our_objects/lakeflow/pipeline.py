"""Functions that reach what we supply in place of Databricks' objects. Their digests are pinned, so edit none."""

from functools import reduce

import dlt
import pyspark
from databricks.sdk.runtime import dbutils, display, spark
from dlt import expect_or_drop, read
from pyspark import pipelines as dp
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.functions import input_file_name


@dp.table
def raw():
    return spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load("/Volumes/raw/orders")


@dp.temporary_view
def a_view():
    return spark.read.table("raw")


@expect_or_drop("positive", "n > 0")
def with_rule():
    return read("raw")


@F.udf("int")
def doubled(n):
    return 2 * n


@dp.materialized_view
def unioned():
    return reduce(DataFrame.union, [dlt.read("raw"), read("raw")])


@dp.materialized_view
def calls_registered_udf():
    return spark.sql("SELECT twice(n) AS n FROM raw")


@dp.materialized_view
def reads_temporary_view():
    return spark.table("temporary").select(spark.conf.get("column", "n"))


@dp.materialized_view
def asks_for_columns():
    rows = spark.table("raw")
    return rows.select(rows.columns[0], F.lit(rows.count()))


def reaching(name, value):
    @dp.materialized_view(name=name)
    def query():
        return read("raw") if value is not None else None


FRAME = spark.read.table("raw").withColumn("m", doubled("n"))
FRAME.createOrReplaceTempView("temporary")
VALUES = {
    "modules": [dlt, dp, pyspark, pyspark.sql, F],
    "api_functions": [read, dlt.read_stream, dp.table, dp.create_streaming_table, dp.append_flow],
    "expect": [expect_or_drop, dp.expect_all],
    "rule": expect_or_drop("positive", "n > 0"),
    "function_with_rule": with_rule,
    "other_table": raw,
    "other_view": a_view,
    "session": [spark, spark.table, spark.sql, SparkSession, SparkSession.builder.getOrCreate()],
    "session_getter": [SparkSession.getActiveSession, SparkSession.builder.appName],
    "session_parts": [spark.conf, spark.conf.get, spark.udf, spark.udf.register],
    "reader": [spark.read, spark.readStream.format("csv").load],
    "frame": FRAME,
    "frame_parts": [FRAME.groupBy("n"), FRAME.na, FRAME["n"], Window.partitionBy("n")],
    "frame_methods": [FRAME.select, FRAME.transform, DataFrame.union],
    "frame_class": DataFrame,
    "frame_type": type(FRAME),
    "made_frames": [spark.range(3), spark.createDataFrame([(1,)], "n INT"), spark.sql("SELECT * FROM raw")],
    "utilities": [dbutils, dbutils.widgets, dbutils.widgets.get, dbutils.fs, dbutils.fs.ls, dbutils.secrets],
    "display": display,
    "file_name": input_file_name,
    "udfs": [doubled, doubled("n"), spark.udf.register("twice", doubled)],
}
for name, value in VALUES.items():
    reaching(name, value)
