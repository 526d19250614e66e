"""What an update did, and the run that it was part of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from medallion_assets.model.graph import Pipeline
from medallion_quality.rules import Result
from medallion_resources.delta.lake import Lake
from medallion_resources.engine import Engine

Status = Literal["updated", "unchanged", "failed", "skipped"]
Operation = Literal["refresh", "full_refresh", "replay", "withdraw"]


@dataclass(frozen=True)
class Run:
    """One run of a pipeline.

    A file that changed less than `settle_seconds` ago is left for a later run. One that changed less than
    `watch_seconds` ago is watched for that long, and left only if it changes again.
    """

    pipeline: Pipeline
    lake: Lake
    engine: Engine
    id: str
    settle_seconds: float = 0
    watch_seconds: float = 0


@dataclass
class Outcome:
    table: str
    status: Status
    operation: Operation = "refresh"
    rows_read: int = 0
    rows_written: int = 0
    rows_quarantined: int = 0
    rows_skipped: int = 0
    rows_superseded: int = 0
    rows_released: int = 0
    results: list[Result] = field(default_factory=list)
    message: str = ""
    notes: list[str] = field(default_factory=list)
    wrong_definition: bool = False


class Refused(Exception):
    """An update must not go on. The message follows the table's name."""

    def __init__(self, message: str, results: Sequence[Result] = (), rows_read: int = 0) -> None:
        super().__init__(message)
        self.results = list(results)
        self.rows_read = rows_read


def rebuild_remedy(table: str) -> str:
    return f"Rebuild it with a full refresh: medallion run PIPELINE --full-refresh {table}"
