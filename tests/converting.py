"""Converting a list of values as a contract does."""

import medallion_assets as ma
from medallion_assets.analysis.resolving import resolver_for
from medallion_quality.contracts.contract import Column, Contract, unconverted

BAD = "<does not convert>"


def convert(spark, values, kind, given="string", **options):
    contract = Contract((Column("v", kind, options=ma.column(**options)["medallion"]),))
    frame = spark.createDataFrame(list(enumerate(values)), f"n int, v {given}")
    rows = contract.apply(frame, resolver_for({}), keep_others=True).toArrow().sort_by("n").to_pylist()
    return [row["v"] if row[unconverted(0)] is None else BAD for row in rows]
