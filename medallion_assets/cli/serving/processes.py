"""Running a server with child processes of its own, and ending them all together."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence

# Dagster's pages have no login, so they are served only to this computer.
HOST = "127.0.0.1"
_SECONDS_TO_END = 20


def run_until_interrupted(
    command: Sequence[str], environment: Mapping[str, str], every_second: Callable[[], None]
) -> int:
    """Run the command until Ctrl-C, a request to terminate or a closed terminal, and then end it and its children.

    Returns the exit status for our own command: 0 after such an interruption, and 1 if the server ended by itself.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # In a session of its own, the server and all that it starts are one process group, which has no other member.
    server = subprocess.Popen(command, env={**os.environ, **environment}, start_new_session=True)
    try:
        while server.poll() is None:
            every_second()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(1)
        return 1
    except KeyboardInterrupt:
        return 0
    finally:
        _end_group(server)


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
