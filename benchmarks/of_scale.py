"""Measures of a lake that has many tables, or many fixes. At full size, that is 200 tables and a million fixes."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from measuring import HERE, WORK, Bench, report

COMMANDS = {"report": ["report", "--out", WORK / "report.html"], "idle run": ["run", "--json"], "status": ["status"]}


class Graph:
    """The pipeline of graphs.py in one shape and size, with a lake and a landing folder of its own."""

    def __init__(self, folder: Path, shape: str, tables: int) -> None:
        self._folder = folder
        self._environment = {
            "BENCH_GRAPH": f"{shape} {tables}",
            "BENCH_LANDING": str(folder / "landing"),
            "MEDALLION_LAKE": str(folder / "lake"),
            "MEDALLION_ENGINE": "sail",
        }

    def land(self, amounts: list[int]) -> None:
        """Land a file that has stopped changing, with a row for each amount."""
        file = self._folder / "landing" / f"{time.time_ns()}.csv"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("id,amount\n" + "".join(f"{file.stem}-{n},{amount}\n" for n, amount in enumerate(amounts)))
        os.utime(file, (time.time() - 3600,) * 2)

    def build(self, amounts: list[int], *commands: list[str]) -> None:
        """Load one file and run the commands, unless an earlier benchmark has done so. Then bring all up to date."""
        if not (self._folder / "built").exists():
            shutil.rmtree(self._folder, ignore_errors=True)
            self.land(amounts)
            for command in (["run"], *commands):
                self.medallion(*command)
            (self._folder / "built").touch()
        self.medallion("run")

    def medallion(self, command: str, *options: object) -> dict[str, Any]:
        """Run a command. Its result also has the process's peak memory, in megabytes."""
        done = self._python(HERE / "peak.py", command, HERE / "graphs.py", *options)
        printed, _, peak = done["result"]["printed"].strip().rpartition("\n")
        done["result"] |= {"printed": printed, "megabytes": float(peak)}
        return done

    def tick(self) -> dict[str, Any]:
        done = self._python(HERE / "tick.py")
        assert done["result"]["printed"].strip() == "0", "The sensors found work in an idle lake."
        return done

    def small_update(self) -> dict[str, Any]:
        self.land([1] * 990 + [-1] * 10)
        return self.medallion("run")

    def _python(self, script: Path, *arguments: object) -> dict[str, Any]:
        """Time a Python process. Its result has what it `printed`, and its seconds `without_imports`."""
        # A script that is run as a file would count as a part of the pipeline's code, and each as an edit of it.
        command = [sys.executable, "-X", "importtime", "-c", script.read_text(), *map(str, arguments)]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=HERE, env=os.environ | self._environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        assert done.returncode == 0, done.stdout + re.sub(r"import time:.*\n", "", done.stderr)
        # Importing graphs.py declares the tables, which is part of the work.
        imports = sum(map(int, re.findall(r"import time: +(\d+) \|.*\| +(?!graphs$)\S+$", done.stderr, re.M))) / 1e6
        return {"seconds": seconds, "result": {"printed": done.stdout, "without_imports": seconds - imports}}


def many_tables(bench: Bench) -> None:
    sizes = {"many": max(20, bench.rows // 50_000), "few": max(6, bench.rows // 500_000)}
    for shape in ("wide", "deep", "layered"):
        graphs = {side: Graph(WORK / f"graph-{shape}-{size}", shape, size) for side, size in sizes.items()}
        for graph in graphs.values():
            graph.build([1, -2, 3])
        for name, command in COMMANDS.items():
            bench.in_turns(**{side: partial(graph.medallion, *command) for side, graph in graphs.items()})
            _report_growth(bench, f"{name.capitalize()}, {sizes['many']} tables, {shape}, against {sizes['few']}")
            if name == "idle run":
                outcomes = json.loads(bench.results["many"][-1]["printed"])["tables"].values()
                assert [each["status"] for each in outcomes] == ["unchanged"] * sizes["many"]
        bench.in_turns(**{side: graph.tick for side, graph in graphs.items()})
        _report_growth(bench, f"The sensors' ticks, {sizes['many']} tables, {shape}, against {sizes['few']}")


def _report_growth(bench: Bench, label: str) -> None:
    bench.within(label, "many", "few", 11)
    many, few = (_median(bench, side, "without_imports") for side in ("many", "few"))
    report("The same without imports", f"{many:.2f} s", f"{few:.2f} s", f"{many / few:.2f} times the time")


def many_fixes(bench: Bench) -> None:
    fixes = min(bench.rows // 10, 1_000_000)
    graphs = {side: Graph(WORK / f"fixes-{side}-{fixes}", "wide", 2) for side in ("after", "before")}
    graphs["before"].build([-1] * fixes)
    graphs["after"].build([-1] * fixes, ["fix", "silver.t1", "--where", "TRUE", "--set", "amount='1'", "--reason", "x"])
    status = json.loads(graphs["after"].medallion("status", "--json")["result"]["printed"])
    assert status["tables"]["silver.t1"]["fixed"] == fixes

    for name, command in COMMANDS.items():
        bench.in_turns(**{side: partial(graph.medallion, *command) for side, graph in graphs.items()})
        _report_cost(bench, f"{name.capitalize()} after {fixes:,} fixes, against before them")
    bench.in_turns(**{side: graph.small_update for side, graph in graphs.items()})
    _report_cost(bench, f"An update of 1,000 rows after {fixes:,} fixes, against before them")


def _report_cost(bench: Bench, label: str) -> None:
    bench.within(label, "after", "before", 2)
    after, before = (_median(bench, side, "megabytes") for side in ("after", "before"))
    ratio = after / before
    report("Peak memory in that", f"{after:.0f} MB", f"{before:.0f} MB", f"{ratio:.2f} times", "2 or less", ratio <= 2)


def _median(bench: Bench, side: str, figure: str) -> float:
    return statistics.median(each[figure] for each in bench.results[side])


GROUPS = [many_tables, many_fixes]
