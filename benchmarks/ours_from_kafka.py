"""The workload as a pipeline that reads Kafka. `medallion run` takes this file, with BENCH_KAFKA naming the broker."""

import os

import medallion_assets as ma
from ours import HEAP, validated

raw = ma.bronze("transactions", ma.Kafka(os.environ["BENCH_KAFKA"], "transactions"))
defs = ma.definitions([validated(raw)], spark_config=HEAP)
