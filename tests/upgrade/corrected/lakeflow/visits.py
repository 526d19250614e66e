from pyspark import pipelines as dp
from pyspark.sql import SparkSession

spark = SparkSession.getActiveSession()


@dp.table
@dp.expect_or_drop("has_pages", "pages > 0")
def visits():
    reader = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json")
    return reader.schema("visitor STRING, pages INT").load("/Volumes/raw/visits")


dp.create_streaming_table("visitors")
dp.create_auto_cdc_flow(target="visitors", source="visits", keys=["visitor"], sequence_by="pages")
