"""What keeps a table from being up to date: its last failed refresh, and the landed files that it holds back.

Neither comes with a commit, so both are kept in sidecar files (small JSON files in the table's restricted folder),
which each refresh brings up to date.
"""

import datetime as dt
from dataclasses import replace

from medallion_assets.catalog.layout.sidecar_fields import Failure, HeldBackFiles
from medallion_assets.catalog.sidecars import HELD_BACK_FILES, LAST_FAILURE
from medallion_assets.model.outcome import HeldBackFile, Outcome
from medallion_assets.model.run import Run
from medallion_resources.delta.lake import Lake


def record(run: Run, outcome: Outcome, signature: str) -> None:
    """Bring both sidecars up to date after a refresh.

    A backfill, a full refresh that fails, or a refresh of another pipeline's table leaves the last failure as it is.
    `signature` is a digest of the definition and the inputs that the refresh was tried with.
    """
    lake, name = run.lake, outcome.table
    if outcome.status == "failed" and outcome.operation == "refresh" and not outcome.is_not_owned:
        stopped_by = [result for result in outcome.results if result.stops]
        failed = Failure(signature, dt.datetime.now(dt.UTC), run.id, outcome.message, stopped_by, list(outcome.quotes))
        LAST_FAILURE.write(lake, name, failed)
    elif outcome.status in ("updated", "unchanged") and outcome.operation != "backfill" and failure(lake, name):
        LAST_FAILURE.clear(lake, name)
    if outcome.held_back_files is not None and list(outcome.held_back_files) != held_back_files(lake, name):
        HELD_BACK_FILES.write(lake, name, HeldBackFiles(list(outcome.held_back_files)))


def forget_row_values(lake: Lake, name: str) -> None:
    """Remove the rows that the last failure quotes, after an erasure. The failure itself still stands."""
    if failed := failure(lake, name):
        stopped_by = [result.without_values() for result in failed.stopped_by]
        message = f"Run the pipeline to see why {name} fails."
        LAST_FAILURE.write(lake, name, replace(failed, message=message, stopped_by=stopped_by, quotes=[]))


def failure(lake: Lake, name: str) -> Failure | None:
    """The table's last refresh, if that failed."""
    return LAST_FAILURE.read(lake, name)


def held_back_files(lake: Lake, name: str) -> list[HeldBackFile]:
    """The files that the last refresh of a bronze table held back."""
    stored = HELD_BACK_FILES.read(lake, name)
    return stored.files if stored else []
