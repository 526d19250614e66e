"""`medallion run --continuous` as a process: kills, signals, edits, and corrections from beside it."""

import contextlib
import random
import re
import signal
import subprocess
import time

import psutil

import medallion_assets as ma
from harness import DEEP, MEDALLION, deep_only
from looping import Loop
from processes import is_alive, medallion, started, until
from s3_server import serving

PIPELINE = """
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing", "csv"))

    @ma.expect_or_fail("known", "id <> 'bad'")
    @ma.expect_or_drop("even", "id NOT LIKE '%-odd'")
    @ma.silver(inputs=[raw])
    def clean(rows):
        return rows

    @ma.gold(inputs=[clean])
    def total(rows):
        return rows.groupBy().count()

    defs = ma.definitions([total], settle_seconds=0.5)
"""


class Command:
    """The running command, with what it has printed."""

    def __init__(self, yard, process):
        self._yard, self.process = yard, process

    @property
    def output(self):
        return (self._yard.folder / "output.txt").read_text()

    def says(self, text, times=1):
        until(lambda: self.output.count(text) >= times)

    def worker(self):
        return until(psutil.Process(self.process.pid).children)[0]


@contextlib.contextmanager
def continuous(yard, engine="sail"):
    command = [MEDALLION, "run", yard.write("pipeline.py", PIPELINE), "--continuous", "--engine", engine]
    with (
        open(yard.folder / "output.txt", "w") as output,
        started(command, stdout=output, stderr=subprocess.STDOUT) as process,
    ):
        yield Command(yard, process)


def deliver(yard, name, *ids):
    (yard.folder / "landing").mkdir(exist_ok=True)
    yard.write(name, "\n".join(["id", *ids, ""])).rename(yard.folder / "landing" / name)


def total_is(yard, count):
    until(lambda: yard.exists("gold.total") and yard.rows("gold.total", "count") == [count])


def test_each_row_is_there_once_after_kills_in_the_middle_of_updates(yard):
    moments, files = random.Random(1), 0
    with continuous(yard) as command:
        for _ in range(10 if DEEP else 2):
            updates = command.output.count("gold.total: ")
            while command.output.count("gold.total: ") < updates + 2:
                deliver(yard, f"{files}.csv", f"{files}-even", f"{files}-odd")
                files += 1
                time.sleep(0.1)
            time.sleep(moments.uniform(0, 0.4))
            command.worker().kill()
        total_is(yard, files)
        worker = command.worker()
        command.process.kill()
        until(lambda: not is_alive(worker))

    assert yard.rows("silver.clean", "id") == sorted((f"{n}-even" for n in range(files)), key=repr)
    assert len(yard.rows("silver.clean_quarantine")) == files


def test_a_stopped_table_resumes_after_a_withdrawal_and_after_an_edit(yard):
    deliver(yard, "a.csv", "1")
    with continuous(yard) as command:
        total_is(yard, 1)
        deliver(yard, "b.csv", "bad")
        command.says("gold.total is waiting for silver.clean, which has failed.")
        deliver(yard, "c.csv", "2")
        command.says("bronze.raw: 1 row written", times=3)
        medallion("withdraw", yard.folder / "pipeline.py", "bronze.raw", "b.csv", "--engine", "sail")
        command.says("silver.clean has resumed.")
        command.says("gold.total has resumed.")
        stops_before_resuming = command.output.count("silver.clean has stopped.")

        deliver(yard, "d.csv", "bad", "3")
        command.says("silver.clean has stopped.", times=2)
        yard.write("pipeline.py", "this is no Python")
        command.says("No table is updated until that is corrected.")
        yard.write("pipeline.py", PIPELINE.replace("expect_or_fail", "expect_or_drop"))
        total_is(yard, 3)
        command.process.send_signal(signal.SIGTERM)
        status = command.process.wait(60)

    assert stops_before_resuming == 1
    assert status == 0
    assert "Traceback" not in command.output


def test_on_s3_a_new_object_does_not_settle_and_an_idle_loop_only_lists_its_folder(yard):
    yard.lake = "s3://bucket/continuous"
    raw = ma.bronze("raw", ma.Files("s3://bucket/landing", "csv"))
    with serving() as s3, Loop(yard, raw, settle_seconds=3600) as loop:
        s3.client.put_object(Bucket="bucket", Key="landing/a.csv", Body=b"id\n1")
        loop.until("bronze.raw")
        loop.next_round()
        loop.next_round()
        with s3.before_request(1000, re.compile(""), lambda: None) as requests:
            while len(requests) < 6:
                loop.next_round()
        s3.client.put_object(Bucket="bucket", Key="landing/b.csv", Body=b"id\n2")
        tried = loop.until("bronze.raw")

    assert [request for request in requests if "landing" not in request] == []
    assert tried["bronze.raw"].rows_written == 1


def test_wrong_definitions_end_the_command_at_its_start(yard):
    done = medallion("run", yard.write("pipeline.py", PIPELINE), "--continuous", "--select", "claen", status=2)
    assert "silver.clean" in done.stderr


@deep_only
def test_a_dead_jvm_is_replaced_and_ctrl_c_leaves_no_process(yard):
    deliver(yard, "a.csv", "1")
    with continuous(yard, "spark") as command:
        total_is(yard, 1)
        (jvm,) = [child for child in command.worker().children() if child.name() == "java"]
        jvm.kill()
        deliver(yard, "b.csv", "2")
        total_is(yard, 2)
        processes = psutil.Process(command.process.pid).children(recursive=True)
        command.process.send_signal(signal.SIGINT)
        status = command.process.wait(60)
        until(lambda: not any(map(is_alive, processes)))

    assert status == 0
    assert "The engine spark no longer answers." in command.output
    assert "Traceback" not in command.output
