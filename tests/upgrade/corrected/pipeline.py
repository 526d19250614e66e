"""Tables that people have corrected. A stored lake was written with this file, so an edit to it fails that test."""

from pathlib import Path

from pyspark.sql import functions as F

import medallion_assets as ma

HERE = Path(__file__).parent

raw = ma.bronze("payments", ma.Files("landing/payments"))
extracts = ma.bronze("members", ma.Files("landing/members"))


@ma.silver(inputs=[raw], schema="id INT, payer STRING, amount INT, day DATE")
@ma.expect_or_drop("positive", "amount > 0")
def payments(rows):
    return rows


@ma.gold(inputs=[payments])
def daily(rows):
    return rows.groupBy("day").agg(F.sum("amount").alias("amount"))


@ma.silver(inputs=[extracts], schema="id INT, town STRING, day INT", keys="id", snapshot_by="day", scd_type=2)
def members(rows):
    return rows


lakeflow = ma.load_lakeflow(HERE / "lakeflow", schema="web", paths={"/Volumes/raw": HERE / "landing"})
tables = [daily, members, *lakeflow]
defs = ma.definitions(tables)
