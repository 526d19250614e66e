"""Sensors and schedules. They decide from file listings and Delta logs, and never start Spark."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from medallion_assets.model.builtin_checks import FRESH
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Node, Pipeline
from medallion_assets.model.kinds import Loaded
from medallion_assets.operations import freshness
from medallion_assets.orchestration import checks
from medallion_assets.orchestration.assets import upstream_asset_versions
from medallion_assets.orchestration.extracts import extracts_for
from medallion_assets.orchestration.jobs import Jobs, keys_of
from medallion_assets.orchestration.project import AUTOMATIC_TAG, Project
from medallion_assets.refresh import progress, setbacks
from medallion_assets.refresh.kinds import derived_strategy_of
from medallion_assets.refresh.kinds.loaded import LoadedStrategy
from medallion_assets.refresh.outcome import RefreshRequest, Refused
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import unsettled
from medallion_resources.errors import STORAGE_ERRORS, SourceRewritten
from medallion_resources.landing.settling import is_settled

_TAGS = {AUTOMATIC_TAG: "true"}
_UNFINISHED = [getattr(dg.DagsterRunStatus, name) for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]
# A run that was killed stays "started" for ever. Running beside a live one is safe, so this only has to be rare.
_PRESUMED_DEAD_SECONDS = 3600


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


def schedules(
    project: Project, jobs: Jobs, cron: str | None, maintenance_cron: str | None
) -> Iterator[dg.ScheduleDefinition]:
    shared: dict[str, Any] = {
        "execution_timezone": project.pipeline.timezone,
        "default_status": dg.DefaultScheduleStatus.RUNNING,
    }

    def refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        busy = _busy(project, context.instance)
        idle = [name for name in project.pipeline.nodes if name not in busy]
        if not idle:
            return dg.SkipReason("Every table is being updated already.")
        assert context.repository_def
        keys = keys_of(project, idle)
        keys += extracts_for(set(keys), context.repository_def.asset_graph)
        return dg.RunRequest(asset_selection=keys, tags=_TAGS)

    if cron and jobs.refresh:
        yield dg.schedule(cron, name=f"{project.name}_schedule", job=jobs.refresh, **shared)(refresh)
    if maintenance_cron:
        name = f"{project.name}_maintenance"
        yield dg.ScheduleDefinition(name=name, cron_schedule=maintenance_cron, job=jobs.maintenance, **shared)


def _request(project: Project, tables: list[str]) -> dg.RunRequest:
    return dg.RunRequest(asset_selection=keys_of(project, tables), tags=_TAGS)


def _result(
    project: Project, tables: list[str], cursor: dict[str, Any], waiting: Sequence[str] = ()
) -> dg.SensorResult:
    if tables:
        return dg.SensorResult([_request(project, tables)], cursor=json.dumps(cursor))
    return dg.SensorResult(skip_reason=" ".join(waiting) or "Nothing is new.", cursor=json.dumps(cursor))


def _busy(project: Project, instance: dg.DagsterInstance) -> set[str]:
    """The tables that an unfinished run is going to update."""
    nodes, busy = project.pipeline.nodes, set()
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run, age = record.dagster_run, time.time() - record.update_timestamp.timestamp()
        if age > _PRESUMED_DEAD_SECONDS and run.status != dg.DagsterRunStatus.QUEUED:
            continue
        if run.asset_selection is not None:
            busy |= {name for name, node in nodes.items() if node.table.key in run.asset_selection}
        elif run.job_name.startswith((f"{project.name}_", "__ASSET_JOB")) and not run.job_name.endswith("_maintain"):
            tables_of_job = {"ingest": project.pipeline.bronze, "transform": project.pipeline.derived}
            busy.update(tables_of_job.get(run.job_name.removeprefix(f"{project.name}_"), nodes))
    return busy


def _landing(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Launch the bronze tables that have new files. The cursor marks each file that was tried and is not loaded."""
    lake, busy = project.lake(), _busy(project, context.instance)
    tried: dict[str, list[str]] = json.loads(context.cursor or "{}")
    launch = []
    for name, node in project.pipeline.nodes.items():
        if isinstance(node.table.kind, Loaded) and name not in busy:
            try:
                waiting, loaded = _waiting_files(project, lake, LoadedStrategy(node, node.table.kind.source))
            except STORAGE_ERRORS as error:  # One run reports it, and the other sources go on.
                waiting, loaded = {Fingerprint.of(type(error).__name__, node.fingerprint).digest}, set()
            earlier = set(tried.get(name, ()))
            # A file that stopped a strict source may have been taken away.
            is_mended = earlier - waiting - loaded and (waiting or setbacks.failure(lake, name))
            if waiting - earlier or is_mended:
                launch.append(name)
            tried[name] = sorted(waiting)
    return _result(project, launch, tried)


def _waiting_files(project: Project, lake: Lake, strategy: LoadedStrategy) -> tuple[set[str], set[str]]:
    """Marks for the files that a run should try, and for those that are loaded."""
    node = strategy.node
    snapshot = lake.open(node.name)
    plan = strategy.plan(lake, snapshot, RefreshRequest(project.engine()))
    state, found = plan.state, plan.found

    def mark(key: str, stamp: str) -> str:
        return Fingerprint.of(key, stamp, node.fingerprint, str(state.purged)).digest[:10]

    files = [*(arrival.file for arrival in plan.arrivals), *found.held]
    waiting = {mark(f.key, f.stamp) for f in files if is_settled(f, project.settle_seconds)}
    loaded = {mark(delivery.key, delivery.stamp) for delivery in state.loads.deliveries} if waiting else set()
    if plan.outdated and not found.changed:
        waiting |= {mark(delivery.key, "gone") for delivery in found.gone}
    if snapshot and unsettled(snapshot):
        waiting.add(mark("unsettled", str(snapshot.update)))
    return waiting, loaded


def _sources(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Launch the tables that are due. The cursor has, for each, the signature that was last tried."""
    pipeline, lake, busy = project.pipeline, project.lake(), _busy(project, context.instance)
    tried: dict[str, str] = json.loads(context.cursor or "{}")
    due, waiting = [], []
    for name, node in pipeline.nodes.items():
        if node.table.flows and name not in busy:
            upstream_assets = upstream_asset_versions(context.instance, node)
            try:
                signature = _signature_if_due(
                    lake, node, RefreshRequest(project.engine(), upstream_assets=upstream_assets)
                )
            except STORAGE_ERRORS as error:
                signature = Fingerprint.of(type(error).__name__, node.fingerprint).digest
            if signature and (obstacle := _obstacle(pipeline, lake, node, busy)):
                waiting.append(f"{name} waits for {obstacle}.")
                signature = None
            if signature and signature != tried.get(name):
                due.append(name)
            tried[name] = signature or ""
    launch = [name for name in pipeline.downstream(due) if name not in busy and not _busy_before(pipeline, name, busy)]
    return _result(project, launch, tried, waiting)


def _obstacle(pipeline: Pipeline, lake: Lake, node: Node, busy: set[str]) -> str | None:
    """The table upstream that keeps this one from being launched for its own sake, and why."""
    if failed := setbacks.failed_upstream(pipeline, lake, node.name):
        return f"{failed}, which has failed"
    if running := _busy_before(pipeline, node.name, busy):
        return f"{running}, which is being updated"
    return None


def _busy_before(pipeline: Pipeline, name: str, busy: set[str]) -> str | None:
    """A table in `deps`, or behind one, that another run is updating. It may be about to fail on the same delivery."""
    return next((each for each in pipeline.upstream(pipeline.nodes[name].after) if each in busy), None)


def _signature_if_due(lake: Lake, node: Node, request: RefreshRequest) -> str | None:
    snapshot, signature = lake.open(node.name), progress.signature(lake, node, request.upstream_assets)
    if snapshot and unsettled(snapshot):
        return f"unsettled {snapshot.update}"
    if (failure := setbacks.failure(lake, node.name)) and failure.signature == signature:
        return None
    try:
        due = derived_strategy_of(node).plan(lake, snapshot, request).due
    except (Refused, SourceRewritten):
        due = True  # A run has to say why the table cannot go on.
    return signature if due else None


def _freshness(project: Project, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    stale: dict[str, int] = json.loads(context.cursor or "{}")
    events = []
    for name, result in freshness.of_all(project.pipeline, project.lake()):
        if stale.get(name, 0) != result.failed:
            key, metadata = project.pipeline.nodes[name].table.key, checks.metadata(result, "sensor")
            events.append(
                dg.AssetCheckEvaluation(key, FRESH, not result.failed, metadata, severity=checks.severity(result))
            )
        stale[name] = result.failed
    return dg.SensorResult(asset_events=[*events], cursor=json.dumps(stale))
