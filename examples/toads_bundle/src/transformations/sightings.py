from pyspark import pipelines as dp
from pyspark.sql import functions as F
from utilities.rules import VALID


@dp.table(comment="Sightings with real types.")
@dp.expect_or_fail("has_id", "sighting_id IS NOT NULL")
@dp.expect_all_or_drop(VALID)
@dp.expect("plausible_count", f"toads < {spark.conf.get('plausible')}")
def silver_sightings():
    return spark.readStream.table("bronze_sightings").select(
        "sighting_id",
        "site",
        F.col("toads").try_cast("int").alias("toads"),
        F.try_to_timestamp("seen_at", F.lit("yyyy-MM-dd'T'HH:mm:ss")).alias("seen_at"),
    )
