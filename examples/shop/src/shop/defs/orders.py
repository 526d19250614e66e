from pyspark.sql import DataFrame

import medallion_assets as ma
from shop import LANDING
from shop.defs.extract import orders_extract

raw = ma.bronze("orders", ma.Files(LANDING, format="parquet"), deps=[orders_extract])


@ma.silver(
    inputs=[raw],
    schema="id BIGINT NOT NULL, product STRING, quantity INT, cents BIGINT",
    keys="id",
    snapshot_by="source_file_path",
)
@ma.expect_or_drop("positive_quantity", "quantity > 0")
def orders(raw: DataFrame) -> DataFrame:
    """The orders that the database has now. Each file is a snapshot, so an order that a file lacks is deleted."""
    return raw
