"""Measures of the main workload, from landed files to silver."""

import json
import sys
from functools import partial

from measuring import HERE, OUT, WORK, Bench, medallion, process, report
from workload import write_json

LAKE = WORK / "scratch"


def silver(bench: Bench) -> None:
    spark, sail = bench.spark, bench.sail
    lake, small = bench.bronze(bench.rows), bench.bronze(bench.rows // 10)
    counts = spark("usual", lake, OUT)["result"]
    rows = spark("contents", [f"{OUT}/kept"], [f"{OUT}/rejected"])
    for engine in (spark, sail):
        assert engine("silver", lake)["result"] == counts
        assert spark("lake_contents", lake) == rows
    spark("floor", small, OUT)
    spark("silver", small, 100)
    bench.in_turns(
        by_hand=lambda: spark("usual", lake, OUT),
        floor=lambda: spark("floor", lake, OUT),
        spark=lambda: spark("silver", lake),
        sail=lambda: sail("silver", lake),
        duckdb=lambda: spark("duck", lake, OUT),
        rules_100=lambda: spark("silver", lake, 100),
        tenth=lambda: spark("silver", small),
    )
    bench.faster("Silver, quarantine and counts on Spark, against hand-written", "spark", "by_hand", 1.8)
    bench.within("The same, against the floor", "spark", "floor", 1.2)
    bench.faster("The same on Sail, against hand-written on Spark", "sail", "by_hand", 6)
    bench.within("100 rules, against 10", "rules_100", "spark", 2.5)
    bench.within("All rows, against a tenth", "spark", "tenth", 11)
    report("DuckDB converting and writing, with no rules", f"{bench.medians['duckdb']:.2f} s")


def spellings(bench: Bench) -> None:
    """A fifth of the rows, and the same ones in each spelling."""
    labels = {"local": "Decimal commas and `dd.MM.yyyy HH:mm`", "offsets": "Offsets and fractions of a second"}
    lakes = {name: bench.bronze(bench.rows // 5, spelling=name) for name in ("iso", *labels)}
    for engine, worker in {"Spark": bench.spark, "Sail": bench.sail}.items():
        sides = {name: lambda name=name, run=worker: run("silver", lakes[name], 10, name) for name in lakes}
        counts = [side()["result"] for side in sides.values()]
        assert counts == counts[:1] * len(counts), counts
        bench.in_turns(**sides)
        for name, label in labels.items():
            bench.within(f"{label} on {engine}, against ISO", name, "iso", 1.3)


def ingestion(bench: Bench) -> None:
    spark, landing, lines = bench.spark, bench.csv(bench.rows), WORK / f"json-{bench.rows // 5}"
    if not lines.exists():
        write_json(lines / "all.json", bench.rows // 5)
    assert spark("ingest", landing, LAKE)["result"] == bench.rows
    spark("spark_csv", bench.csv(bench.rows // 10), OUT)
    spark("ingest", lines, LAKE, "json")
    spark("spark_json", lines, OUT)
    assert spark("bronze_contents", LAKE) == spark("text_contents", [OUT])
    bench.in_turns(
        csv=lambda: spark("ingest", landing, LAKE),
        spark_csv=lambda: spark("spark_csv", landing, OUT),
        json=lambda: spark("ingest", lines, LAKE, "json"),
        spark_json=lambda: spark("spark_json", lines, OUT),
    )
    bench.faster("CSV to bronze, against `spark.read.csv`", "csv", "spark_csv", 2)
    bench.faster("JSON Lines to bronze, against `spark.read.json`", "json", "spark_json", 1.5)


def whole(bench: Bench) -> None:
    landing, settings = bench.csv(bench.rows), bench.settings
    bench.in_turns(
        whole_by_hand=lambda: process(sys.executable, HERE / "by_hand.py", settings, landing, OUT, cleared=(OUT,)),
        streaming=lambda: process(sys.executable, HERE / "with_delta.py", settings, landing, OUT, cleared=(OUT,)),
        whole_spark=lambda: medallion(HERE / "ours.py", LAKE, "spark", BENCH_LANDING=landing),
        whole_sail=lambda: medallion(HERE / "ours.py", LAKE, "sail", BENCH_LANDING=landing),
    )
    assert bench.spark("lake_contents", LAKE) == bench.spark("lake_contents", OUT)
    bench.faster("CSV to silver on Sail, whole process, against hand-written", "whole_sail", "whole_by_hand", 5.5)
    bench.faster("The same on Spark, against Structured Streaming with Delta-Spark", "whole_spark", "streaming", 2.5)
    peak = max(bench.results["whole_spark"])
    report("Python's peak memory, with a 2 GB heap", f"{peak:.0f} MB", target="under 1 GB", is_met=peak < 1000)


def throughput(bench: Bench) -> None:
    """Whole processes from CSV to bronze, silver and quarantine: each engine against its hand-written rival."""
    landing, settings = bench.csv(bench.rows), bench.settings
    lakes = {engine: WORK / f"scratch-{engine}" for engine in ("spark", "sail")}
    duckdb_out = WORK / "out-duckdb"
    bench.in_turns(
        pyspark=lambda: process(sys.executable, HERE / "by_hand.py", settings, landing, OUT, cleared=(OUT,)),
        on_spark=lambda: medallion(HERE / "ours.py", lakes["spark"], "spark", BENCH_LANDING=landing),
        with_duckdb=lambda: process(
            sys.executable, HERE / "with_duckdb.py", landing, duckdb_out, cleared=(duckdb_out,)
        ),
        on_sail=lambda: medallion(HERE / "ours.py", lakes["sail"], "sail", BENCH_LANDING=landing),
    )
    rows = bench.spark("contents", [f"{OUT}/kept"], [f"{OUT}/rejected"])
    counts = json.loads(bench.results["pyspark"][-1])
    assert bench.spark("contents", [duckdb_out / "kept.parquet"], [duckdb_out / "rejected.parquet"]) == rows
    assert json.loads(bench.results["with_duckdb"][-1]) == counts
    assert bench.spark("text_contents", [duckdb_out / "bronze.parquet"]) == bench.spark(
        "bronze_contents", lakes["sail"]
    )
    for lake in lakes.values():
        assert bench.spark("lake_contents", lake) == rows
        assert bench.spark("stored_counts", lake)["result"] == counts
    bench.faster("CSV to silver on Spark, whole process, against hand-written PySpark", "on_spark", "pyspark", 1.9)
    bench.faster("The same on Sail, against hand-written DuckDB", "on_sail", "with_duckdb", 1.0)


def start_up(bench: Bench) -> None:
    toads, command = HERE.parent / "examples/toads/pipeline.py", [sys.executable, HERE / "peak.py", "run"]
    bench.in_turns(
        toads=lambda: medallion(toads, LAKE, "spark"),
        one_row=lambda: process(sys.executable, HERE / "by_hand.py", bench.settings, "one row", OUT, cleared=(OUT,)),
        nothing_new=lambda: process(*command, toads, "--lake", LAKE),
        imports=lambda: process(sys.executable, "-c", "import dagster, pyspark.sql, deltalake"),
    )
    bench.within("The toad example, against starting Spark and writing a row", "toads", "one_row", 1.3)
    bench.within("A run with nothing new, against the imports", "nothing_new", "imports", 2.5)


def others(bench: Bench) -> None:
    """Measures without a target, on a fifth of the rows."""
    spark = bench.spark
    usual, clean, dirty = (bench.bronze(bench.rows // 5, share) for share in (0.03, 0, 0.5))
    spark("with_pandera", dirty, OUT)
    spark("silver", dirty)
    pairs = {
        "With 3% bad, against hand-written with Pandera's `validate`": (usual, "with_pandera"),
        "With none bad, against hand-written": (clean, "usual"),
        "With half bad, against hand-written": (dirty, "usual"),
    }
    for label, (lake, job) in pairs.items():
        bench.in_turns(ours=partial(spark, "silver", lake), theirs=partial(spark, job, lake, OUT))
        report(label, *(f"{bench.medians[side]:.2f} s" for side in ("ours", "theirs")))
    bench.in_turns(tables=lambda: {"seconds": float(process(sys.executable, HERE / "many_tables.py")["result"])})
    report("Declaring 500 tables and loading their Dagster definitions", f"{bench.medians['tables']:.2f} s")


GROUPS = [silver, spellings, ingestion, whole, throughput, start_up, others]
