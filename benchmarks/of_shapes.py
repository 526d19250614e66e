"""Measures of data that is many files, many columns or many partitions."""

from functools import partial
from typing import Any

from measuring import HERE, WORK, Bench, medallion, report
from workload import write_csv

LAKE = WORK / "scratch"


def _run(shape: str, size: int, engine: str) -> dict[str, Any]:
    landing = WORK / f"{shape}-{size}"
    return medallion(HERE / "shapes.py", LAKE, engine, BENCH_SHAPE=f"{shape} {size}", BENCH_LANDING=landing)


def small_files(bench: Bench) -> None:
    rows, many = bench.rows // 10, WORK / f"many-{bench.rows}"
    for number in range(0 if many.exists() else 10_000):
        write_csv(many / f"{number:05}.csv", number * rows // 10_000 + 1, rows // 10_000)
    bench.spark("both", bench.csv(rows), LAKE)
    bench.in_turns(
        one_file=lambda: bench.spark("both", bench.csv(rows), LAKE),
        many_files=lambda: bench.spark("both", many, LAKE),
    )
    bench.within("10,000 files to silver, against one file", "many_files", "one_file", 5)


def columns(bench: Bench) -> None:
    for engine in ("sail", "spark"):
        bench.in_turns(wide=partial(_run, "wide", 1000, engine), narrow=partial(_run, "wide", 100, engine))
        bench.within(f"1,000 contract columns on {engine.title()}, whole process, against 100", "wide", "narrow", 8)


def partitions(bench: Bench) -> None:
    bench.in_turns(many=partial(_run, "partitioned", 3000, "sail"), few=partial(_run, "partitioned", 300, "sail"))
    many, few = (max(bench.results[name]) for name in ("many", "few"))
    label = "Peak memory for 3,000 partitions on Sail, against 300"
    report(label, f"{many:.0f} MB", f"{few:.0f} MB", target="under 1.5 GB", is_met=many < 1500)


GROUPS = [small_files, columns, partitions]
