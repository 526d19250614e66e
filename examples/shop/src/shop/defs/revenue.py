from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import medallion_assets as ma
from shop.defs.orders import orders


@ma.gold(inputs=[orders])
def revenue(sold: DataFrame) -> DataFrame:
    """What each product has brought in."""
    return sold.groupBy("product").agg(F.sum(F.col("quantity") * F.col("cents")).alias("cents"))
