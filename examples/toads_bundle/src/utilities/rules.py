from pyspark.sql import functions as F

VALID = {
    "valid_count": F.col("toads") >= 0,
    "valid_time": F.col("seen_at").isNotNull(),
}
