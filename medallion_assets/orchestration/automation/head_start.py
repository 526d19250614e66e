"""A head start: launching a run shortly before its files have settled, so that the two waits overlap.

A run needs about ten seconds to leave Dagster's queue and to start its process and Spark. So with `settle_seconds=15`,
a file that has not changed for 5 seconds gets its run, and the run is told not to load anything before the 15 seconds
are over. The run then decides by itself which files have settled, as any automatic run does.
"""

import time
from collections.abc import Mapping, Sequence

from medallion_resources.sources.files.listing import LandedFile
from medallion_resources.sources.files.settling import is_settled

_LONGEST_SECONDS = 10
# A file has to be quiet for the rest of `settle_seconds` first. Most files that are being written are not.
_LARGEST_SHARE = 2 / 3


class HeadStarts:
    """The files that have had a head start and are not loaded yet. `stamps` has them by table, for the sensor's cursor.

    A file that changes after its head start has wasted a run. Its table gets no more head starts while that file waits,
    or a supplier that adds a line every few seconds would have a run launched for each line.
    """

    def __init__(self, settle_seconds: float, stamps: Mapping[str, dict[str, str]]) -> None:
        self._settle_seconds = settle_seconds
        self.stamps = dict(stamps)
        # When the last of the files that were given a head start in this tick will have settled, in seconds since 1970.
        self.settled_at: float | None = None

    def quiet_seconds(self, table: str, files: Sequence[LandedFile]) -> float:
        """For how long one of the table's waiting files must not have changed, for a run to be launched for it."""
        earlier = self.stamps.pop(table, {})
        if still_waiting := {file.key: earlier[file.key] for file in files if file.key in earlier}:
            self.stamps[table] = still_waiting
        has_changed_again = any(earlier.get(file.key, file.stamp) != file.stamp for file in files)
        is_clock_off = any(file.modified > time.time_ns() for file in files)
        if has_changed_again or is_clock_off:
            return self._settle_seconds
        return self._settle_seconds - min(_LONGEST_SECONDS, self._settle_seconds * _LARGEST_SHARE)

    def record(self, table: str, files: Sequence[LandedFile], quiet_seconds: float) -> None:
        """Note that the table is launched for those of its files that have been quiet for so long."""
        for file in files:
            if is_settled(file, quiet_seconds) and not is_settled(file, self._settle_seconds):
                self.stamps.setdefault(table, {})[file.key] = file.stamp
                self.settled_at = max(self.settled_at or 0, file.modified / 1e9 + self._settle_seconds)
