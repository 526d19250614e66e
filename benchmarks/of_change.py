"""Measures of small changes to large tables."""

import itertools
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measuring import WORK, Bench, Worker, report
from workload import write_changes, write_csv, write_day, write_snapshot

_DAY_ROWS, _NEW_ROWS = 100_000, 10_000


def _built(name: str, build: Callable[[Path, Path], object]) -> tuple[Path, Path]:
    """A landing folder and a lake that take long to make. Each run gets a copy, whose files are links."""
    kept, copy = WORK / "kept" / name, WORK / name
    shutil.rmtree(copy, ignore_errors=True)
    if kept.exists():
        shutil.copytree(kept, copy, copy_function=lambda source, target: Path(target).hardlink_to(source))
    else:
        build(copy / "landing", copy / "lake")
        shutil.copytree(copy, kept, copy_function=lambda source, target: Path(target).hardlink_to(source))
    return copy / "landing", copy / "lake"


def gold(bench: Bench) -> None:
    """Days of 100,000 rows, loaded ten at a time."""

    def build(days: int, landing: Path, lake: Path) -> None:
        for first in range(0, days, 10):
            files = [landing / f"{day:04}.csv" for day in range(first, min(days, first + 10))]
            for day, file in enumerate(files, first):
                write_day(file, day, day * _DAY_ROWS + 1, _DAY_ROWS)
            bench.sail("both", landing, lake, "plain", False)
            for file in files:
                file.unlink()

    def after_new_rows(days: int) -> Callable[[], dict[str, Any]]:
        landing, lake = _built(f"days-{days}", partial(build, days))
        ids = itertools.count(days * _DAY_ROWS + 1, _NEW_ROWS)
        bench.spark("totals", lake, True)

        def side() -> dict[str, Any]:
            write_day(landing / f"new-{(first := next(ids))}.csv", days - 1, first, _NEW_ROWS)
            bench.spark("both", landing, lake, "plain", False)
            return bench.spark("totals", lake, False)

        return side

    days = bench.rows * 5 // _DAY_ROWS
    sides = {"many_days": after_new_rows(days), "few_days": after_new_rows(days // 10)}
    sides["all_days"] = lambda: bench.spark("totals", WORK / f"days-{days}/lake", True)
    for _ in range(2):
        results = {name: side()["result"] for name, side in sides.items()}
        assert results["many_days"] == ["incremental", results["all_days"][1]]
    bench.in_turns(2, **sides)
    label = f"Daily totals after {_NEW_ROWS:,} rows, on {days} days"
    bench.faster(f"{label}, against the full recomputation", "many_days", "all_days", 5)
    bench.within(f"The same, against {days // 10} days", "many_days", "few_days", 1.3)


def snapshots(bench: Bench) -> None:
    keys = bench.rows // 10

    def build(count: int, landing: Path, lake: Path) -> None:
        for day in range(1, count + 1):
            write_snapshot(landing / f"{day:02}.csv", day, keys)
            bench.sail("snapshot", landing, lake)
            (landing / f"{day:02}.csv").unlink()

    def snapshot(day: int) -> dict[str, Any]:
        landing, lake = _built(f"snapshots-{keys}-{day - 1}", partial(build, day - 1))
        write_snapshot(landing / f"{day:02}.csv", day, keys)
        done = bench.spark("snapshot", landing, lake)
        assert done["result"] == keys // 100, done
        return done

    sides = {"thirtieth": partial(snapshot, 30), "second": partial(snapshot, 2)}
    for side in sides.values():
        side()
    bench.in_turns(**sides)
    bench.within(f"The 30th snapshot of {keys:,} keys, 1% changed, against the 2nd", *sides, 1.3)


def _keyed_lake(bench: Bench, rows: int) -> tuple[Path, Path]:
    """Its keys are the even numbers."""

    def build(landing: Path, lake: Path) -> None:
        write_changes(landing / "0.csv", range(0, 2 * rows, 2), 0)
        bench.spark("both", landing, lake, "keyed", False)
        (landing / "0.csv").unlink()

    return _built(f"keyed-{rows}", build)


def keyed(bench: Bench) -> None:
    """Both sides start from the same table, and take their changes from Parquet files of text."""
    landing, lake = _keyed_lake(bench, bench.rows)
    delta, theirs, rounds = Worker("with_delta.py", bench.settings), WORK / "merged", itertools.count(1)
    delta("copy", bench.spark("files", lake, "silver.transactions")["result"], theirs)

    def ours() -> dict[str, Any]:
        number = next(rounds)
        write_changes(landing / f"{number}.csv", range(2 * number, 2 * bench.rows, 200), number)
        return bench.spark("keyed", landing, lake)

    def merge() -> dict[str, Any]:
        return delta("merge", bench.spark("files", lake, "bronze.transactions")["result"][-1:], theirs)

    ours()
    merge()
    assert bench.spark("table_contents", lake / "silver/transactions") == bench.spark("table_contents", theirs)
    bench.in_turns(keyed=ours, merge=merge)
    delta.close()
    bench.faster(f"A keyed update of {bench.rows // 100:,} rows, against Delta-Spark's MERGE", "keyed", "merge", 1.5)


def new_keys(bench: Bench) -> None:
    written = []
    for rows in (bench.rows * 15 // 100, bench.rows * 15 // 1000):
        landing, lake = _keyed_lake(bench, rows)
        before = {file for file in (lake / "silver").rglob("*") if file.is_file()}
        write_changes(landing / "1.csv", range(1, 2 * rows, rows // 5), 1)
        assert bench.spark("keyed", landing, lake)["result"] == 10
        after = {file for file in (lake / "silver").rglob("*") if file.is_file()}
        written.append(sum(file.stat().st_size for file in after - before))
    label = f"Bytes written for 10 new keys among {bench.rows * 15 // 100:,}, against a tenth as many"
    ratio = written[0] / written[1]
    report(label, *(f"{size / 1000:.0f} kB" for size in written), f"{ratio:.2f} times", "1.5 or less", ratio <= 1.5)


def increments(bench: Bench) -> None:
    deliveries = bench.rows // _NEW_ROWS
    for kind, target in {"plain": 1.3, "unique": 2, "keyed": 2}.items():
        stored = "unique" if kind == "plain" else kind  # No id repeats, so the two have the same rows and files.
        build = partial(bench.sail, "history", stored, deliveries, _NEW_ROWS)
        landing, lake = _built(f"history-{stored}-{deliveries}", build)
        numbers = itertools.count(deliveries)

        def later(landing: Path = landing, lake: Path = lake, kind: str = kind, numbers: Any = numbers) -> Any:
            number = next(numbers)
            for folder in (landing, WORK / "one"):
                shutil.rmtree(WORK / "one", ignore_errors=True)
                write_csv(folder / f"{number:05}.csv", number * _NEW_ROWS + 1, _NEW_ROWS)
            return bench.spark("both", landing, lake, kind, False)

        sides = {"later": later, "first": partial(bench.spark, "both", WORK / "one", WORK / "scratch", kind)}
        for side in [*sides.values()] * 5:
            assert side()["result"] == _NEW_ROWS
        bench.in_turns(3, **sides)
        bench.within(f"10,000 rows after {deliveries:,} deliveries, against an empty lake ({kind})", *sides, target)


GROUPS = [gold, snapshots, keyed, new_keys, increments]
