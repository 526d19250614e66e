"""The sensors. They decide from file listings and Delta logs, and never start Spark."""

import json
from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.layout.sidecar_fields import Failure
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import HeldFile
from medallion_assets.model.run import RefreshRequest
from medallion_assets.orchestration.assets import checks
from medallion_assets.orchestration.assets.guards import Guards, named
from medallion_assets.orchestration.assets.tables import upstream_asset_versions
from medallion_assets.orchestration.automation.busy import busy_assets
from medallion_assets.orchestration.automation.launches import Tries
from medallion_assets.orchestration.jobs.pipeline_jobs import Jobs, keys_of
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.resources import AUTOMATIC_TAG, Project
from medallion_assets.service import freshness
from medallion_assets.service.backlog import Backlog, backlog_of
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.files.settling import is_settled


def sensors(project: Project, jobs: Jobs, interval: int) -> Iterator[dg.SensorDefinition]:
    def sensor(name: str, job: Any, evaluate: Any, description: str) -> dg.SensorDefinition:
        return dg.SensorDefinition(
            name=f"{project.name}_{name}",
            evaluation_fn=lambda context: evaluate(project, context),
            job=job,
            minimum_interval_seconds=interval,
            default_status=dg.DefaultSensorStatus.RUNNING,
            description=description,
        )

    if jobs.ingest:
        yield sensor("landing", jobs.ingest, _landing, "Loads files once they have stopped changing.")
    if jobs.transform:
        yield sensor("sources", jobs.transform, _sources, "Updates tables whose inputs or definitions have changed.")
    if any(node.table.freshness for node in project.pipeline.nodes.values()):
        yield sensor("freshness", None, _freshness, "Reports a table when it turns stale, or fresh again.")


def _landing(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    tick = Tick(project, context)
    return tick.result([name for name in project.pipeline.bronze if tick.is_due(project.pipeline.nodes[name])])


def _sources(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Launch the tables that are due and those downstream. A guard on a table upstream is evaluated first."""
    tick, pipeline = Tick(project, context), project.pipeline
    nodes = pipeline.nodes
    due = [name for name in pipeline.derived if tick.is_due(nodes[name])]
    launch = [name for name in pipeline.downstream(due) if not tick.is_busy(name) and not tick.busy_before(nodes[name])]
    guarded = [name for name in pipeline.upstream(launch) if name in pipeline.derived and tick.guards.on(nodes[name])]
    return tick.result([name for name in nodes if name in launch or name in guarded])


def _freshness(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    stale: dict[str, int] = json.loads(context.cursor or "{}")
    events = []
    for name, result in freshness.of_all(project.pipeline, project.lake()):
        if stale.get(name, 0) != result.failed:
            events.append(checks.of_freshness(project.pipeline.nodes[name], result))
        stale[name] = result.failed
    return dg.SensorResult(asset_events=[*events], cursor=json.dumps(stale))


class Tick:
    """One look at the lake and at the runs under way. It notes what waits for what."""

    def __init__(self, project: Project, context: dg.SensorEvaluationContext) -> None:
        self._project = project
        self._instance = context.instance
        self._lake = project.lake()
        self._busy = busy_assets(project, context.instance)
        self._tries = Tries(context)
        self._waiting: list[str] = []
        self.guards = Guards(project, context.instance, dagster_internals.graph_of_code_location(context))

    def result(self, tables: list[str]) -> dg.SensorResult:
        if not tables:
            return dg.SensorResult(skip_reason=" ".join(self._waiting) or "Nothing is new.", cursor=self._tries.cursor)
        request = dg.RunRequest(asset_selection=keys_of(self._project, tables), tags={AUTOMATIC_TAG: "true"})
        return dg.SensorResult([request], cursor=self._tries.cursor)

    def is_busy(self, name: str) -> bool:
        return self._project.pipeline.nodes[name].table.key in self._busy

    def busy_before(self, node: Node) -> str | None:
        """What another run is about to judge, and may fail on the same delivery: a table in `deps`, or a guard."""
        for name in self._project.pipeline.upstream(node.after):
            if self.is_busy(name):
                return f"{name}, which is being updated"
        guards = [key for key in self.guards.before(node) if key.asset_key in self._busy]
        return f"{named(guards[0])}, which is about to run" if guards else None

    def is_due(self, node: Node) -> bool:
        """Whether to launch the table for its own sake."""
        name, lake = node.name, self._lake
        if self.is_busy(name):
            self._waiting.append(f"{name} is being updated.")
            return False
        request = RefreshRequest(self._project.engine(), upstream_assets=upstream_asset_versions(self._instance, node))
        backlog = backlog_of(lake, node, request)
        try:
            failure, held = last_failure.failure(lake, name), last_failure.held_files(lake, name)
            failed_upstream = last_failure.failed_upstream(self._project.pipeline, lake, name)
        except STORAGE_ERRORS:  # The backlog has it, so that one run reports it.
            failure, held, failed_upstream = None, [], None

        marks = self._marks(node, backlog, failure, held)
        obstacle = f"{failed_upstream}, which has failed" if failed_upstream else None
        if marks and (obstacle := obstacle or self.guards.obstacle(node) or self.busy_before(node)):
            self._waiting.append(f"{name} waits for {obstacle}.")
            return self._tries.take(node, set(), failure)
        if self._tries.take(node, marks, failure):
            return True
        if failure:
            self._waiting.append(f"{name} has failed, and waits for other input, another definition or a recovery.")
        elif any(gate.name == failed_upstream for gate in node.gates):
            self._waiting.append(f"{name} waits for {obstacle}.")
        elif held:
            self._waiting.append(f"{name} holds back {len(held):,} of its files, until they or its settings change.")
        elif marks:
            self._waiting.append(f"{name} has been launched without result, and waits for the schedule or a person.")
        elif backlog.files:
            self._waiting.append(f"{name} waits for {backlog.files[0].shown} to stop changing.")
        return False

    def _marks(self, node: Node, backlog: Backlog, failure: Failure | None, held: list[HeldFile]) -> set[str]:
        """A mark for each piece of work. One that was tried stays the same until its cause changes."""
        settled = [file for file in backlog.files if is_settled(file, self._project.settle_seconds)]
        work = [f"{file.key} {file.stamp}" for file in settled]
        if backlog.rows or backlog.other:
            work.append("inputs")
        if failure and node.table.flows:
            work = [] if backlog.signature == failure.signature else ["inputs"]
        elif failure and not work:  # The file that stopped a strict source has been taken away.
            work = ["no files"]
        present = {file.key for file in backlog.files}
        work += [f"gone {file.key}" for file in held if file.key not in present]
        return {Fingerprint.of(backlog.signature, backlog.detail, each).digest[:10] for each in work}
