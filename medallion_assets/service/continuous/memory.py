"""Noticing that Sail has kept so much memory that the continuous loop, or the desk, needs a new process.

Sail 0.7 never frees about 20 kB for each SQL expression that it parses, which comes to about 10 MB for an update of a
few tables. It runs in our process, and the memory belongs to no session.
"""

import resource
import sys

ALLOWED_GROWTH_BYTES = 2**30
# A process makes at least this many rounds of updates, so that large loads alone cannot keep ending it.
LEAST_ROUNDS = 20


class MemoryGrowth:
    """How far the process's peak memory has risen since the loop's first round of updates."""

    def __init__(self) -> None:
        self._rounds = 0
        self._first_peak = 0

    def is_excessive_after_round(self) -> bool:
        """Call this after each round in which a table was tried."""
        self._rounds += 1
        self._first_peak = self._first_peak or _peak_bytes()
        return self._rounds >= LEAST_ROUNDS and _peak_bytes() - self._first_peak >= ALLOWED_GROWTH_BYTES


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
