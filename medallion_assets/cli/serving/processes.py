"""Running a server with child processes of its own, and ending them all together."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from medallion_resources.errors import WrongSetting

# Dagster's pages have no login, so they are served only to this computer.
HOST = "127.0.0.1"
_SECONDS_TO_END = 20


@contextlib.contextmanager
def running(command: Sequence[str], every_second: Callable[[], None]) -> Iterator[threading.Event]:
    """Run a server during the block, and then end it and its children. A thread calls `every_second` meanwhile.

    If the server ends by itself, the event is set, and the block is interrupted as by Ctrl-C.
    """
    has_failed, is_leaving = threading.Event(), threading.Event()
    # In a session of its own, the server and all that it starts are one process group, which has no other member.
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)

    def show_output() -> None:
        """What is printed after Ctrl-C is not shown: it is the stack of each process that was interrupted."""
        for line in without_stacks(server.stdout or ()):
            if not is_leaving.is_set():
                with contextlib.suppress(OSError):  # The terminal has been closed.
                    os.write(sys.stderr.fileno(), line)

    def watch() -> None:
        while not is_leaving.wait(1):
            if server.poll() is not None:
                has_failed.set()
                signal.raise_signal(signal.SIGINT)
                return
            every_second()

    try:
        threading.Thread(target=show_output, daemon=True).start()
        threading.Thread(target=watch, daemon=True).start()
        yield has_failed
    finally:
        is_leaving.set()
        _end_group(server)


def without_stacks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Dagster's output without the stack that it prints below each error of a run. The run's page has the stack."""
    is_in_stack = False
    for line in lines:
        is_in_stack = line.strip() == b"Stack Trace:" or (is_in_stack and line.startswith(b" "))
        if not is_in_stack:
            yield line


def listen(port: int, host: str = HOST, option: str = "--port") -> socket.socket:
    """A socket that listens on the port. `option` is the one with which the user can choose another port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise WrongSetting(f"This computer cannot listen on {host}. Give one of its own addresses.") from None
        reason = os.strerror(error.errno)
        raise WrongSetting(f"The port {port} cannot be used ({reason}). Choose another with {option}.") from None


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _end_group(server: subprocess.Popen[bytes]) -> None:
    """Interrupt the server's processes, and kill those that outlast the server. A second Ctrl-C kills them at once."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired, KeyboardInterrupt):
        os.killpg(server.pid, signal.SIGINT)
        server.wait(_SECONDS_TO_END)
    # Where only processes that have ended are left of a group, macOS answers with a PermissionError.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
