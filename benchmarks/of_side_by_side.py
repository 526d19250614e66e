"""Eight independent small sources to bronze and silver on a warm engine: side by side, against one table at a time.

Run as a script, this is that engine: of_side_by_side.py ENGINE. Each line on standard input asks for one run.
"""

import json
import shutil
import sys
import time
from contextlib import closing
from functools import partial
from typing import Any

from measuring import WORK, Bench, Worker

SOURCES = 8
LAKE = WORK / "side-by-side"


def side_by_side(bench: Bench) -> None:
    landing = bench.csv(max(100, bench.rows // 1000))
    for engine in ("sail", "spark"):
        with closing(Worker("of_side_by_side.py", engine)) as run:
            run(landing, None)
            bench.in_turns(together=partial(run, landing, None), one_at_a_time=partial(run, landing, 1))
        assert bench.results["together"] == bench.results["one_at_a_time"]
        label = f"{SOURCES} small sources to silver on {engine.title()}, side by side, against one at a time"
        bench.faster(label, "together", "one_at_a_time", 1)


def _timed_run(engine: str, landing: str, width: int | None) -> dict[str, Any]:
    """One run on an empty lake. Its result is a digest of each table's ids, and the counts of its rules."""
    import medallion_assets as ma
    from medallion_assets.model.fingerprint import Fingerprint
    from medallion_assets.orchestration.in_process.opened import OpenedPipeline
    from medallion_assets.orchestration.in_process.running import refresh_tables
    from medallion_assets.service.project import Overrides
    from ours import HEAP, Transaction
    from rules import DROP, WARN

    tables = []
    for name in (f"t{number}" for number in range(SOURCES)):
        clean = ma.silver(inputs=[ma.bronze(name, ma.Files(landing))], schema=Transaction, name=name)(lambda rows: rows)
        tables.append(ma.expect_all_or_drop(DROP)(ma.expect_all(WARN)(clean)))
    opened = OpenedPipeline(ma.definitions(tables, lake=LAKE, engine=engine, spark_config=HEAP, side_by_side=width))
    shutil.rmtree(LAKE, ignore_errors=True)

    start = time.perf_counter()
    outcomes = refresh_tables(opened, Overrides(), (), (), lambda *_: None).outcomes
    seconds = time.perf_counter() - start

    lake, result = opened.projects[0].lake(), {}
    for name, outcome in outcomes.items():
        assert outcome.status == "updated", outcome
        ids = sorted(map(str, lake.open(name).dataset().to_table(["id"])["id"].to_pylist()))
        result[name] = [Fingerprint.of(*ids).digest, {each.name: each.failed for each in outcome.results}]
    return {"seconds": seconds, "result": result}


GROUPS = [side_by_side]

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(_timed_run(sys.argv[1], *json.loads(line))), flush=True)
