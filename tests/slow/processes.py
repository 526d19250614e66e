"""Starting the processes that slow tests need, on loopback, and ending them again."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import psutil

from harness import MEDALLION, ROOT

IMPORTS = {"PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / 'tests/slow'}"}


def environment(**changes):
    """Without the marks that this process's own Spark Connect session leaves, and with drivers on loopback."""
    return (
        {key: value for key, value in os.environ.items() if not key.startswith("SPARK_")}
        | {"SPARK_LOCAL_IP": "127.0.0.1"}
        | changes
    )


@contextlib.contextmanager
def started(command, env=None, **settings):
    process = subprocess.Popen([*map(str, command)], env=environment(**env or {}), text=True, **settings)
    try:
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextlib.contextmanager
def waiting_runs(yard, *actions, count=1, engine="sail"):
    """Processes with a warm engine, which start their actions when `go` is called."""
    command = [sys.executable, ROOT / "tests/slow/accounts.py", yard.folder, *actions]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        runs = [
            stack.enter_context(started(command, IMPORTS | {"MEDALLION_ENGINE": engine}, **pipes)) for _ in range(count)
        ]
        assert [run.stdout.readline() for run in runs] == ["ready\n"] * count
        yield runs


def go(*runs):
    for run in runs:
        run.stdin.close()


def medallion(*arguments, status=0, **env):
    done = subprocess.run(
        [MEDALLION, *map(str, arguments)], env=environment(**env), text=True, capture_output=True, timeout=600
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def tables_of(done):
    return json.loads(done.stdout)["tables"]


def run_tests(engine, *arguments):
    command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(command, env=environment(MEDALLION_ENGINE=engine), cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout[-5000:]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time"
        time.sleep(0.1)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def addresses(pid):
    """The addresses on which a process and its descendants listen."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    found = set()
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {each.laddr.ip for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    assert found
    return found


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
