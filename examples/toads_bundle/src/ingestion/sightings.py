from pyspark import pipelines as dp
from pyspark.sql import functions as F


@dp.table(comment="Sightings as they were delivered.")
def bronze_sightings():
    return (
        spark.readStream.format("cloudFiles")
        .option("cloudFiles.format", "csv")
        .load("/Volumes/main/toads/landing/sightings")
        .withColumn("source_file", F.col("_metadata.file_name"))
    )
