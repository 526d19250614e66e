"""The time from a file's landing to its rows being in gold, by sensors with default settings under Dagster's daemon."""

import itertools
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import dagster as dg

from measuring import HERE, Bench
from of_latency import FOLDER, AlwaysOn, started, started_streams

_SENSOR_SECONDS = 10
_FILES_PER_ROUND = 2


class BySensors:
    """Calling it lands the next file, waits for gold, and then waits for the run to end.

    How long a file waits for a tick depends on when it lands. So the landings are spread over the sensor's interval.
    """

    def __init__(self, daemon: AlwaysOn, instance: dg.DagsterInstance, files: int) -> None:
        self._daemon = daemon
        self._instance = instance
        self._delays = itertools.cycle(_SENSOR_SECONDS * number / files for number in range(files))

    def __call__(self) -> dict[str, Any]:
        time.sleep(next(self._delays))
        measured = self._daemon()
        while not all(run.is_finished for run in self._instance.get_runs()):
            time.sleep(0.2)
        return measured


def sensors(bench: Bench) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    home = FOLDER / "dagster_home"
    home.mkdir(parents=True)
    shutil.copy(HERE.parent / "examples" / "dagster.yaml", home)
    settings = [f"DAGSTER_HOME={home}", f"MEDALLION_LAKE={FOLDER / 'sensors' / 'lake'}", "MEDALLION_ENGINE=spark"]
    daemon = [Path(sys.executable).with_name("dagster-daemon"), "run", "-f", HERE / "latency" / "pipeline.py"]
    with (
        dg.DagsterInstance.from_config(str(home)) as instance,
        started_streams(bench) as streaming,
        started("sensors", "env", *settings, *daemon) as under_daemon,
    ):
        sides = {"streams": streaming, "by_sensors": BySensors(under_daemon, instance, bench.rounds * _FILES_PER_ROUND)}
        for side in sides.values():  # The first file makes the tables.
            side()
        bench.in_turns(_FILES_PER_ROUND, **sides)
    assert bench.results["by_sensors"] == bench.results["streams"], "The sides have other totals"
    bench.within("1,000 rows from file to gold, by sensors with default settings", "by_sensors", "streams", 8)


GROUPS = [sensors]
