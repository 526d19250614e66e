"""`make bench`: each comparison runs its sides in turns, and reports the medians. See docs/performance.md."""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chart import draw
from workload import write_csv

HERE = Path(__file__).parent
WORK = HERE / "work"
OUT = str(WORK / "out")
MEDALLION = Path(sys.executable).with_name("medallion")
Side = Callable[[], dict[str, Any]]


class Worker:
    def __init__(self, engine: str) -> None:
        command = [sys.executable, HERE / "worker.py", engine]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, *job: object) -> dict[str, Any]:
        print(json.dumps(job, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def process(*command: object, cleared: tuple[object, ...] = (), **env: object) -> dict[str, Any]:
    for folder in cleared:
        shutil.rmtree(str(folder), ignore_errors=True)
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | {key: str(value) for key, value in env.items()}
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return {"seconds": time.perf_counter() - start, "result": done.stdout}


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


class Bench:
    """Each public method is one group of measures."""

    def __init__(self, rows: int, rounds: int) -> None:
        self.rows, self.rounds = rows, rounds
        self.spark, self.sail = Worker("spark"), Worker("sail")
        self.medians: dict[str, float] = {}

    def silver(self) -> None:
        lake, small = self._bronze(self.rows), self._bronze(self.rows // 10)
        counts = self.spark("usual", lake, OUT)["result"]
        rows = self.spark("contents", [f"{OUT}/kept"], [f"{OUT}/rejected"])
        for engine in (self.spark, self.sail):
            assert engine("silver", lake)["result"] == counts
            assert self.spark("lake_contents", lake) == rows
        self.spark("floor", small, OUT)
        self.spark("silver", small, 100)
        self._in_turns(
            by_hand=lambda: self.spark("usual", lake, OUT),
            floor=lambda: self.spark("floor", lake, OUT),
            spark=lambda: self.spark("silver", lake),
            sail=lambda: self.sail("silver", lake),
            rules_100=lambda: self.spark("silver", lake, 100),
            tenth=lambda: self.spark("silver", small),
        )
        self._faster("Silver, quarantine and counts on Spark, against hand-written", "spark", "by_hand", 1.8)
        self._within("The same, against the floor", "spark", "floor", 1.5)
        self._faster("The same on Sail, against hand-written on Spark", "sail", "by_hand", 4)
        self._within("100 rules, against 10", "rules_100", "spark", 2.5)
        self._within("All rows, against a tenth", "spark", "tenth", 11)

    def ingestion(self) -> None:
        landing, lake = self._csv(self.rows), WORK / "scratch"
        assert self.spark("ingest", landing, lake)["result"] == self.rows
        self.spark("spark_csv", self._csv(self.rows // 10), OUT)
        self._in_turns(
            bronze=lambda: self.spark("ingest", landing, lake), spark_csv=lambda: self.spark("spark_csv", landing, OUT)
        )
        self._faster("CSV to bronze, against spark.read.csv", "bronze", "spark_csv", 2)

    def whole(self) -> None:
        landing, lake = self._csv(self.rows), WORK / "scratch"
        settings = json.dumps(self.spark("settings")["result"])

        def run(engine: str) -> dict[str, Any]:
            command = [sys.executable, HERE / "peak.py", "run", HERE / "ours.py", "--lake", lake, "--engine", engine]
            done = process(*command, cleared=(lake,), BENCH_LANDING=landing)
            peak = f"python_megabytes_{engine}"
            self.medians[peak] = max(self.medians.get(peak, 0), float(done["result"].split()[-1]))
            return done

        self._in_turns(
            whole_by_hand=lambda: process(sys.executable, HERE / "by_hand.py", settings, landing, OUT, cleared=(OUT,)),
            whole_spark=lambda: run("spark"),
            whole_sail=lambda: run("sail"),
        )
        self._faster("CSV to silver on Spark, whole process", "whole_spark", "whole_by_hand", 1.5)
        self._faster("CSV to silver on Sail, whole process", "whole_sail", "whole_by_hand", 3)
        peak = self.medians["python_megabytes_spark"]
        print(f"| Python's peak memory, with a 2 GB heap | {peak:.0f} MB | | | under 1 GB | {_verdict(peak < 1000)} |")

    def increments(self) -> None:
        deliveries, size = self.rows // 10_000, 10_000
        for kind, target in {"plain": 1.3, "unique": 2, "keyed": 2}.items():
            stored = "unique" if kind == "plain" else kind  # No id repeats, so the two have the same rows and files.
            old = WORK / f"history-{stored}-{deliveries}"
            if not (old / "done").exists():
                shutil.rmtree(old, ignore_errors=True)
                self.sail("history", old / "landing", old / "lake", stored, deliveries, size)
                (old / "done").touch()
            numbers = itertools.count(len(list((old / "landing").iterdir())))

            def later(old: Path = old, kind: str = kind, numbers: Any = numbers) -> dict[str, Any]:
                number = next(numbers)
                for landing in (old / "landing", WORK / "one"):
                    shutil.rmtree(WORK / "one", ignore_errors=True)
                    write_csv(landing / f"{number:05}.csv", number * size + 1, size)
                return self.spark("both", old / "landing", old / "lake", kind, False)

            sides = {
                f"later_{kind}": later,
                f"first_{kind}": lambda kind=kind: self.spark("both", WORK / "one", WORK / "scratch", kind),
            }
            for side in [*sides.values()] * 5:
                assert side()["result"] == size
            self._in_turns(3, **sides)
            self._within(f"10,000 rows after {deliveries:,} deliveries, against an empty lake ({kind})", *sides, target)

    def small_files(self) -> None:
        rows, many, lake = self.rows // 10, WORK / f"many-{self.rows}", WORK / "scratch"
        for number in range(0 if many.exists() else 10_000):
            write_csv(many / f"{number:05}.csv", number * rows // 10_000 + 1, rows // 10_000)
        self.spark("both", self._csv(rows), lake)
        self._in_turns(
            one_file=lambda: self.spark("both", self._csv(rows), lake),
            many_files=lambda: self.spark("both", many, lake),
        )
        files = len([*lake.glob("bronze/*/*.parquet"), *lake.glob("silver/*/*.parquet")])
        self._within(f"10,000 files to silver ({files} Parquet files), against one file", "many_files", "one_file", 5)

    def start_up(self) -> None:
        toads, lake = HERE.parent / "examples/toads/pipeline.py", WORK / "scratch"
        settings = json.dumps(self.spark("settings")["result"])
        self._in_turns(
            toads=lambda: process(MEDALLION, "run", toads, "--lake", lake, cleared=(lake,)),
            one_row=lambda: process(sys.executable, HERE / "by_hand.py", settings, "one row", OUT, cleared=(OUT,)),
            nothing_new=lambda: process(MEDALLION, "run", toads, "--lake", lake),
            imports=lambda: process(sys.executable, "-c", "import dagster, pyspark.sql, deltalake"),
        )
        self._within("A run with nothing new, against the imports", "nothing_new", "imports", 2.5)
        self._within("The toad example, against starting Spark and writing a row", "toads", "one_row", 2)

    def others(self) -> None:
        lake, rows = self._bronze(self.rows), self.rows // 5
        clean, dirty = self._bronze(rows, 0), self._bronze(rows, 0.5)
        self.spark("with_pandera", dirty, OUT)
        self.spark("silver", dirty)
        sides = {
            "pandera": lambda: self.spark("with_pandera", lake, OUT),
            "duckdb": lambda: self.spark("duck", lake, OUT),
            "none_bad": lambda: self.spark("silver", clean),
            "none_bad_by_hand": lambda: self.spark("usual", clean, OUT),
            "half_bad": lambda: self.spark("silver", dirty),
            "half_bad_by_hand": lambda: self.spark("usual", dirty, OUT),
            "tables_500": lambda: {"seconds": float(process(sys.executable, HERE / "many_tables.py")["result"])},
        }
        self._in_turns(**sides)
        for name in sides:
            print(f"| {name} | {self.medians[name]:.2f} s | | | | |")

    def _csv(self, rows: int, bad_share: float = 0.03) -> Path:
        folder = WORK / f"csv-{rows}-{bad_share}"
        if not (folder / "all.csv").exists():
            write_csv(folder / ".all.csv", 1, rows, bad_share)
            (folder / ".all.csv").rename(folder / "all.csv")
        return folder

    def _bronze(self, rows: int, bad_share: float = 0.03) -> Path:
        self.spark("ingest", self._csv(rows, bad_share), lake := WORK / f"lake-{rows}-{bad_share}")
        return lake

    def _in_turns(self, times: int = 1, /, **sides: Side) -> None:
        rounds = [{name: side()["seconds"] for name, side in sides.items()} for _ in range(self.rounds * times)]
        self.medians |= {name: statistics.median(each[name] for each in rounds) for name in sides}

    def _faster(self, label: str, ours: str, theirs: str, target: float) -> None:
        ratio = self.medians[theirs] / self.medians[ours]
        self._report(label, ours, theirs, f"{ratio:.2f} times as fast | {target} or more", ratio >= target)

    def _within(self, label: str, ours: str, theirs: str, target: float) -> None:
        ratio = self.medians[ours] / self.medians[theirs]
        self._report(label, ours, theirs, f"{ratio:.2f} times the time | {target} or less", ratio <= target)

    def _report(self, label: str, ours: str, theirs: str, result: str, met: bool) -> None:
        times = f"{self.medians[ours]:.2f} s | {self.medians[theirs]:.2f} s"
        print(f"| {label} | {times} | {result} | {_verdict(met)} |", flush=True)


if __name__ == "__main__":
    groups = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(groups)}; by default all")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    bench = Bench(options.rows, options.rounds)
    print("| Measure | Ours | Against | Result | Target | |\n|---|--:|--:|---|---|---|")
    for group in options.groups or groups:
        getattr(bench, group)()
    if "by_hand" in bench.medians:
        (WORK / "silver.svg").write_text(draw(bench.medians, options.rows))
