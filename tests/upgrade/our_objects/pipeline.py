"""Transforms that reach the product's own functions, classes and values. Their digests are pinned, so edit none."""

import pandera.pyspark as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from medallion_assets import DefinitionError, column

SOURCE = ma.Files("landing/orders")
OPTIONS = ma.column(decimal=",")
RULE = ma.expect_or_drop("positive", "n > 0")
raw = ma.bronze("orders", SOURCE)


class Order(pa.DataFrameModel):
    n: T.IntegerType = pa.Field(ge=0, metadata=ma.column(source=["No"]))


@ma.silver(inputs=[raw], schema=Order)
def orders(rows):
    return rows


@ma.view(inputs=[raw])
def a_view(rows):
    return rows


@ma.flow(inputs=[raw])
def a_flow(rows):
    return rows


@RULE
def with_rule(rows):
    return rows


@F.udf("int")
def doubled(n):
    if n is None:
        raise DefinitionError("no number")
    return 2 * n


def reaching(name, value):
    @ma.gold(inputs=[raw], name=name)
    def transform(rows):
        return rows if value else None

    return transform


@ma.gold(inputs=[raw])
def attribute(rows):
    return rows if ma.column() else None


@ma.gold(inputs=[raw])
def imported(rows):
    return rows if column() else None


PUBLIC = """Alert Alerts DefinitionError Engine Files Lake LakehouseComponent Table bronze column definitions expect
expect_all expect_all_or_drop expect_all_or_fail expect_match expect_or_drop expect_or_fail expect_reference
expect_table expect_unique flow gold load_lakeflow load_sql silver streaming_table try_table view"""
VALUES = {
    "public_names": [getattr(ma, name) for name in PUBLIC.split()],
    "bronze_table": raw,
    "silver_table": orders,
    "streaming_table": ma.streaming_table("filled", flows=[a_flow]),
    "view": a_view,
    "flow": a_flow,
    "rule": RULE,
    "function_with_rule": with_rule,
    "model": Order,
    "options": OPTIONS,
    "source": SOURCE,
    "udf": doubled,
}
tables = [attribute, imported, *(reaching(name, value) for name, value in VALUES.items())]
