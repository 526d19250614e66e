"""Remembering what a table has been tried with, so that work which cannot succeed is not tried over and over."""

from medallion_assets.model.outcome import Outcome

# The pause between tries that get nowhere doubles each time, from the first to the longest.
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 300
# A failed table gets its new input after at most this long. Each try reads all that has piled up, and may fail again.
_LONGEST_PAUSE_FOR_NEW_INPUT = 30


def may_pass(outcome: Outcome) -> bool:
    """Whether this is a failure that could end by itself, as one of storage does. A broken rule never does."""
    is_certain = outcome.wrong_definition or outcome.is_not_owned or any(result.stops for result in outcome.results)
    return outcome.status == "failed" and not is_certain


class Tries:
    """The last try of one table.

    Its work is a set of ids, as `DueWork.ids` gives them. Its *obstacle* is the name of what has stopped it: a table or
    guard upstream, or the table itself if it has failed.
    """

    def __init__(self, table: str) -> None:
        self._table = table
        self._work_ids: set[str] = set()
        self._obstacle: str | None = None
        self._has_failed = False
        self._failure_may_pass = False
        self._ended = 0.0
        self._pause = 0.0

    @property
    def is_stopped(self) -> bool:
        return self._has_failed or self._obstacle is not None

    def allow(self, work_ids: set[str], obstacle: str | None, now: float) -> bool:
        """Whether another try is worth it."""
        if obstacle not in (None, self._table):
            return obstacle != self._obstacle  # One try reports what the table waits for.
        waited = now - self._ended
        has_new_work = bool(work_ids - self._work_ids)
        if not self._has_failed:
            # Work that is left over, such as a held-back file, may have been left for a reason that passes.
            return has_new_work or obstacle != self._obstacle or (bool(work_ids) and waited >= self._pause)
        is_cleared = obstacle is None  # Another process has updated the table, or the failure could not be stored.
        if is_cleared and not self._failure_may_pass:
            return True
        if (has_new_work or is_cleared) and waited >= min(self._pause, _LONGEST_PAUSE_FOR_NEW_INPUT):
            return True
        return self._failure_may_pass and waited >= self._pause

    def begin(self, work_ids: set[str], obstacle: str | None) -> None:
        if not self._has_failed and work_ids - self._work_ids:
            self._pause = 0
        self._work_ids, self._obstacle = work_ids, obstacle

    def end(self, outcome: Outcome, now: float) -> None:
        has_failed = outcome.status == "failed"
        if has_failed != self._has_failed:
            self._pause = 0
        if outcome.status in ("updated", "unchanged"):
            self._obstacle = None
        self._has_failed, self._failure_may_pass = has_failed, may_pass(outcome)
        self._ended = now
        self._pause = min(max(_FIRST_PAUSE_SECONDS, 2 * self._pause), _LONGEST_PAUSE_SECONDS)
