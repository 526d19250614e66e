from pyspark import pipelines as dp
from pyspark.sql import functions as F


@dp.materialized_view(comment="Sightings and toads for each day.")
def gold_toads_per_day():
    seen = spark.read.table("silver_sightings")
    return seen.groupBy(F.to_date("seen_at").alias("day")).agg(
        F.count("*").alias("sightings"), F.sum("toads").alias("toads")
    )
