"""Whether an update costs more in an old lake than in a young one. Both run the continuous loop (`aging.py`)."""

import shutil
import statistics
import time
from typing import Any

from measuring import WORK, Bench, Worker, report

# As many updates as the loop makes between two passes of maintenance, so that each side has a whole cycle.
_COMPARED = 200
_TARGET = 1.3
# For each measure: its key in an update's figures, how those are summed up, and its unit.
_MEASURES = {
    "median time": ("seconds", statistics.median, 1e-3, "ms"),
    "mean time": ("seconds", statistics.mean, 1e-3, "ms"),
    "mean CPU time": ("cpu", statistics.mean, 1e-3, "ms"),
    "mean bytes written": ("bytes", statistics.mean, 1e3, "kB"),
    "median memory": ("memory", statistics.median, 1e6, "MB"),
}


class Side:
    """One lake and its loop. Like `medallion run --continuous`, it starts a new process when the loop asks for one."""

    def __init__(self, name: str) -> None:
        self._folder = str(WORK / "age" / name)
        self.worker = Worker("aging.py", self._folder)

    def update(self) -> dict[str, Any]:
        figures = self.worker("update")
        if not figures["is_done"]:
            start = time.perf_counter()
            self.worker.close()
            self.worker = Worker("aging.py", self._folder)
            rest = self.worker("catch_up") | {"seconds": time.perf_counter() - start}
            figures |= {key: figures[key] + spent for key, spent in rest.items()}
        return figures


def age(bench: Bench) -> None:
    compared = min(_COMPARED, bench.updates // 2)
    # A new loop starts its first pass after 200 updates. With this lead, that pass is among the compared updates.
    lead = max(1, compared // 10)
    shutil.rmtree(WORK / "age", ignore_errors=True)
    if bench.skips_updates:  # In a process of its own, so that the memory of its one large load does not count.
        skipping = Worker("aging.py", str(WORK / "age/old"))
        skipping("skip_to", bench.updates - compared - lead)
        skipping.close()
    sides = {name: Side(name) for name in ("old", "young")}
    for name, earlier in {"old": lead if bench.skips_updates else bench.updates - compared, "young": lead}.items():
        for _ in range(earlier):
            sides[name].update()
    turns = [{name: side.update() for name, side in sides.items()} for _ in range(compared)]
    for side in sides.values():
        side.worker("require_every_row_once")
        side.worker.close()

    how = " in a lake that was aged artificially" if bench.skips_updates else ""
    label = f"The {compared} continuous updates up to number {bench.updates:,}{how}, against those after number {lead}"
    for measure, (key, summary, scale, unit) in _MEASURES.items():
        old, young = (summary(turn[name][key] for turn in turns) / scale for name in sides)
        figures = f"{old:.0f} {unit}", f"{young:.0f} {unit}", f"{old / young:.2f} times"
        report(f"{label}: {measure}", *figures, f"{_TARGET} or less", old / young <= _TARGET)


GROUPS = [age]
