"""What a data engineer writes without this product. As a script: by_hand.py SETTINGS CSV|"one row" OUT."""

import json
import sys
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from rules import DROP, WARN

COLUMNS = ["id", "customer", "amount", "quantity", "ordered_at", "status", "email", "discount"]
TEXT = ", ".join(f"{name} STRING" for name in COLUMNS)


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


def split(rows: DataFrame) -> tuple[DataFrame, DataFrame]:
    """The rows that are kept, and the others with the rules that they broke."""
    passes = _passes()
    good = reduce(lambda one, other: one & other, [passes[name] for name in DROP])
    broken = F.array_compact(F.array(*[F.when(~passed, name) for name, passed in passes.items()]))
    return rows.filter(good), rows.filter(~good).withColumn("_broken_rules", broken)


def usual(raw: DataFrame, out: str) -> dict[str, int]:
    """One filtered write, one write of the rejects, and one aggregate for the counts."""
    rows = converted(raw)
    kept, rejected = split(rows)
    kept.write.parquet(f"{out}/kept")
    rejected.write.parquet(f"{out}/rejected")
    return (
        rows.agg(*[F.count(F.when(~passed, 1)).alias(name) for name, passed in _passes().items()]).collect()[0].asDict()
    )


def _passes() -> dict[str, Column]:
    return {name: F.coalesce(F.expr(condition), F.lit(False)) for name, condition in (DROP | WARN).items()}


def read_csv(spark: SparkSession, path: str) -> DataFrame:
    return spark.read.csv(path, schema=TEXT, header=True)


def session(settings: dict[str, str]) -> SparkSession:
    return SparkSession.builder.config(map=settings).getOrCreate()


if __name__ == "__main__":
    spark = session(json.loads(sys.argv[1]))
    if sys.argv[2] == "one row":
        spark.range(1).write.parquet(sys.argv[3])
    else:
        print(json.dumps(usual(read_csv(spark, sys.argv[2]), sys.argv[3])))
