"""The time from a file's landing to its rows being in gold, with engines that are always on."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from measuring import HERE, WORK, Bench
from workload import write_csv

FOLDER = WORK / "latency"
_ROWS = 1000
_TIMED_FILES_PER_ROUND = 5
_WARM_UP_FILES_PER_ROUND = 3
# Each side gets this long before a file lands, and again to finish its work after gold has the file's rows.
_REST_SECONDS = 0.5
_GIVE_UP_SECONDS = 300


class AlwaysOn:
    """A running side, with its own landing folder and lake. Calling it lands the next file, and waits for gold."""

    def __init__(self, process: subprocess.Popen[bytes], folder: Path, is_paused_between_turns: bool) -> None:
        self._process = process
        self._folder = folder
        self._is_paused_between_turns = is_paused_between_turns
        self._files = 0
        self._totals: list[dict[str, Any]] = []
        self._gold_version = -1

    def __call__(self) -> dict[str, Any]:
        prepared = self._folder / f"{self._files}.csv"
        write_csv(prepared, 1 + self._files * _ROWS, _ROWS)
        self._files += 1
        os.killpg(self._process.pid, signal.SIGCONT)
        time.sleep(_REST_SECONDS)

        start = time.perf_counter()
        prepared.rename(self._folder / "landing" / prepared.name)
        seconds = self._wait_for_new_totals() - start

        time.sleep(_REST_SECONDS)
        if self._is_paused_between_turns:
            os.killpg(self._process.pid, signal.SIGSTOP)
        return {"seconds": seconds, "result": self._totals}

    def _wait_for_new_totals(self) -> float:
        """Returns the time at which the first commit with other totals was seen in gold's log."""
        gold, deadline = self._folder / "lake" / "gold" / "totals", time.perf_counter() + _GIVE_UP_SECONDS
        while True:
            while not (gold / "_delta_log" / f"{self._gold_version + 1:020}.json").exists():
                assert self._process.poll() is None, f"It has ended. See {self._folder / 'output.txt'}"
                assert time.perf_counter() < deadline, f"It is stuck. See {self._folder / 'output.txt'}"
                time.sleep(0.003)
            seen_at = time.perf_counter()
            self._gold_version += 1
            query = QueryBuilder().register("gold", DeltaTable(gold, version=self._gold_version))
            rows = query.execute("SELECT status, orders, amount FROM gold ORDER BY status").read_all()
            if (totals := pa.table(rows).to_pylist()) != self._totals:
                self._totals = totals
                return seen_at


@contextlib.contextmanager
def started(name: str, *command: object, is_paused_between_turns: bool = False) -> Iterator[AlwaysOn]:
    folder = FOLDER / name
    (folder / "landing").mkdir(parents=True)
    environment = os.environ | {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "BENCH_LANDING": str(folder / "landing"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
    }
    with open(folder / "output.txt", "w") as output:
        process = subprocess.Popen(
            [*map(str, command)], cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield AlwaysOn(process, folder, is_paused_between_turns)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def started_streams(bench: Bench) -> contextlib.AbstractContextManager[AlwaysOn]:
    """The side that runs Structured Streaming."""
    folder = FOLDER / "streaming"
    theirs = [sys.executable, HERE / "latency" / "streaming.py", bench.settings, folder / "landing", folder / "lake"]
    # Idle streams poll without rest, which would take a core from the side whose turn it is.
    return started("streaming", *theirs, is_paused_between_turns=True)


def latency(bench: Bench) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    medallion = Path(sys.executable).with_name("medallion")
    ours = [medallion, "run", HERE / "latency" / "pipeline.py", "--continuous", "--lake", "lake", "--engine"]
    with (
        started_streams(bench) as streaming,
        started("spark", *ours, "spark") as on_spark,
        started("sail", *ours, "sail") as on_sail,
    ):
        sides = {"always_on_streams": streaming, "continuous": on_spark, "continuous_on_sail": on_sail}
        bench.in_turns(_WARM_UP_FILES_PER_ROUND, **sides)
        bench.in_turns(_TIMED_FILES_PER_ROUND, **sides)
    for name in sides:
        assert bench.results[name] == bench.results["always_on_streams"], f"{name} has other totals"
    label = "1,000 rows from file to gold, continuous, against Structured Streaming"
    bench.faster(label, "continuous", "always_on_streams", 2)
    bench.faster("The same on Sail", "continuous_on_sail", "always_on_streams", 5)


GROUPS = [latency]
