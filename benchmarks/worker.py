"""One warm engine: worker.py ENGINE. Each line on standard input names a job and its arguments, and gets an answer."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pandera.pyspark as pa
from deltalake import DeltaTable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import by_hand
import ours
import shapes
from by_hand import COLUMNS
from medallion_assets.catalog.state import state_of
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.model.tables import Table
from medallion_assets.service.refresh import refresh
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location
from rules import DROP, WARN
from workload import write_csv

ENGINE = Engine(sys.argv[1], ours.HEAP)


def timed(work: Callable[[], Any], *cleared: str) -> dict[str, Any]:
    for folder in cleared:
        shutil.rmtree(folder, ignore_errors=True)
    start = time.perf_counter()
    result = work()
    return {"seconds": time.perf_counter() - start, "result": result}


def update(lake: str, table: Table, *layers: str, full_refresh: bool = False) -> Outcome:
    run = Run(Pipeline([table]), Lake(Location(lake)), ENGINE, "bench")
    outcomes = [refresh(run, node, full_refresh) for node in run.pipeline.nodes.values() if node.table.layer in layers]
    assert all(outcome.status == "updated" for outcome in outcomes), outcomes
    return outcomes[-1]


def data_files(lake: str, name: str) -> list[str]:
    table = Lake(Location(lake)).open(name)
    return [table.locate(file).address for file in table.files]


def bronze_files(lake: str) -> list[str]:
    return data_files(lake, "bronze.transactions")


def bronze_rows(lake: str) -> DataFrame:
    return ENGINE.spark.read.parquet(*bronze_files(lake)).select(*COLUMNS)


def ingest(landing: str, lake: str, format: str = "csv") -> dict[str, Any]:
    return timed(lambda: update(lake, ours.transactions(landing, format=format), "bronze").rows_written, lake)


def silver(lake: str, rules: int = 10, spelling: str = "iso") -> dict[str, Any]:
    def work() -> dict[str, int]:
        results = update(lake, ours.transactions("unused", rules=rules, spelling=spelling), "silver").results
        return {result.name: result.failed for result in results if result.name in DROP | WARN}

    return timed(work, f"{lake}/silver", f"{lake}/medallion")


def both(landing: str, lake: str, kind: str = "plain", empty: bool = True) -> dict[str, Any]:
    table = ours.transactions(landing, kind)
    return timed(lambda: update(lake, table, "bronze", "silver").rows_read, *[lake] * empty)


def history(kind: str, deliveries: int, rows: int, landing: str, lake: str) -> dict[str, Any]:
    """Each delivery in an update of its own."""
    table = ours.transactions(landing, kind)
    for number in range(deliveries):
        write_csv(Path(landing) / f"{number:05}.csv", number * rows + 1, rows)
        update(lake, table, "bronze", "silver")
    return {}


def usual(lake: str, out: str) -> dict[str, Any]:
    return timed(lambda: by_hand.usual(bronze_rows(lake), out), out)


def floor(lake: str, out: str) -> dict[str, Any]:
    return timed(lambda: by_hand.floor(bronze_rows(lake), out), out)


def spark_csv(landing: str, out: str) -> dict[str, Any]:
    return timed(lambda: by_hand.read_csv(ENGINE.spark, landing).write.parquet(out), out)


def spark_json(landing: str, out: str) -> dict[str, Any]:
    return timed(lambda: ENGINE.spark.read.json(landing, by_hand.TEXT).write.parquet(out), out)


def spark_nested_json(landing: str, keys: list[str], is_array: bool, out: str) -> dict[str, Any]:
    """Like bronze, it keeps each value as text. It is given the keys, so it makes no pass to infer a schema."""
    schema = ", ".join(f"`{key}` STRING" for key in keys)
    # To keep a nested value's exact text in an array, Spark reads the file again for each, which is far slower.
    exact = "spark.sql.json.enableExactStringParsing"
    ENGINE.spark.conf.set(exact, not is_array)
    done = timed(lambda: ENGINE.spark.read.json(landing, schema, multiLine=is_array).write.parquet(out), out)
    ENGINE.spark.conf.unset(exact)
    return done


def json_contents(files: list[str], keys: list[str]) -> dict[str, Any]:
    """Spark spaces and escapes nested values in its own way, so all JSON is parsed and written again for comparing."""
    texts = [F.coalesce(F.to_json(F.try_parse_json(key)), key, F.lit("NULL")) for key in keys]
    rows = ENGINE.spark.read.option("mergeSchema", True).parquet(*files)
    return {"result": [int(n) for n in rows.agg(F.count("*"), F.bit_xor(F.xxhash64(*texts))).collect()[0]]}


def totals(lake: str, whole: bool) -> dict[str, Any]:
    """Its result says how the table was refreshed, and has a digest of its rows."""
    table = shapes.daily_totals(ours.transactions("unused"))
    done = timed(lambda: update(lake, table, "gold", full_refresh=whole).refresh)
    rows = DeltaTable(f"{lake}/gold/totals").to_pyarrow_dataset().to_table().sort_by("day")
    return done | {"result": [done["result"], hash(repr(rows.to_pylist()))]}


def snapshot(landing: str, lake: str) -> dict[str, Any]:
    return timed(lambda: update(lake, shapes.catalogue(landing), "bronze", "silver").rows_written)


def keyed(landing: str, lake: str) -> dict[str, Any]:
    """Only the update of silver is timed."""
    table = ours.transactions(landing, "keyed")
    update(lake, table, "bronze")
    return timed(lambda: update(lake, table, "silver").rows_written)


def files(lake: str, name: str) -> dict[str, Any]:
    return {"result": sorted(data_files(lake, name))}


def with_pandera(lake: str, out: str) -> dict[str, Any]:
    checks = {
        "id": None,
        "customer": None,
        "amount": [pa.Check.gt(0), pa.Check.lt(5000)],
        "quantity": pa.Check.ge(1),
        "ordered_at": None,
        "status": pa.Check.isin(["new", "paid", "shipped", "returned"]),
        "email": pa.Check.str_contains("@"),
        "discount": [pa.Check.in_range(0, 1), pa.Check.le(0.5)],
    }
    types = ours.Transaction.to_schema().dtypes
    schema = pa.DataFrameSchema({name: pa.Column(types[name], check) for name, check in checks.items()})

    def work() -> None:
        assert schema.validate(by_hand.converted(bronze_rows(lake))).pandera.errors
        by_hand.usual(bronze_rows(lake), out)

    return timed(work, out)


def duck(lake: str, out: str) -> dict[str, Any]:
    types = {
        "id": "BIGINT",
        "amount": "DECIMAL(12, 2)",
        "quantity": "INT",
        "ordered_at": "TIMESTAMP",
        "discount": "DOUBLE",
    }
    columns = ", ".join(f"try_cast({name} AS {types.get(name, 'VARCHAR')}) AS {name}" for name in COLUMNS)
    rows = duckdb.read_parquet(bronze_files(lake)).select(columns)
    return timed(lambda: rows.write_parquet(f"{out}.parquet"))


def digest(files: list[str], columns: list[str]) -> list[int]:
    """The count of the rows, and a hash that does not depend on their order."""
    row = F.xxhash64(*[F.col(name).cast("string") for name in columns]).cast("decimal(38, 0)")
    return [int(n) for n in ENGINE.spark.read.parquet(*files).agg(F.count("*"), F.sum(row)).collect()[0]]


def contents(kept: list[str], rejected: list[str]) -> dict[str, Any]:
    """Of the kept rows, and of the rejected rows' ids."""
    return {"result": [digest(kept, COLUMNS), digest(rejected, ["id"])]}


def table_contents(table: str) -> dict[str, Any]:
    return {"result": digest(DeltaTable(table).file_uris(), COLUMNS)}


def bronze_contents(lake: str) -> dict[str, Any]:
    return text_contents(bronze_files(lake))


def text_contents(files: list[str]) -> dict[str, Any]:
    """Spark normalises the fractions that it reads from JSON as text, so they are compared as numbers."""
    numbers = {name: F.col(name).try_cast("double") for name in ("amount", "discount")}
    rows = ENGINE.spark.read.parquet(*files).select(*COLUMNS).withColumns(numbers)
    return {"result": [int(n) for n in rows.agg(F.count("*"), F.bit_xor(F.xxhash64(*COLUMNS))).collect()[0]]}


def lake_contents(lake: str) -> dict[str, Any]:
    names = ("silver.transactions", "silver.transactions_quarantine")
    return contents(*(data_files(lake, name) for name in names))


def stored_counts(lake: str) -> dict[str, Any]:
    """How many rows broke each rule in silver's last update."""
    results = state_of(Lake(Location(lake)).open("silver.transactions")).results
    return {"result": {result.name: result.failed for result in results if result.name in DROP | WARN}}


def settings() -> dict[str, Any]:
    """What the hand-written scripts need to start the same session as ours, but for its class-data archive."""
    given = ENGINE.spark.sparkContext.getConf().getAll()
    own = ("spark.app.", "spark.driver.port", "spark.executor.id", "spark.sql.warehouse", "spark.driver.extraJava")
    found = {key: value for key, value in [*given, *ENGINE.spark.conf.getAll.items()] if not key.startswith(own)}
    options = "spark.driver.defaultJavaOptions"
    return {"result": found | {options: found[options].partition(' "-XX:SharedArchiveFile')[0]}}


if __name__ == "__main__":
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        print(json.dumps(globals()[job](*arguments)), flush=True)
