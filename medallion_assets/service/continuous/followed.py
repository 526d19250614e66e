"""A table that the continuous loop follows: when to look for its work, and whether to try an update."""

import math
import time

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.service.continuous.polling import Polling
from medallion_assets.service.continuous.tries import Tries
from medallion_assets.service.due_work import DueWork, due_work, may_have_work
from medallion_assets.service.runner import UserAssets

# A table that reads the clock, or something else that the lake cannot see, is recomputed this often.
_VOLATILE_SECONDS = 600


class FollowedTable:
    """One table in the loop. A *look* finds its work from listings and logs, and a *try* is a refresh.

    All times are those of `time.monotonic`.
    """

    def __init__(self, run: Run, node: Node, polling: Polling, user_assets: UserAssets | None) -> None:
        self._run = run
        self._node = node
        self._polling = polling
        self._user_assets = user_assets
        self._tries = Tries(node.name)
        self._has_looked = False
        self._last_try = -math.inf
        self.next_look = 0.0

    def look_soon(self) -> None:
        """Look at the next chance, because a file has landed or an input has been tried."""
        self.next_look = 0.0

    def is_due(self) -> bool:
        """Whether to try the table now. It is looked at only if the time for that has come."""
        now, cpu_before = time.monotonic(), time.thread_time()
        if now < self.next_look:
            return False
        run, node = self._run, self._node
        upstream_versions = self._user_assets.upstream_versions(node) if self._user_assets else ""
        request = RefreshRequest(run.engine, upstream_assets=upstream_versions)
        work = due_work(run.pipeline, run.lake, node, request)
        work_ids = work.ids(run.settle_seconds, run.renamed_files.get(node.name, ()))
        self.next_look = time.monotonic() + self._polling.pause(now - self._last_try, time.thread_time() - cpu_before)

        obstacle = self._obstacle(work)
        is_due = self._tries.allow(work_ids, obstacle, now)
        if not self._has_looked:  # An earlier run's failure may have had a cause that only a try can see is gone.
            is_due = is_due or may_have_work(run.pipeline, run.lake, node, request)
        elif work.backlog.volatile and not obstacle:
            is_due = is_due or now >= self._last_try + _VOLATILE_SECONDS
        self._has_looked = True
        if is_due:
            self._tries.begin(work_ids, obstacle)
            self._last_try = now
        return is_due

    def record(self, outcome: Outcome) -> None:
        """Take note of how the try has ended."""
        now = time.monotonic()
        self._tries.end(outcome, now)
        self.next_look = min(self.next_look, now + self._polling.shortest_pause)

    def _obstacle(self, work: DueWork) -> str | None:
        """What has stopped the table: a table or guard upstream, or else its own name if its last refresh failed."""
        failed_guard = self._user_assets.failed_guard_before(self._node) if self._user_assets else None
        return work.refused or work.failed_upstream or failed_guard or (self._node.name if work.failure else None)
