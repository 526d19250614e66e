"""The workload as a pipeline. `medallion run` takes this file, with BENCH_LANDING naming the landing folder."""

import os
from pathlib import Path

import pandera.pyspark as pa
from pyspark.sql import types as T

import medallion_assets as ma
from rules import DROP, WARN, more

HEAP = {"spark.driver.memory": "2g"}


class Transaction(pa.DataFrameModel):
    id: T.LongType = pa.Field(nullable=True)
    customer: T.StringType = pa.Field(nullable=True)
    amount: T.DecimalType(12, 2) = pa.Field(nullable=True)
    quantity: T.IntegerType = pa.Field(nullable=True)
    ordered_at: T.TimestampType = pa.Field(nullable=True)
    status: T.StringType = pa.Field(nullable=True)
    email: T.StringType = pa.Field(nullable=True)
    discount: T.DoubleType = pa.Field(nullable=True)


class LocalTransaction(Transaction):
    amount: T.DecimalType(12, 2) = pa.Field(nullable=True, metadata=ma.column(decimal=","))
    ordered_at: T.TimestampType = pa.Field(nullable=True, metadata=ma.column(formats="dd.MM.yyyy HH:mm"))
    discount: T.DoubleType = pa.Field(nullable=True, metadata=ma.column(decimal=","))


def transactions(
    landing: Path | str, kind: str = "plain", rules: int = 10, spelling: str = "iso", format: str = "csv"
) -> ma.Table:
    return validated(ma.bronze("transactions", ma.Files(landing, format)), kind, rules, spelling)


def validated(raw: ma.Table, kind: str = "plain", rules: int = 10, spelling: str = "iso") -> ma.Table:
    schema = LocalTransaction if spelling == "local" else Transaction
    keys = {"keys": "id", "sequence_by": "ordered_at"} if kind == "keyed" else {}
    table = ma.silver(inputs=[raw], schema=schema, name="transactions", **keys)(lambda rows: rows)
    table = ma.expect_all_or_drop(DROP | more(rules - 10))(ma.expect_all(WARN)(table))
    return ma.expect_unique("one_id", "id", on_violation="drop")(table) if kind == "unique" else table


def defs():
    return ma.definitions([transactions(os.environ["BENCH_LANDING"])], spark_config=HEAP)
