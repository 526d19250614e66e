"""What a sensor has launched already, kept in its cursor so that work that cannot succeed is not tried in a loop."""

import json
import time
from collections.abc import Set
from dataclasses import asdict, dataclass

import dagster as dg

from medallion_assets.catalog.layout.sidecar_fields import Failure
from medallion_assets.model.node import Node
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.resources import AUTOMATIC_TAG

# A table that kills its process each time, as by using all memory, has to come to rest too.
MOST_LAUNCHES = 3
# How far back a table's last launch is looked for. Runs are not chosen by time, which Postgres stores in its own zone.
_RECENT_RUNS = 100


@dataclass(frozen=True)
class Try:
    """The marks of the work that a table was last launched for, when that was, and how often in a row."""

    marks: list[str]
    at: float
    launches: int


class Tries:
    def __init__(self, context: dg.SensorEvaluationContext) -> None:
        self._instance = context.instance
        stored = json.loads(context.cursor or "{}").get("tries", {})
        self._tries = {name: Try(**each) for name, each in stored.items()}

    @property
    def cursor(self) -> str:
        return json.dumps({"tries": {name: asdict(each) for name, each in self._tries.items()}})

    def take(self, node: Node, marks: Set[str], failure: Failure | None) -> bool:
        """Whether to launch the table now: it has work that was not tried, or its last try was interrupted."""
        last = self._tries.pop(node.name, None)
        if not marks:
            return False
        # A table that failed may also succeed with less: its bad file may be gone.
        if last is None or marks - set(last.marks) or (failure and marks != set(last.marks)):
            self._tries[node.name] = Try(sorted(marks), time.time(), 1)
            return True
        if last.launches < MOST_LAUNCHES and self._was_interrupted(node, last, failure):
            self._tries[node.name] = Try(sorted(marks), time.time(), last.launches + 1)
            return True
        self._tries[node.name] = Try(sorted(marks), last.at, last.launches)
        return False

    def _was_interrupted(self, node: Node, last: Try, failure: Failure | None) -> bool:
        """Whether its run came to no good end, and not because the table failed. The table is not busy."""
        if failure and failure.at.timestamp() >= last.at:
            return False
        runs = dagster_internals.find_runs(
            self._instance, dg.RunsFilter(tags={AUTOMATIC_TAG: "true"}), limit=_RECENT_RUNS
        )
        latest = next((run for run in runs if node.table.key in (run.asset_selection or {node.table.key})), None)
        return latest is not None and not latest.is_success
