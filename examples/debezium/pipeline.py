"""The customers of a Postgres database, kept up to date from Debezium's change events in Kafka."""

import os

import pandera.pyspark as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma

# Each event has the row `before` and `after` a change, the operation `op`, and its place in the database's log.
# This is what Debezium's JSON converter writes with schemas.enable=false.
events = ma.bronze(
    "customer_events", ma.Kafka(os.environ.get("KAFKA_SERVERS", "127.0.0.1:9092"), "shop.public.customers")
)


class Customer(pa.DataFrameModel):
    id: T.LongType
    name: T.StringType
    email: T.StringType = pa.Field(str_contains="@")
    born_on: T.DateType = pa.Field(nullable=True, metadata=ma.column(epoch="days"))
    credit: T.DecimalType(10, 2) = pa.Field(metadata=ma.column(base64=True))


@ma.silver(inputs=[events], schema=Customer, keys="id", sequence_by=["lsn", "offset"], delete_when="op = 'd'")
@ma.expect_or_fail("row_change", "op IN ('r', 'c', 'u', 'd')")
def customers(events: DataFrame) -> DataFrame:
    """Each customer as the database has it now."""
    # Debezium follows each delete with a tombstone, so that Kafka can forget the key. The delete has said it all.
    changes = events.filter("kafka_is_tombstone = 'false'")
    row = F.coalesce("after", "before")
    return changes.select(
        *(F.get_json_object(row, f"$.{name}").alias(name) for name in ("id", "name", "email", "born_on", "credit")),
        "op",
        F.get_json_object("source", "$.lsn").cast("long").alias("lsn"),
        F.col("kafka_offset").cast("long").alias("offset"),
    )


@ma.gold(inputs=[customers])
def total_credit(customers: DataFrame) -> DataFrame:
    """How many customers there are, and the credit that they have together."""
    return customers.agg(F.count("*").alias("customers"), F.sum("credit").alias("credit"))


defs = ma.definitions([events, customers, total_credit])
