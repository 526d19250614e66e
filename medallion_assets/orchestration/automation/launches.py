"""What a sensor has launched already, kept in the sensor's cursor so that failing work is not tried in a loop."""

import time
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import dagster as dg

from medallion_assets.catalog.layout.sidecar_fields import Failure
from medallion_assets.model.node import Node
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, table_step_name
from medallion_assets.service.project import Project

# A table that kills its process each time, as by using all memory, has to come to rest too.
_MOST_LAUNCHES = 3
# How far back a table's last launch is looked for. Runs are not chosen by time, which Postgres stores in its own zone.
_RECENT_RUNS = 100


@dataclass(frozen=True)
class Launch:
    """A table's last launch: the ids of the work that it was for, its time, and how often in a row it was made."""

    work_ids: Set[str]
    at: float
    count: int


class Launches:
    """The last launch of each table that still has work."""

    def __init__(self, project: Project, instance: dg.DagsterInstance, stored: Mapping[str, Any]) -> None:
        self._project = project
        self._instance = instance
        self._last = {name: Launch(set(each["marks"]), each["at"], each["launches"]) for name, each in stored.items()}

    @property
    def stored(self) -> dict[str, Any]:
        """The launches as the sensor's cursor keeps them."""
        return {
            name: {"marks": sorted(launch.work_ids), "at": launch.at, "launches": launch.count}
            for name, launch in self._last.items()
        }

    def forget(self, node: Node) -> None:
        """Let all the table's work count as new from now on."""
        self._last.pop(node.name, None)

    def allow(self, node: Node, work_ids: Set[str], failure: Failure | None) -> bool:
        """Decide whether to launch the table now, and record the launch.

        A table is launched if it has work that has not been tried, or if its last launch was interrupted.
        """
        last = self._last.pop(node.name, None)
        if not work_ids:
            return False
        # A table that failed may also succeed with less work than before: its bad file may be gone.
        if last is None or work_ids - last.work_ids or (failure and work_ids != last.work_ids):
            self._last[node.name] = Launch(work_ids, time.time(), 1)
            return True
        if last.count < _MOST_LAUNCHES and self._was_interrupted(node, last, failure):
            self._last[node.name] = Launch(work_ids, time.time(), last.count + 1)
            return True
        self._last[node.name] = Launch(work_ids, last.at, last.count)
        return False

    def _was_interrupted(self, node: Node, last: Launch, failure: Failure | None) -> bool:
        """Whether the table's last automatic run ended before the table was done, though the table did not fail.

        The table is no longer under way in that run, because a sensor does not consider a table that is being updated.
        """
        if failure and failure.at.timestamp() >= last.at:
            return False
        jobs_of_tables = [f"{self._project.name}_{job}" for job in ("ingest", "transform", "refresh")]
        step = table_step_name(self._project, node.name)
        automatic = dg.RunsFilter(tags={AUTOMATIC_TAG: "true"})
        for run in dagster_internals.find_runs(self._instance, automatic, limit=_RECENT_RUNS):
            if run.job_name in jobs_of_tables and (not run.asset_selection or node.table.key in run.asset_selection):
                return not run.is_success and step not in dagster_internals.succeeded_steps(self._instance, run)
        return False
