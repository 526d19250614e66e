"""What profiling adds to an update: the same loads with profiles and anomalies, and without.

Run as a script, this is one warm engine: of_profiles.py ENGINE. Each line on standard input asks for one update.
"""

import itertools
import json
import shutil
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from measuring import WORK, Bench, Worker
from workload import write_csv

FOLDER = WORK / "profiles"
_SMALL_ROWS, _HISTORY = 1000, 200


def profiles(bench: Bench) -> None:
    for engine in ("sail", "spark"):
        shutil.rmtree(FOLDER, ignore_errors=True)
        with closing(Worker("of_profiles.py", engine)) as run:
            _small_updates(bench, run, engine.title())
            _large_update(bench, run, engine.title())


def _large_update(bench: Bench, run: Worker, engine: str) -> None:
    def side(is_profiled: bool) -> dict[str, Any]:
        shutil.rmtree(FOLDER / "large", ignore_errors=True)
        return run(bench.csv(bench.rows), FOLDER / "large", is_profiled)

    side(True)
    bench.in_turns(profiled=partial(side, True), unprofiled=partial(side, False))
    assert (bench.results["profiled"][0], bench.results["unprofiled"][0]) == (1, 0)
    bench.within(f"{bench.rows:,} rows to gold on {engine}, with profiles and without", "profiled", "unprofiled", 1.05)


def _small_updates(bench: Bench, run: Worker, engine: str) -> None:
    numbers = {True: itertools.count(), False: itertools.count()}

    def side(is_profiled: bool, files: int = 1) -> dict[str, Any]:
        folder = FOLDER / f"small-{is_profiled}"
        for number in itertools.islice(numbers[is_profiled], files):
            write_csv(folder / "landing" / f"{number:05}.csv", number * _SMALL_ROWS + 1, _SMALL_ROWS)
        return run(folder / "landing", folder / "lake", is_profiled)

    for files, is_profiled in itertools.product((_HISTORY, 1, 1), (True, False)):
        side(is_profiled, files)
    bench.in_turns(5, profiled=partial(side, True), unprofiled=partial(side, False))
    label = f"{_SMALL_ROWS:,} rows to gold after {_HISTORY} deliveries on {engine}, with profiles and without"
    bench.within(label, "profiled", "unprofiled", 1.1)


def _serve(engine_name: str) -> None:
    """Update bronze, silver and gold for each line. The result is the number of silver's stored profiles."""
    import ours
    import shapes
    from medallion_assets.catalog.state import state_of
    from medallion_assets.model.graph import Pipeline
    from medallion_assets.model.node import Node
    from medallion_assets.model.run import Run
    from medallion_assets.service.refresh import refresh
    from medallion_resources.delta.lake import Lake
    from medallion_resources.engines.engine import Engine
    from medallion_resources.storage.location import Location

    engine, as_released = Engine(engine_name, ours.HEAP), Node.is_profiled
    runs: dict[str, Run] = {}
    for landing, lake, is_profiled in map(json.loads, sys.stdin):
        Node.is_profiled = as_released if is_profiled else False  # No setting turns profiles off.
        if not Path(lake).exists():
            gold = shapes.daily_totals(ours.transactions(landing))
            runs[lake] = Run(Pipeline([gold]), Lake(Location(lake)), engine, "bench")
        run, start = runs[lake], time.perf_counter()
        outcomes = [refresh(run, node, False) for node in run.pipeline.nodes.values()]
        seconds = time.perf_counter() - start
        assert all(outcome.status == "updated" for outcome in outcomes), outcomes
        files = state_of(run.lake.open("silver.transactions")).profiles.files
        print(json.dumps({"seconds": seconds, "result": sum(file.profiles for file in files)}), flush=True)


GROUPS = [profiles]

if __name__ == "__main__":
    _serve(sys.argv[1])
