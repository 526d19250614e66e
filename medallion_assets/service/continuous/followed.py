"""A table that the continuous loop follows: when to look for its work, and whether to try an update."""

import contextlib
import math
import time

from medallion_assets.catalog.giving_way import is_another_runs_turn
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import RefreshRequest, Run
from medallion_assets.service.continuous.idle_folder import IdleFolder
from medallion_assets.service.continuous.polling import Polling
from medallion_assets.service.continuous.tries import Tries
from medallion_assets.service.due_work import DueWork, due_work, may_have_work
from medallion_assets.service.runner import UserAssets
from medallion_resources.errors import STORAGE_ERRORS

# A table that reads the clock, or something else that a look cannot see, is updated this often by default.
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
        source = node.file_source
        self._idle_folder = IdleFolder(source) if source and not run.lake.root.local else None
        self._last_try = -math.inf
        self._next_poll = -math.inf
        # When the table's trigger interval allows its next update.
        self._next_trigger = -math.inf
        # When the table is next tried for work that a look cannot see, if it may have such work.
        self._next_blind_try = -math.inf

    @property
    def next_look(self) -> float:
        return max(self._next_poll, self._next_trigger)

    @property
    def is_stopped(self) -> bool:
        """Whether its last try has failed, or was held back."""
        return self._tries.is_stopped

    def look_soon(self) -> None:
        """Look at the next chance, because a file has landed or an input has been tried."""
        self._next_poll = -math.inf

    def is_due(self) -> bool:
        """Whether to try the table now. It is looked at only if the time for that has come."""
        now, cpu_before = time.monotonic(), time.thread_time()
        if now < self.next_look:
            return False
        is_still_idle = self._idle_folder is not None and self._idle_folder.is_still_idle(now)
        is_due = not is_still_idle and self._look(now)
        self._next_poll = time.monotonic() + self._polling.pause(now - self._last_try, time.thread_time() - cpu_before)
        return is_due

    def _look(self, now: float) -> bool:
        run, node = self._run, self._node
        with contextlib.suppress(*STORAGE_ERRORS):  # The backlog meets the same error, and counts it as work.
            run.lake.latest_record()
        upstream_versions = self._user_assets.upstream_versions(node) if self._user_assets else ""
        request = RefreshRequest(run.engine, upstream_assets=upstream_versions)
        work = due_work(run.pipeline, run.lake, node, request)
        work_ids = work.ids(run.settle_seconds, run.renamed_files.get(node.name, ()))
        obstacle = self._obstacle(work)
        is_due = self._tries.allow(work_ids, obstacle, now)
        # A failure from before the loop began gets one try, since its cause may be gone. A later one has had its try.
        if now >= self._next_blind_try and (obstacle is None or self._last_try == -math.inf):
            is_due = is_due or may_have_work(run.pipeline, run.lake, node, request)
            self._next_blind_try = now + (node.table.trigger_interval or _VOLATILE_SECONDS)
        gives_way = is_due and is_another_runs_turn(run.lake, node.name)
        if gives_way:
            self._next_blind_try = now  # It may have been that try's time.
        elif is_due:
            self._tries.begin(work_ids, obstacle)
            self._last_try = now
        if self._idle_folder:
            self._idle_folder.record_look(is_idle=not (is_due or work.backlog or obstacle), now=now)
        return is_due and not gives_way

    def record(self, outcome: Outcome) -> None:
        """Take note of how the try has ended."""
        now = time.monotonic()
        self._tries.end(outcome, now)
        self._next_poll = min(self._next_poll, now + self._polling.pace.shortest)
        if outcome.status == "updated":
            self._next_trigger = self._last_try + (self._node.table.trigger_interval or 0)

    def _obstacle(self, work: DueWork) -> str | None:
        """What has stopped the table: a table or guard upstream, or else its own name if its last refresh failed."""
        failed_guard = self._user_assets.guard_in_the_way(self._node) if self._user_assets else None
        return work.refused or work.failed_upstream or failed_guard or (self._node.name if work.failure else None)
