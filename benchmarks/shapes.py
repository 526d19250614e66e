"""Pipelines of other shapes than the main workload. `medallion run` takes this file, with BENCH_SHAPE naming one."""

import os
from pathlib import Path

from pyspark.sql import functions as F

import medallion_assets as ma
from ours import HEAP

_TYPES = {"INT": "7", "DECIMAL(12, 2)": "12.50", "TIMESTAMP": "2026-01-01T10:00:00", "STRING": "x", "DOUBLE": "0.5"}


def wide(landing: Path | str, columns: int) -> ma.Table:
    """100 rows, under a contract of so many columns of five types."""
    kinds = [list(_TYPES)[n % len(_TYPES)] for n in range(columns)]
    _land(landing, ",".join(f"c{n}" for n in range(columns)), [",".join(_TYPES[kind] for kind in kinds)] * 100)
    schema = ", ".join(f"c{n} {kind}" for n, kind in enumerate(kinds))
    return ma.silver(inputs=[ma.bronze("rows", ma.Files(landing))], schema=schema, name="rows")(lambda rows: rows)


def partitioned(landing: Path | str, partitions: int) -> ma.Table:
    """300,000 rows, spread evenly over so many partitions."""
    _land(landing, "id,shop,amount", [f"{n},s{n % partitions},{n % 997}.50" for n in range(300_000)])
    settings = {"schema": "id BIGINT, shop STRING, amount DECIMAL(12, 2)", "partition_by": "shop", "name": "rows"}
    return ma.silver(inputs=[ma.bronze("rows", ma.Files(landing))], **settings)(lambda rows: rows)


def daily_totals(transactions: ma.Table) -> ma.Table:
    @ma.gold(inputs=[transactions])
    def totals(rows):
        by_day = rows.groupBy(F.to_date("ordered_at").alias("day"))
        return by_day.agg(F.count("*").alias("n"), F.sum("amount").alias("amount"), F.max("discount").alias("discount"))

    return totals


def catalogue(landing: Path | str) -> ma.Table:
    raw = ma.bronze("catalogue", ma.Files(landing))
    schema = "id BIGINT, name STRING, price DECIMAL(12, 2), day INT"
    settings = {"keys": "id", "snapshot_by": "day", "scd_type": 2, "name": "catalogue"}
    return ma.silver(inputs=[raw], schema=schema, **settings)(lambda rows: rows)


def _land(landing: Path | str, header: str, lines: list[str]) -> None:
    file = Path(landing, "rows.csv")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join([header, *lines]))
        os.utime(file, (0, 0))


def defs():
    shape, size = os.environ["BENCH_SHAPE"].split()
    table = {"wide": wide, "partitioned": partitioned}[shape](os.environ["BENCH_LANDING"], int(size))
    return ma.definitions([table], spark_config=HEAP)
