"""What a data engineer writes without this product. As a script: by_hand.py SETTINGS CSV|"one row" OUT."""

import json
import sys
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from rules import DROP, WARN

COLUMNS = ["id", "customer", "amount", "quantity", "ordered_at", "status", "email", "discount"]


def converted(raw: DataFrame) -> DataFrame:
    return raw.selectExpr(
        "try_cast(id AS BIGINT) AS id",
        "customer",
        "try_cast(amount AS DECIMAL(12, 2)) AS amount",
        "try_cast(quantity AS INT) AS quantity",
        "try_to_timestamp(ordered_at, \"yyyy-MM-dd'T'HH:mm:ss\") AS ordered_at",
        "status",
        "email",
        "try_cast(discount AS DOUBLE) AS discount",
    )


def floor(raw: DataFrame, out: str) -> None:
    converted(raw).write.parquet(out)


def usual(raw: DataFrame, out: str) -> dict[str, int]:
    """One filtered write, one write of the rejects, and one aggregate for the counts."""
    rows = converted(raw)
    passes = {name: F.coalesce(F.expr(condition), F.lit(False)) for name, condition in (DROP | WARN).items()}
    good = reduce(lambda one, other: one & other, [passes[name] for name in DROP])
    broken = F.array_compact(F.array(*[F.when(~passed, name) for name, passed in passes.items()]))
    rows.filter(good).write.parquet(f"{out}/kept")
    rows.filter(~good).withColumn("_broken_rules", broken).write.parquet(f"{out}/rejected")
    return rows.agg(*[F.count(F.when(~passed, 1)).alias(name) for name, passed in passes.items()]).collect()[0].asDict()


def read_csv(spark: SparkSession, path: str) -> DataFrame:
    return spark.read.csv(path, schema=", ".join(f"{name} STRING" for name in COLUMNS), header=True)


def session(settings: dict[str, str]) -> SparkSession:
    return SparkSession.builder.config(map=settings).getOrCreate()


if __name__ == "__main__":
    spark = session(json.loads(sys.argv[1]))
    if sys.argv[2] == "one row":
        spark.range(1).write.parquet(sys.argv[3])
    else:
        usual(read_csv(spark, sys.argv[2]), sys.argv[3])
