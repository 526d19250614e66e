"""Tables whose contracts hide values. A stored lake was written with this file, so an edit to it fails that test."""

import pandera.pyspark as pa
from pyspark.sql import types as T

import medallion_assets as ma

raw = ma.bronze("visits", ma.Files("landing/visits"))


class Visit(pa.DataFrameModel):
    id: T.IntegerType
    ward: T.StringType
    age: T.IntegerType = pa.Field(nullable=True, metadata=ma.column(on_violation="warn"))


@ma.silver(inputs=[raw], schema=Visit, partition_by="ward")
def visits(rows):
    return rows


@ma.silver(inputs=[visits], schema=Visit)
@ma.expect_unique("first_visit", "id", on_violation="drop")
def first_visits(rows):
    return rows


@ma.gold(inputs=[raw], schema="seen DATE, count BIGINT")
def daily(rows):
    return rows.selectExpr("CAST(seen AS TIMESTAMP) AS seen").groupBy("seen").count()


tables = [first_visits, daily]
defs = ma.definitions(tables)
