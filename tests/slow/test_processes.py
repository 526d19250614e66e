"""Real processes: killed, racing, and on storage that refuses them."""

import contextlib
import random
import signal
import subprocess
import time

import psutil
import pytest

from accounts import act, audit, deliver
from harness import DEEP, MEDALLION, Yard
from processes import IMPORTS, addresses, go, is_alive, medallion, started, until, waiting_runs

PIPELINE = """
    from pathlib import Path
    import medallion_assets as ma
    from accounts import tables
    from harness import Yard

    defs = ma.definitions(tables(Yard(Path(__file__).parent)))
"""


@pytest.mark.deep
def test_kill_9_at_random_times(yard):
    draw, killed, rounds = random.Random(1), 0, 20 if DEEP else 4
    for number in range(rounds):
        deliver(yard, number)
        with waiting_runs(yard, *["run", "replay", "rebuild silver.clean", "maintain", "rebuild bronze.raw"] * 5) as (
            run,
        ):
            go(run)
            time.sleep(draw.uniform(0.02, 2))
            killed += run.poll() is None
        assert not act(yard, "run")
        audit(yard, range(number + 1))
    assert killed == rounds


@pytest.mark.deep
def test_kill_9_leaves_no_jvm_and_spark_listens_on_loopback_only(yard):
    draw = random.Random(2)
    for number in range(3 if DEEP else 1):
        deliver(yard, number)
        command = [MEDALLION, "run", yard.write("pipeline.py", PIPELINE), "--engine", "spark"]
        with started(command, IMPORTS, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as run:
            until(lambda run=run: run.stderr.readline().startswith("silver."))
            children = psutil.Process(run.pid).children(recursive=True)
            assert "java" in [child.name() for child in filter(is_spark, children)]
            assert addresses(run.pid) <= LOOPBACK
            time.sleep(draw.uniform(0, 1.5))
            run.kill()
            until(lambda children=children: not any(map(is_alive, children)), 30)
        assert not act(yard, "run")
        audit(yard, range(number + 1))


def test_ctrl_c_while_spark_starts_leaves_no_jvm(yard):
    deliver(yard, 0)
    command = [MEDALLION, "run", yard.write("pipeline.py", PIPELINE), "--engine", "spark"]
    with started(command, IMPORTS, stderr=subprocess.STDOUT, stdout=subprocess.PIPE) as run:
        children = until(lambda: list(filter(is_spark, psutil.Process(run.pid).children())))
        try:
            time.sleep(0.3)
            run.send_signal(signal.SIGINT)
            assert "was interrupted. Run again" in run.communicate(timeout=60)[0]
            assert run.returncode == 1
            until(lambda: not any(map(is_alive, children)), 30)
        finally:
            for child in filter(is_alive, children):
                child.kill()
    assert not act(yard, "run")
    audit(yard, range(1))


def test_sail_listens_on_loopback_only(yard):
    with waiting_runs(yard) as (run,):
        assert addresses(run.pid) <= LOOPBACK


@pytest.mark.deep
def test_runs_that_race_give_one_runs_result(yard):
    for number in range(3 if DEEP else 2):
        deliver(yard, number)
        with waiting_runs(yard, "run", "run", count=3) as runs:
            go(*runs)
            assert [run.wait(120) for run in runs] == [0, 0, 0]
        audit(yard, range(number + 1))


@pytest.fixture
def small_disk(tmp_path):
    yard = Yard(tmp_path)
    yard.lake.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", yard.lake], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield yard
    subprocess.run(["umount", "--lazy", yard.lake], check=True)


@pytest.mark.deep
def test_a_disk_that_fills_at_any_point(small_disk):
    yard, filler, failures = small_disk, small_disk.lake / "filler", []
    for number, pages in enumerate(range(0, 60, 3 if DEEP else 9)):
        deliver(yard, number)
        filler.write_bytes(bytes(psutil.disk_usage(str(yard.lake)).free - pages * 4096))
        failures += act(yard, "run")
        filler.unlink()
        assert not act(yard, "run")
        audit(yard, range(number + 1))
    assert len(failures) > (10 if DEEP else 3)
    assert all("No space left on device" in message and len(message) < 900 for message in failures), failures


@pytest.mark.parametrize(("fault", "cause"), [("ro", "Read-only file system"), ("size=4k", "No space left on device")])
def test_spark_on_a_lake_that_takes_no_writes(small_disk, fault, cause):
    yard = small_disk
    deliver(yard, 0)
    act(yard, "run")
    deliver(yard, 1)
    act(yard, "only bronze.raw")
    used = psutil.disk_usage(str(yard.lake)).used
    subprocess.run(["mount", "-o", f"remount,{fault.replace('4k', str(used))}", yard.lake], check=True)
    done = medallion("run", yard.write("pipeline.py", PIPELINE), "--engine", "spark", status=1, **IMPORTS)
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert "\tat " not in done.stderr
    subprocess.run(["mount", "-o", "remount,rw,size=4m", yard.lake], check=True)
    assert not act(yard, "run")
    audit(yard, [0, 1])


LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def is_spark(process):
    """The launcher or its JVM. Importing libraries starts other, short-lived children."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return "pyspark-shell" in process.cmdline()
