"""The sensors. They decide from file listings and Delta logs, and never start Spark."""

import json
from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.model.node import Node
from medallion_assets.model.run import RefreshRequest
from medallion_assets.orchestration.assets import checks
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.automation.busy import busy_assets
from medallion_assets.orchestration.automation.head_start import HeadStarts
from medallion_assets.orchestration.automation.launches import Launches
from medallion_assets.orchestration.jobs.pipeline_jobs import Jobs
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.continuous_runs import end_outdated_runs
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, NOT_BEFORE_TAG, asset_keys_of
from medallion_assets.service import freshness
from medallion_assets.service.due_work import DueWork, due_work
from medallion_assets.service.project import Project


def sensors(project: Project, jobs: Jobs, interval: int) -> Iterator[dg.SensorDefinition]:
    def sensor(name: str, targets: list[Any] | None, evaluate: Any, description: str) -> dg.SensorDefinition:
        return dg.SensorDefinition(
            name=f"{project.name}_{name}",
            evaluation_fn=lambda context: evaluate(project, context),
            jobs=targets,
            minimum_interval_seconds=interval,
            default_status=dg.DefaultSensorStatus.RUNNING,
            description=description,
        )

    automated = set(project.automated_tables)
    if automated.intersection(project.pipeline.bronze):
        description = "Loads files once they have stopped changing, and updates the tables downstream."
        yield sensor("landing", [jobs.ingest, jobs.refresh], _landing, description)
    if automated.intersection(project.pipeline.derived):
        yield sensor("sources", [jobs.transform], _sources, "Updates tables whose inputs or definitions have changed.")
    if any(node.table.freshness for node in project.pipeline.nodes.values()):
        yield sensor("freshness", None, _freshness, "Reports a table when it turns stale, or fresh again.")


def _landing(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Launch the bronze tables that have new files, and in the same run the tables downstream of them."""
    return Tick(project, context).launch(project.pipeline.bronze)


def _sources(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Launch the silver and gold tables whose inputs or definitions have changed, and the tables downstream of them."""
    return Tick(project, context).launch(project.pipeline.derived)


def _freshness(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Report a table's freshness check whenever its result changes. The cursor has 1 for each stale table."""
    stale: dict[str, int] = json.loads(context.cursor or "{}")
    events = []
    for name, result in freshness.of_all(project.pipeline, project.lake()):
        if stale.get(name, 0) != result.failed:
            events.append(checks.freshness_evaluation(project.pipeline.nodes[name], result))
        stale[name] = result.failed
    return dg.SensorResult(asset_events=[*events], cursor=json.dumps(stale))


class Tick:
    """One evaluation of a sensor: a look at the lake, and at the runs that are under way.

    It collects a sentence for each table that has to wait. If nothing is launched, Dagster shows those as the reason.
    """

    def __init__(self, project: Project, context: dg.SensorEvaluationContext) -> None:
        self._project = project
        self._lake = project.lake()
        graph = dagster_internals.graph_of_code_location(context)
        self._user_assets = UserAssetsInDagster(project, context.instance, graph)
        # New files are loaded while an earlier run is still transforming, unless that run has a guard to evaluate.
        nodes = project.pipeline.nodes
        unguarded = [name for name in project.pipeline.bronze if not self._user_assets.guard_on(nodes[name])]
        self._busy = busy_assets(project, context.instance, free_once_updated=unguarded)
        self._ours = set(project.triggered_tables(self._user_assets.guard_on))
        end_outdated_runs(project, context, self._user_assets)
        cursor = json.loads(context.cursor or "{}")
        self._launches = Launches(project, context.instance, cursor.get("tries", {}))
        self._head_starts = HeadStarts(project.settle_seconds, cursor.get("head_starts", {}))
        self._waiting: list[str] = []

    def launch(self, candidates: list[str]) -> dg.SensorResult:
        """Ask for one run of those of the tables that are due and of all downstream, or say why there is none.

        A table upstream that has a guard (a blocking check of the user's own) is launched too, so that the guard is
        evaluated before its readers are updated. The tables of a bundle's job or of a continuous run are left out.
        """
        pipeline, nodes = self._project.pipeline, self._project.pipeline.nodes
        due = [name for name in candidates if self.is_due(nodes[name])]
        free = [
            name for name in pipeline.downstream(due) if not self.is_busy(name) and not self.busy_before(nodes[name])
        ]
        upstream = [name for name in pipeline.upstream(free) if name in pipeline.derived]
        guarded = [name for name in upstream if self._user_assets.guard_on(nodes[name])]
        tables = [name for name in nodes if name in self._ours and (name in free or name in guarded)]

        cursor = json.dumps({"tries": self._launches.stored, "head_starts": self._head_starts.stamps})
        if not tables:
            return dg.SensorResult(skip_reason=" ".join(self._waiting) or "Nothing is new.", cursor=cursor)
        tags = {AUTOMATIC_TAG: "true"}
        if self._head_starts.settled_at:
            tags[NOT_BEFORE_TAG] = str(self._head_starts.settled_at)
        keys = asset_keys_of(self._project, tables)
        request = dg.RunRequest(job_name=self._job_for(tables), asset_selection=keys, tags=tags)
        return dg.SensorResult([request], cursor=cursor)

    def _job_for(self, tables: list[str]) -> str:
        """The name of the smallest job that has all these tables."""
        pipeline = self._project.pipeline
        if set(tables).issubset(pipeline.bronze):
            return f"{self._project.name}_ingest"
        if set(tables).issubset(pipeline.derived):
            return f"{self._project.name}_transform"
        return f"{self._project.name}_refresh"

    def is_busy(self, name: str) -> bool:
        """Whether a run that is under way is going to update the table."""
        return self._project.pipeline.nodes[name].table.key in self._busy

    def busy_before(self, node: Node) -> str | None:
        """A table in this table's `deps`, or a guard upstream, that another run is about to validate, in words.

        That validation may fail on the very rows that this table would read, so this table waits for it.
        """
        for name in self._project.pipeline.upstream(node.after):
            if self.is_busy(name):
                return f"{name}, which is being updated"
        return self._user_assets.guard_about_to_run(node, self._busy)

    def is_due(self, node: Node) -> bool:
        """Whether to launch the table for work of its own, and not only because a table upstream is launched."""
        if node.name not in self._ours:
            return False
        if self.is_busy(node.name):
            self._waiting.append(f"{node.name} is being updated.")
            return False
        request = RefreshRequest(self._project.engine(), upstream_assets=self._user_assets.upstream_versions(node))
        work = due_work(self._project.pipeline, self._lake, node, request)
        quiet_seconds = self._head_starts.quiet_seconds(node.name, work.backlog.files)
        work_ids = work.ids(quiet_seconds)
        if work_ids and (obstacle := self._obstacle(work)):
            self._waiting.append(f"{node.name} waits for {obstacle}.")
            self._launches.forget(node)
            return False
        if self._launches.allow(node, work_ids, work.failure):
            self._head_starts.record(node.name, work.backlog.files, quiet_seconds)
            return True
        if reason := _why_not_launched(work, is_ready=bool(work_ids)):
            self._waiting.append(f"{node.name} {reason}.")
        return False

    def _obstacle(self, work: DueWork) -> str | None:
        """What upstream the table has to wait for, in words."""
        if work.failed_upstream:
            return f"{work.failed_upstream}, which has failed"
        return self._user_assets.guard_in_the_way(work.node) or self.busy_before(work.node)


def _why_not_launched(work: DueWork, is_ready: bool) -> str | None:
    """The rest of a sentence that starts with the table's name. None if the table is simply up to date."""
    if work.refused:
        subject = "" if work.refused == work.node.name else f"waits for {work.refused}, which "
        return f"{subject}belongs to another pipeline. medallion status says which"
    if work.failure:
        return "has failed, and is tried again when its input or definition changes, or after a recovery"
    if any(gate.name == work.failed_upstream for gate in work.node.gates):
        return f"waits for {work.failed_upstream}, which has failed"
    if work.held_back_files:
        return f"holds back {len(work.held_back_files):,} of its files, until they or its settings change"
    if is_ready:
        return "is still not updated after the runs launched for it, and waits for the schedule or a manual run"
    if work.backlog.files:
        return f"waits for {work.backlog.files[0].shown} to stop changing"
    return None
