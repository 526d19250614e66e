"""One continuous loop on Sail: aging.py FOLDER. Each line on standard input names a job, and gets an answer."""

import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil
from deltalake import DeltaTable

import ours
import shapes
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.run import Run
from medallion_assets.service.continuous.loop import run_continuously
from medallion_assets.service.maintain import maintain
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location
from workload import write_day

ROWS_PER_FILE = 100
FILES_PER_DAY = 20


class AgingLake:
    """A lake with bronze, silver and a gold table of daily totals, whose landed files are never removed."""

    def __init__(self, folder: Path) -> None:
        self._landing, self._lake = folder / "landing", folder / "lake"
        self._landing.mkdir(parents=True, exist_ok=True)
        self._files = len(list(self._landing.iterdir()))
        pipeline = Pipeline([shapes.daily_totals(ours.transactions(self._landing))])
        self._run = Run(pipeline, Lake(Location(str(self._lake))), Engine("sail"), "bench", watch_seconds=0)
        self._rounds = run_continuously(self._run, pipeline.nodes, threading.Event())
        self._process = psutil.Process()

    def update(self) -> dict[str, Any]:
        """Land one file, and run the loop until gold has it. Any maintenance that the loop does meanwhile counts."""
        self._land()
        start, cpu, written = time.perf_counter(), time.process_time(), self._process.io_counters().write_chars
        is_done = self._run_until_gold_is_updated()
        return {
            "is_done": is_done,
            "seconds": time.perf_counter() - start,
            "cpu": time.process_time() - cpu,
            "bytes": self._process.io_counters().write_chars - written,
            "memory": self._process.memory_info().rss,
        }

    def catch_up(self) -> dict[str, Any]:
        """Make the update that the process before this one has left. All that this process has spent counts."""
        assert self._run_until_gold_is_updated()
        return {"cpu": time.process_time(), "bytes": self._process.io_counters().write_chars}

    def skip_to(self, files: int) -> None:
        """Age the lake without the updates: load these files at once, and give each log the entries that it lacks.

        Each made-up entry removes an empty file, as compaction would have removed the file of a real update.
        """
        for _ in range(min(10, files - 1)):
            self.update()
        made_up_per_real = files / self._files - 1
        for log in self._lake.rglob("_delta_log"):
            version = DeltaTable(log.parent).version()
            for number in range(version + 1, version + 1 + int(version * made_up_per_real)):
                name, now = f"part-{time.time_ns()}-00000.parquet", time.time_ns() // 10**6
                (log.parent / name).touch()
                removal = {"remove": {"path": name, "dataChange": False, "deletionTimestamp": now, "size": 0}}
                (log / f"{number:020}.json").write_text(json.dumps(removal) + "\n")
            DeltaTable(log.parent).create_checkpoint()
        while self._files < files:
            self._land()
        self._run_until_gold_is_updated()
        list(maintain(self._run.pipeline, self._run.lake))

    def require_every_row_once(self) -> None:
        lake = self._run.lake
        kept, held = lake.open("silver.transactions").rows, lake.open("silver.transactions_quarantine").rows
        assert kept + held == self._files * ROWS_PER_FILE
        assert sum(lake.open("gold.totals").dataset().to_table()["n"].to_pylist()) == kept

    def _land(self) -> None:
        number, partial = self._files, self._landing / ".partial"
        write_day(partial, number // FILES_PER_DAY, number * ROWS_PER_FILE + 1, ROWS_PER_FILE)
        partial.rename(self._landing / f"{number:06}.csv")
        self._files += 1

    def _run_until_gold_is_updated(self) -> bool:
        """False if the loop ends first, because it needs a new process."""
        for finished in self._rounds:
            assert all(outcome.status != "failed" for _, outcome in finished.outcomes), finished
            if any(node.name == "gold.totals" and outcome.status == "updated" for node, outcome in finished.outcomes):
                return True
        return False


if __name__ == "__main__":
    aging = AgingLake(Path(sys.argv[1]))
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        print(json.dumps(getattr(aging, job)(*arguments)), flush=True)
