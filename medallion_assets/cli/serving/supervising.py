"""Keeping a worker process running: it is started again when it dies, and when the project's code is edited.

The worker's standard input is its lifeline. It gets its task there as one line, and has to end when the input closes.
So the worker also ends if the supervisor is killed.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from medallion_assets.cli.serving.edits import Edits

# With -P, a file in the current folder cannot take the place of a library.
_START = [sys.executable, "-P", "-c", "import sys; from medallion_assets import cli; cli.start_worker(sys.argv.pop())"]
# The exit status of a worker that has found the definitions or the options wrong.
_WRONG_DEFINITIONS = 2
# That of a worker that has ended in good order, and asks for a new one. It is EX_TEMPFAIL of sysexits.h.
WANTS_SUCCESSOR = 75
_LONGEST_PAUSE_SECONDS = 60
# Looking for edits walks the project's folder, which may hold many files. It takes at most this part of the time.
_PART_OF_TIME_FOR_EDITS = 0.01


@dataclass(frozen=True)
class Worker:
    """What a worker process does: it calls the function `work` of `module`, which gets the `task` from `take_task`."""

    module: str
    task: str
    # For messages: what the process does, as in "updates the tables", and one piece of that work, as in "update".
    purpose: str
    piece: str
    # The file descriptors that the process inherits, such as that of a listening socket.
    descriptors: Sequence[int] = ()


class Supervisor:
    """Keeps a worker running, until Ctrl-C or a request to terminate. `say` shows a sentence to the user."""

    def __init__(self, worker: Worker, edits: Edits, say: Callable[[str], None]) -> None:
        self._worker = worker
        self._say = say
        self._edits = edits
        self._next_look_for_edits = 0.0

    def run(self) -> int:
        """Returns the exit status: 0 after an interruption, and 2 if the first worker found the definitions wrong."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
                signal.signal(number, signal.default_int_handler)
        try:
            return self._restart_workers()
        except KeyboardInterrupt:
            return 0

    def _restart_workers(self) -> int:
        is_first, pause = True, 0
        while True:
            started = time.monotonic()
            status = self._run_worker()
            if status is None or status == WANTS_SUCCESSOR:
                pause = 0
            elif status == _WRONG_DEFINITIONS and is_first:
                return status
            elif status == _WRONG_DEFINITIONS:
                self._say("No table is updated until that is corrected. Saving the code starts the updates again.")
                self._wait_for_edit(until=lambda: False)
            else:
                ran_for_long = time.monotonic() - started > _LONGEST_PAUSE_SECONDS
                pause = 1 if ran_for_long else min(max(1, 2 * pause), _LONGEST_PAUSE_SECONDS)
                how = f"was ended by signal {-status}" if status < 0 else "has ended"
                self._say(f"The process that {self._worker.purpose} {how}. A new one starts in {pause} s.")
                self._sleep_unless_edited(pause)
            is_first = False

    def _run_worker(self) -> int | None:
        """Returns the exit status of a worker that has ended by itself, or None if it was ended because of an edit."""
        # In a session of its own, the worker and its engine do not get the terminal's Ctrl-C in the middle of a query.
        worker = subprocess.Popen(
            [*_START, self._worker.module],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            pass_fds=self._worker.descriptors,
        )
        assert worker.stdin
        try:
            with contextlib.suppress(BrokenPipeError):
                worker.stdin.write(f"{self._worker.task}\n".encode())
            was_edited = self._wait_for_edit(until=lambda: worker.poll() is not None)
            return None if was_edited else worker.returncode
        except KeyboardInterrupt:
            piece = self._worker.piece
            self._say(f"Stopping after any {piece} that is under way. Ctrl-C again stops at once, and loses nothing.")
            raise
        finally:
            try:
                worker.stdin.close()
                worker.wait()
            finally:
                # Where only processes that have ended are left of a group, macOS answers with a PermissionError.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(worker.pid, signal.SIGKILL)

    def _sleep_unless_edited(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._wait_for_edit(until=lambda: time.monotonic() >= deadline)

    def _wait_for_edit(self, until: Callable[[], bool]) -> bool:
        """Wait until the code is edited or the condition holds. Returns whether the code was edited."""
        while not until():
            if (started := time.monotonic()) >= self._next_look_for_edits:
                edited = self._edits.since_last_look()
                self._next_look_for_edits = started + max(1, (time.monotonic() - started) / _PART_OF_TIME_FOR_EDITS)
                if edited:
                    self._say(f"{edited[0].name} has changed. Starting again with the new code.")
                    return True
            time.sleep(0.2)
        return False


def take_task() -> tuple[str, threading.Event]:
    """For the worker: its task, and an event that is set when the worker has to end."""
    # The lifeline gets a descriptor of its own, so that neither the user's code nor a child process can read from it.
    lifeline = os.fdopen(os.dup(sys.stdin.fileno()), "rb", buffering=0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    task, stop = lifeline.readline().decode(), threading.Event()

    def stop_at_end_of_input() -> None:
        lifeline.read()
        stop.set()

    threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())  # A service manager may send it to every process.
    return task, stop
