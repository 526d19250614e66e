"""A table's last failed refresh, noted in the lake. Until a refresh succeeds, it holds back the tables downstream."""

from medallion_assets.model.graph import Pipeline
from medallion_assets.refresh.outcome import Outcome
from medallion_resources.delta.lake import Lake

_NOTE = "failure"


def note(lake: Lake, outcome: Outcome, signature: str) -> None:
    """Keep the note up with an outcome. A recovery that fails leaves the table as it was, and so the note too."""
    is_refreshed = outcome.status in ("updated", "unchanged") and outcome.operation in ("refresh", "full_refresh")
    if outcome.status == "failed" and outcome.operation == "refresh":
        lake.remember(outcome.table, _NOTE, {"failed_at": signature})
    elif is_refreshed and has_failed(lake, outcome.table):
        lake.remember(outcome.table, _NOTE, {})


def failed_at(lake: Lake, name: str) -> str | None:
    """The signature of the definition and the inputs with which the table failed, if it has."""
    return lake.recall(name, _NOTE).get("failed_at")


def has_failed(lake: Lake, name: str) -> bool:
    return failed_at(lake, name) is not None


def failed_upstream(pipeline: Pipeline, lake: Lake, name: str) -> str | None:
    """The first failed table that this one depends on, directly or not."""
    return next((each for each in pipeline.upstream(pipeline.parents(name)) if has_failed(lake, each)), None)
