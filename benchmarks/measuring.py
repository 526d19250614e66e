"""Running the sides of a comparison in turns, and reporting their medians as rows of a Markdown table."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from workload import write_csv

HERE = Path(__file__).parent
WORK = HERE / "work"
OUT = str(WORK / "out")
Side = Callable[[], dict[str, Any]]


class Worker:
    """A warm session in a process of its own. Calling it runs one of its script's functions."""

    def __init__(self, script: str, *arguments: str) -> None:
        command = [sys.executable, HERE / script, *arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, *job: object) -> dict[str, Any]:
        print(json.dumps(job, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self) -> None:
        self._process.communicate()


def process(*command: object, cleared: tuple[object, ...] = (), **env: object) -> dict[str, Any]:
    for folder in cleared:
        shutil.rmtree(str(folder), ignore_errors=True)
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | {key: str(value) for key, value in env.items()}
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return {"seconds": time.perf_counter() - start, "result": done.stdout}


def medallion(pipeline: Path, lake: Path, engine: str, **env: object) -> dict[str, Any]:
    """A whole run on an empty lake. Its result is the peak memory of its Python process, in megabytes."""
    command = [sys.executable, HERE / "peak.py", "run", pipeline, "--lake", lake, "--engine", engine]
    done = process(*command, cleared=(lake,), **env)
    return done | {"result": float(done["result"].split()[-1])}


class Bench:
    """What the groups of measures share. `medians` are in seconds, by the name of each side."""

    def __init__(self, rows: int, rounds: int, updates: int, skips_updates: bool) -> None:
        self.rows, self.rounds = rows, rounds
        self.updates, self.skips_updates = updates, skips_updates
        self.medians: dict[str, float] = {}
        self.results: dict[str, list[Any]] = {}

    @cached_property
    def spark(self) -> Worker:
        return Worker("worker.py", "spark")

    @cached_property
    def sail(self) -> Worker:
        return Worker("worker.py", "sail")

    @cached_property
    def settings(self) -> str:
        """Those of our own Spark session, as JSON, for the scripts that do without us."""
        return json.dumps(self.spark("settings")["result"])

    def csv(self, rows: int, bad_share: float = 0.03, spelling: str = "iso") -> Path:
        folder = WORK / f"csv-{rows}-{bad_share}-{spelling}"
        if not (folder / "all.csv").exists():
            write_csv(folder / ".all.csv", 1, rows, bad_share, spelling)
            (folder / ".all.csv").rename(folder / "all.csv")
        return folder

    def bronze(self, rows: int, bad_share: float = 0.03, spelling: str = "iso") -> Path:
        lake = WORK / f"lake-{rows}-{bad_share}-{spelling}"
        self.spark("ingest", self.csv(rows, bad_share, spelling), lake)
        return lake

    def in_turns(self, times: int = 1, /, **sides: Side) -> None:
        rounds = [{name: side() for name, side in sides.items()} for _ in range(self.rounds * times)]
        for name in sides:
            self.medians[name] = statistics.median(each[name]["seconds"] for each in rounds)
            self.results[name] = [each[name].get("result") for each in rounds]

    def faster(self, label: str, ours: str, theirs: str, target: float) -> None:
        ratio = self.medians[theirs] / self.medians[ours]
        self._times(label, ours, theirs, f"{ratio:.2f} times as fast", f"{target} or more", ratio >= target)

    def within(self, label: str, ours: str, theirs: str, target: float) -> None:
        ratio = self.medians[ours] / self.medians[theirs]
        self._times(label, ours, theirs, f"{ratio:.2f} times the time", f"{target} or less", ratio <= target)

    def _times(self, label: str, ours: str, theirs: str, result: str, target: str, is_met: bool) -> None:
        report(label, f"{self.medians[ours]:.2f} s", f"{self.medians[theirs]:.2f} s", result, target, is_met)


def report(label: str, ours: str, theirs: str = "", result: str = "", target: str = "", is_met: bool = True) -> None:
    outcome = ("met" if is_met else "**missed**") if target else ""
    print(f"| {label} | {ours} | {theirs} | {result} | {target} | {outcome} |", flush=True)
