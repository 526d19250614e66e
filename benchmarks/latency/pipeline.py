"""The workload from file to gold. `medallion run` takes this file, with BENCH_LANDING naming the landing folder."""

import os

from pyspark.sql import functions as F

import medallion_assets as ma
from ours import HEAP, transactions

silver = transactions(os.environ["BENCH_LANDING"])


@ma.gold(inputs=[silver])
def totals(rows):
    return rows.groupBy("status").agg(F.count("*").alias("orders"), F.sum("amount").alias("amount"))


defs = ma.definitions([totals], spark_config=HEAP)
