"""What stands in a table's way: its last failed refresh, and the files that it holds back.

Neither comes with a commit, so both are notes beside the table's log. Each refresh brings them up to date.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from medallion_assets.model.graph import Pipeline
from medallion_assets.model.outcome import HeldFile, Outcome, Run
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.lake import Lake

_FAILURE, _HELD_FILES = "failure", "held_files"


@dataclass(frozen=True)
class Failure:
    """A refresh that failed. It stands, and holds back the tables downstream, until a refresh succeeds.

    `signature` is that of the definition and the inputs that it was tried with. `stopped_by` are the rules and
    constraints that stopped it, and is empty after an error of another kind. The `message` may quote a row.
    """

    signature: str
    at: dt.datetime
    run_id: str
    message: str
    stopped_by: list[CheckResult]


_FAILURES, _FILES = TypeAdapter(Failure), TypeAdapter(list[HeldFile])


def record(run: Run, outcome: Outcome, signature: str) -> None:
    """Keep the notes up with a refresh. A backfill, or a full refresh that fails, leaves them as they were."""
    lake, name = run.lake, outcome.table
    if outcome.status == "failed" and outcome.operation == "refresh":
        stopped_by = [result for result in outcome.results if result.stops]
        failed = Failure(signature, dt.datetime.now(dt.UTC), run.id, outcome.message, stopped_by)
        lake.remember(name, _FAILURE, _FAILURES.dump_python(failed, mode="json"))
    elif outcome.status in ("updated", "unchanged") and outcome.operation != "backfill" and failure(lake, name):
        lake.remember(name, _FAILURE, {})
    if outcome.held_files is not None and list(outcome.held_files) != held_files(lake, name):
        lake.remember(name, _HELD_FILES, _as_note(outcome.held_files))


def forget_quotes(lake: Lake, name: str) -> None:
    """Drop the rows that the last failure quotes. The table stays blocked."""
    if failed := failure(lake, name):
        stopped_by = [result.without_values() for result in failed.stopped_by]
        failed = replace(failed, message=f"Run the pipeline to see why {name} fails.", stopped_by=stopped_by)
        lake.remember(name, _FAILURE, _FAILURES.dump_python(failed, mode="json"))


def failure(lake: Lake, name: str) -> Failure | None:
    note = lake.recall(name, _FAILURE)
    return _FAILURES.validate_python(note) if "signature" in note else None


def held_files(lake: Lake, name: str) -> list[HeldFile]:
    """The files that the last refresh of a bronze table held back."""
    return _FILES.validate_python(lake.recall(name, _HELD_FILES).get("files", []))


def failed_upstream(pipeline: Pipeline, lake: Lake, name: str) -> str | None:
    """The first failed table that this one depends on, directly or not."""
    return next((each for each in pipeline.upstream(pipeline.parents(name)) if failure(lake, each)), None)


def _as_note(files: Sequence[HeldFile]) -> dict[str, Any]:
    return {"files": _FILES.dump_python(list(files), mode="json")}
