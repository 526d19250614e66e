"""Every kind of table. Stored lakes were written with this file, so an edit to what it defines fails their test."""

import os

import pandera.pyspark as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma

LEAST = os.environ.get("LEAST_AMOUNT", "0")
VAT = {"NO": 25, "DE": 19}

raw = ma.bronze("orders", ma.Files("landing/orders"))
shops = ma.bronze("shops", ma.Files("landing/shops", format="json"))


class Order(pa.DataFrameModel):
    id: T.IntegerType = pa.Field(metadata=ma.column(on_violation="fail", source=["Order No"]))
    shop: T.StringType = pa.Field(isin=["a", "b", "c"])
    amount: T.DecimalType(9, 2) = pa.Field(le=1000, metadata=ma.column(decimal=",", null_values="NA"))
    day: T.DateType = pa.Field(metadata=ma.column(formats=["iso", "dd.MM.yyyy"]))


@ma.silver(inputs=[raw], schema=Order, tolerance="90%")
@ma.expect("small", "amount < 100", tolerance=50)
@ma.expect_reference("known_shop", "shop", shops)
@ma.expect_table("not_empty", "count(*) > 0")
def orders(rows):
    return rows


@ma.silver(inputs=[orders])
@ma.expect_or_drop("large", f"amount >= {LEAST}")
@ma.expect_unique("once", ["id", "day"], on_violation="drop")
def replayed(rows):
    return rows.withColumn("vat", F.lit(VAT["NO"]))


@ma.silver(inputs=[orders], keys="id", sequence_by=["day", "coalesce(amount, 0)"])
def latest(rows):
    return rows


@ma.silver(inputs=[orders], keys="id", sequence_by="day", scd_type=2, track_history_except="shop")
def history(rows):
    return rows


@ma.view(inputs=[orders])
@ma.expect_or_drop("open", "shop != 'c'")
def in_open_shops(rows):
    return rows


@ma.silver(inputs=[in_open_shops], partition_by="shop", schema="id INT NOT NULL, shop STRING")
def partitioned(rows):
    return rows


@ma.gold(inputs=[orders])
def totals(rows):
    return rows.groupBy("shop").agg(F.sum("amount").alias("amount"))


tables = [replayed, latest, history, partitioned, totals, *ma.load_sql("visits.sql", schema="web")]
defs = ma.definitions(tables, timezone="Europe/Oslo")
