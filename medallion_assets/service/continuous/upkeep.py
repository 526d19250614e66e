"""Maintenance in the continuous loop. It goes one Delta table at a time, between the rounds of updates."""

import time
from collections.abc import Collection, Iterator

from medallion_assets.model.errors import Refused
from medallion_assets.model.run import Run
from medallion_assets.service.maintain import maintain
from medallion_resources.delta.maintenance.tidying import Tidied
from medallion_resources.errors import STORAGE_ERRORS

# A pass over the tables starts after this many rounds with updates, after an hour with any, or else after a day.
ROUNDS_BETWEEN_PASSES = 200
_HOUR, _DAY = 3600, 24 * 3600
# While there are updates in every round, maintenance takes at most this part of the time.
_PART_OF_BUSY_TIME = 0.1


class Upkeep:
    """The loop's maintenance of these tables. A *pass* is what `medallion maintain` does, and a *step* is one table."""

    def __init__(self, run: Run, tables: Collection[str]) -> None:
        self._run = run
        self._tables = tables
        self._steps: Iterator[tuple[str, Tidied | str]] | None = None
        self._rounds_with_updates = 0
        self._last_pass = time.monotonic()
        self._next_step_if_busy = 0.0

    def after_round(self, has_updated: bool) -> list[str]:
        """Take a step if one is due. Returns a sentence for each thing that went wrong."""
        self._rounds_with_updates += has_updated
        started = time.monotonic()
        if self._steps is None and self._is_pass_due(started):
            self._steps = maintain(self._run.pipeline, self._run.lake, self._tables)
            self._rounds_with_updates, self._last_pass = 0, started
        if self._steps is None or (has_updated and started < self._next_step_if_busy):
            return []
        errors = self._take_step(self._steps)
        self._next_step_if_busy = started + (time.monotonic() - started) / _PART_OF_BUSY_TIME
        return errors

    def whole_pass(self) -> list[str]:
        """Maintain all tables now. Returns a sentence for each failure."""
        self._steps = maintain(self._run.pipeline, self._run.lake, self._tables)
        errors = []
        while self._steps is not None:
            errors += self._take_step(self._steps)
        return errors

    def _is_pass_due(self, now: float) -> bool:
        longest_wait = _HOUR if self._rounds_with_updates else _DAY
        return self._rounds_with_updates >= ROUNDS_BETWEEN_PASSES or now - self._last_pass >= longest_wait

    def _take_step(self, steps: Iterator[tuple[str, Tidied | str]]) -> list[str]:
        try:
            table, result = next(steps)
        except StopIteration:
            self._steps = None
            return []
        except (Refused, *STORAGE_ERRORS) as error:
            self._steps = None
            return [f"Maintenance failed: {error}"]
        return [f"Maintenance of {table} failed: {result}"] if isinstance(result, str) else []
