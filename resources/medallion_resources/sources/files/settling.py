"""Whether a landed file has *settled*: whether it is complete, or may still be being written."""

import fcntl
import signal
import sys
import time
from collections.abc import Sequence

from medallion_resources.sources.files.listing import LandedFile


def is_settled(file: LandedFile, seconds: float) -> bool:
    """Whether the file has not changed for `seconds`, and no program here has it open in the middle of a line."""
    return abs(time.time_ns() - file.modified) >= seconds * 1e9 and not _is_open_mid_line(file)


def unsettled(files: Sequence[LandedFile], settle_seconds: float, watch_seconds: float) -> set[LandedFile]:
    """Return the files that have not settled.

    If a local file changed less than `watch_seconds` ago, this sleeps until it is that old, and counts it as unsettled
    if it has changed again.
    """
    waiting = {file for file in files if not is_settled(file, settle_seconds)}
    ages = {
        file: (time.time_ns() - file.modified) / 1e9 for file in files if file.location.local and file not in waiting
    }
    recent = [file for file, age in ages.items() if 0 <= age < watch_seconds]
    if recent:
        time.sleep(watch_seconds - min(ages[file] for file in recent))
    return waiting | {file for file in recent if file.has_changed()}


def _is_open_mid_line(file: LandedFile) -> bool:
    """Whether a writer has it open with a line unfinished. Only Linux can tell, by refusing a lease on it."""
    if sys.platform != "linux" or not file.location.local or not file.size:
        return False
    try:
        with open(file.location.address, "rb", buffering=0) as stream:
            stream.seek(-1, 2)
            if stream.read(1) in (b"\n", b"\r"):
                return False
            # A writer that comes while we hold the lease sends a signal, and the usual one would end the process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:  # It is another user's file, or it cannot be read, which loading it will say.
        pass
    return False
