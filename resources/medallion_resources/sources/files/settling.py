"""Whether a landed file has *settled*: whether it is complete, or may still be being written.

Most files settle by not changing for a while. A file that is *known to be complete* does not have to wait: an object in
a store that shows only finished uploads, or a file that `watching.py` has seen being renamed into place.
"""

import fcntl
import signal
import sys
import time
from collections.abc import Container, Sequence
from typing import IO

from medallion_resources.sources.archives import is_packed
from medallion_resources.sources.files.listing import LandedFile


def is_settled(file: LandedFile, seconds: float) -> bool:
    """Whether the file is ready to be loaded, for a caller that does not watch its folder."""
    return bool(settled([file], seconds))


def settled(files: Sequence[LandedFile], seconds: float, renamed: Container[LandedFile] = ()) -> list[LandedFile]:
    """Return the files that are ready to be loaded. `renamed` has the local files that are known to be complete.

    Such a file still does not overtake an older one that has to wait. A keyed table would otherwise take the older
    file's rows for the later changes.
    """
    ready, has_older_waiting = [], False
    for file in sorted(files, key=lambda file: (file.modified, file.key)):
        if _is_quiet(file, seconds) or (not has_older_waiting and _is_known_complete(file, renamed)):
            ready.append(file)
        else:
            has_older_waiting = True
    return ready


def unsettled(
    files: Sequence[LandedFile], settle_seconds: float, watch_seconds: float, renamed: Container[LandedFile] = ()
) -> set[LandedFile]:
    """Return the files that have not settled.

    If a local file changed less than `watch_seconds` ago, this sleeps until it is that old, and counts it as unsettled
    if it has changed again.
    """
    ready = settled(files, settle_seconds, renamed)
    ages = {file: (time.time_ns() - file.modified) / 1e9 for file in ready if file.location.local}
    recent = [file for file, age in ages.items() if 0 <= age < watch_seconds and file not in renamed]
    if recent:
        time.sleep(watch_seconds - min(ages[file] for file in recent))
    return set(files).difference(ready) | {file for file in recent if file.has_changed()}


def looks_finished(file: LandedFile, is_text: bool) -> bool:
    """Whether it is certain that no program has this local file open for writing, and that no line of it is cut off.

    A compressed or binary file that is cut off cannot be read at all, so loading it gives no partial row.
    """
    has_lines = is_text and file.member is None and not is_packed(file.key)
    try:
        with open(file.location.address, "rb", buffering=0) as stream:
            return (not has_lines or _ends_a_line(stream)) and not _has_writer(stream)
    except OSError:  # It is empty, it is another user's, or its file system has no leases.
        return False


def _is_known_complete(file: LandedFile, renamed: Container[LandedFile]) -> bool:
    return file.location.scheme.shows_only_whole_files or file in renamed


def _is_quiet(file: LandedFile, seconds: float) -> bool:
    """Whether the file has not changed for `seconds`, and no program here has it open in the middle of a line."""
    return abs(time.time_ns() - file.modified) >= seconds * 1e9 and not _is_open_mid_line(file)


def _is_open_mid_line(file: LandedFile) -> bool:
    if sys.platform != "linux" or not file.location.local or not file.size:
        return False
    try:
        with open(file.location.address, "rb", buffering=0) as stream:
            return not _ends_a_line(stream) and _has_writer(stream)
    except OSError:  # It is another user's file, or it cannot be read, which loading it will say.
        return False


def _ends_a_line(stream: IO[bytes]) -> bool:
    stream.seek(-1, 2)
    return stream.read(1) in (b"\n", b"\r")


def _has_writer(stream: IO[bytes]) -> bool:
    """Whether a program has the file open for writing. Only Linux can tell, by refusing a lease on the file.

    Raises `OSError` if there can be no lease, as on another user's file.
    """
    # A writer that comes while we hold the lease sends a signal, and the usual one would end the process.
    fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    return False
