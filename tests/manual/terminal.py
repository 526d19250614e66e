"""A reader's terminal, in which a page's commands run one after the other."""

import contextlib
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass
class Started:
    """A command that has been started, and the file that collects all that it prints."""

    process: subprocess.Popen
    log: Path

    @property
    def output(self):
        return self.log.read_text(encoding="utf-8", errors="replace")


class Terminal:
    """Each command has a bash of its own, and hands its folder and its exported variables on to the next command."""

    def __init__(self, folder, scratch):
        self.scratch = scratch
        self.started = []
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYTEST_", "MAKE"))
        }
        self.variables = inherited | {
            "PWD": str(folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "MEDALLION_ENGINE": "sail",
            "PYTHONUNBUFFERED": "1",
            "SPARK_LOCAL_IP": "127.0.0.1",
        }

    @property
    def folder(self):
        return Path(self.variables["PWD"])

    def start(self, command):
        log = self.scratch / f"{len(self.started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=self.folder,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.started.append(Started(process, log))
        return self.started[-1]

    def run(self, command, seconds):
        """Run a command to its end. If it takes longer than `seconds`, the terminal is closed."""
        saved = self.scratch / "variables"
        started = self.start(f"trap 'env -0 > \"{saved}\"' EXIT\n{command}")
        try:
            started.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.close()
            return started
        self.variables = dict(each.split("=", 1) for each in saved.read_text(encoding="utf-8").split("\0") if each)
        return started

    def close(self):
        """End the commands that are still running, and every process that they have started."""
        for started in reversed(self.started):
            if started.process.poll() is None:
                children = psutil.Process(started.process.pid).children(recursive=True)
                os.killpg(started.process.pid, signal.SIGKILL)
                for child in children:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
                started.process.wait()
