"""The adapter to the parts of Dagster that are not its public API.

Dagster may change these parts in any release. They are used only here and in executor_internals.py, and
tests/orchestration/test_dagster_internals.py fails when an upgrade changes one of them.
"""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.errors import DagsterUserCodeProcessError
from dagster._core.events import EngineEventData
from dagster_shared.check import CheckError
from dagster_shared.error import SerializableErrorInfo
from dagster_shared.record import copy

# The tags of a materialization that hold the version of the asset's data, and say that the asset stated it itself.
_DATA_VERSION_TAG = "dagster/data_version"
_IS_STATED_TAG = "dagster/data_version_is_user_provided"


@dataclass(frozen=True)
class AssetGraph:
    """Dagster's graph of assets: ours, and those of the user's own that were merged with them.

    A "step" is one `AssetsDefinition`: a function that materializes one asset or several.
    """

    _graph: Any

    def parents(self, key: dg.AssetKey) -> set[dg.AssetKey]:
        return set(self._graph.get(key).parent_keys)

    def ancestors(self, key: dg.AssetKey) -> set[dg.AssetKey]:
        return set(self._graph.get_ancestor_asset_keys(key))

    def is_partitioned(self, key: dg.AssetKey) -> bool:
        return bool(self._graph.get(key).is_partitioned)

    def step_of(self, key: dg.AssetKey) -> dg.AssetsDefinition | None:
        """The step that materializes the asset, or None if Dagster cannot materialize the asset."""
        return self._graph.assets_def_for_key(key) if self._graph.get(key).is_materializable else None

    def materialized_together(self, key: dg.AssetKey) -> set[dg.AssetKey]:
        """The asset, and every other asset that its step always materializes with it."""
        return set(self._graph.get(key).execution_set_asset_keys)

    def materializable(self) -> set[dg.AssetKey]:
        return set(self._graph.materializable_asset_keys)

    def select(self, selection: dg.AssetSelection) -> set[dg.AssetKey]:
        return set(selection.resolve(self._graph))

    def checks(self) -> Iterator[tuple[str, dg.AssetCheckKey]]:
        """Each asset check, after the name of the step that evaluates it."""
        for step in self._graph.assets_defs:
            if step.is_executable:
                yield from ((step.node_def.name, spec.key) for spec in step.check_specs)

    def blocking_checks(self) -> Iterator[tuple[str, dg.AssetCheckKey]]:
        """Each blocking asset check, after the name of the step that evaluates it."""
        for step in self._graph.assets_defs:
            if step.is_executable:
                yield from ((step.node_def.name, spec.key) for spec in step.check_specs if spec.blocking)


def graph_of_definitions(defs: dg.Definitions) -> AssetGraph:
    return AssetGraph(defs.resolve_asset_graph())


def graph_behind_job(job: dg.JobDefinition) -> AssetGraph:
    """The whole graph that an asset job was selected from. The job's own graph lacks the checks that it leaves out."""
    selected: Any = job.asset_layer.asset_graph
    return AssetGraph(selected.source_asset_graph)


def graph_of_code_location(
    context: dg.OpExecutionContext | dg.SensorEvaluationContext | dg.ScheduleEvaluationContext,
) -> AssetGraph | None:
    """The graph of the code location that an op, sensor or schedule runs in. None outside one, as in a user's test."""
    try:
        repository = context.repository_def
    except (CheckError, dg.DagsterInvariantViolationError):
        return None
    return AssetGraph(repository.asset_graph) if repository else None


class SelectionFromGraph(dg.AssetSelection):
    """An asset selection that a function works out from the graph, once all definitions have been merged."""

    def __init__(self, select: Callable[[AssetGraph], Set[dg.AssetKey]]) -> None:
        self._select = select

    def resolve_inner(self, asset_graph: Any, allow_missing: bool) -> Set[dg.AssetKey]:
        return self._select(AssetGraph(asset_graph))


def job_of_all_assets(defs: dg.Definitions) -> dg.JobDefinition:
    """The job behind the Materialize button of Dagster's UI."""
    return defs.resolve_implicit_global_asset_job_def()


def assets_of_job(job: dg.JobDefinition) -> Container[dg.AssetKey]:
    """The assets that a run of the job materializes, in all its steps."""
    return job.asset_layer.selected_asset_keys


def with_changed_steps(asset_job: Any, change: Callable[[dg.AssetsDefinition], dg.AssetsDefinition]) -> Any:
    """Return a copy of a job from `define_asset_job` that sees every step as `change` returns it.

    The assets themselves, and other jobs, are not affected.
    """

    class WithChangedSteps(type(asset_job)):  # type: ignore[misc]
        def resolve(self, asset_graph: Any, *args: Any, **kwargs: Any) -> Any:
            changed = asset_graph.from_assets(map(change, asset_graph.assets_defs))
            return super().resolve(changed, *args, **kwargs)

    return WithChangedSteps(
        asset_job.name, asset_job.selection, description=asset_job.description, executor_def=asset_job.executor_def
    )


def without_partitions(step: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """Return a copy of the step whose assets are not partitioned."""
    changed: dict[str, Any] = {
        "specs": [spec.replace_attributes(partitions_def=None) for spec in step.specs],
        "backfill_policy": None,
    }
    return dg.AssetsDefinition.dagster_internal_init(**step.get_attributes_dict() | changed)


def reads_by_partition(context: dg.InputContext) -> dg.AssetKey | None:
    """The asset that is loading this input, if it is partitioned and has not asked for all the input's partitions."""
    step = context.step_context.assets_def
    specs = step.specs if step else ()
    spec = next((each for each in specs if each.partitions_def), None)
    if spec is None or isinstance(spec.partition_mappings.get(context.asset_key), dg.AllPartitionMapping):
        return None
    return spec.key


def data_version_tags(version: str) -> dict[str, str]:
    """The tags with which a materialization states the version of its data."""
    return {_DATA_VERSION_TAG: version, _IS_STATED_TAG: "true"}


def stated_data_version(materialization: dg.AssetMaterialization) -> str | None:
    """The data version that the asset stated itself. None if it stated none, so that Dagster derived one."""
    tags = materialization.tags or {}
    return tags[_DATA_VERSION_TAG] if tags.get(_IS_STATED_TAG) == "true" else None


def last_evaluation(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
    """The result of an asset check in the last run that completed the check."""
    summary = instance.event_log_storage.get_asset_check_summary_records([key])[key]
    record = summary.last_completed_check_execution_record
    return record.evaluation if record else None


def find_runs(instance: dg.DagsterInstance, which: dg.RunsFilter, limit: int | None = None) -> list[dg.DagsterRun]:
    """The runs that match the filter, newest first."""
    return list(instance.get_runs(which, limit=limit))


def failed_partitions(instance: dg.DagsterInstance, key: dg.AssetKey) -> set[str]:
    """The asset's partitions that Dagster shows as failed: the last run for each has failed before materializing it."""
    attempts = instance.event_log_storage.get_latest_asset_partition_materialization_attempts_without_materializations(
        key
    )
    if not attempts:
        return set()
    run_ids = sorted({run_id for run_id, _ in attempts.values()})
    failed = {run.run_id for run in find_runs(instance, dg.RunsFilter(run_ids, statuses=[dg.DagsterRunStatus.FAILURE]))}
    return {partition for partition, (run_id, _) in attempts.items() if run_id in failed}


def is_ephemeral(instance: dg.DagsterInstance) -> bool:
    """Whether the instance keeps its runs only in memory."""
    return instance.is_ephemeral


def set_run_tag(instance: dg.DagsterInstance, run: dg.DagsterRun, tag: str, value: str) -> None:
    instance.add_run_tags(run.run_id, {tag: value})


def mark_run_failed(instance: dg.DagsterInstance, run: dg.DagsterRun, reason: str) -> None:
    instance.report_run_failed(run, reason)


def last_event_time(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float:
    """When the run last logged an event, in seconds since 1970, or 0 if it has logged none."""
    records = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return records[0].timestamp if records else 0


def run_events(
    instance: dg.DagsterInstance, run: dg.DagsterRun, types: set[dg.DagsterEventType]
) -> list[dg.DagsterEvent]:
    """The run's events of these types, oldest first."""
    return [entry.dagster_event for entry in instance.all_logs(run.run_id, types) if entry.dagster_event]


def succeeded_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[str | None]:
    """The names of the run's steps that have succeeded so far."""
    return {event.step_key for event in run_events(instance, run, {dg.DagsterEventType.STEP_SUCCESS})}


def log_materialization(context: dg.OpExecutionContext, materialization: dg.AssetMaterialization) -> None:
    """Store the event at once. Dagster keeps an event that an op yields in memory, for as long as the op runs."""
    dg.DagsterEvent.asset_materialization(context.get_step_execution_context(), materialization)


def log_evaluations_outside_run(instance: dg.DagsterInstance, evaluations: Sequence[dg.AssetCheckEvaluation]) -> None:
    """Store the evaluations of one asset's checks, as those of its last materialization.

    They belong to no run, because a check's history has one entry for each run, which a later evaluation overwrites.
    """
    target = None
    for record in instance.fetch_materializations(evaluations[0].asset_key, limit=1).records if evaluations else ():
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    for evaluation in evaluations:
        instance.report_runless_asset_event(copy(evaluation, target_materialization_data=target))


def log_engine_event(context: dg.OpExecutionContext, message: str, metadata: Mapping[str, Any]) -> None:
    """Log a line with metadata, which `engine_events_after` can find without reading the rest of the run's log."""
    context.instance.report_engine_event(message, context.run, EngineEventData(metadata), step_key=context.op.name)


def engine_events_after(
    instance: dg.DagsterInstance, run: dg.DagsterRun, cursor: str | None
) -> tuple[list[tuple[float, dict[str, Any]]], str]:
    """The time and the metadata of each of the run's engine events after the cursor, and the next cursor."""
    found = instance.get_records_for_run(run.run_id, cursor, of_type=dg.DagsterEventType.ENGINE_EVENT)
    events = []
    for record in found.records:
        metadata = record.event_log_entry.get_dagster_event().engine_event_data.metadata
        events.append((record.timestamp, {key: each.value for key, each in metadata.items()}))
    return events, found.cursor


def location_of_run(run: dg.DagsterRun) -> str | None:
    """The name of the run's code location. None if the run was started outside one."""
    return run.remote_job_origin.location_name if run.remote_job_origin else None


def location_of_sensor(context: dg.SensorEvaluationContext) -> str | None:
    return context.code_location_origin.location_name if context.code_location_origin else None


@dataclass(frozen=True)
class SensorState:
    # None if nobody has started or stopped the sensor, so that it is as its definition says.
    is_running: bool | None
    # In seconds since 1970.
    last_tick: float


def sensor_of_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> SensorState | None:
    """The present state of the sensor that launched the run. None if no sensor of a daemon did."""
    if run.remote_job_origin is None or "dagster/sensor_name" not in run.tags:
        return None
    repository = run.remote_job_origin.repository_origin.get_selector().selector_id
    for state in instance.all_instigator_state(repository_selector_id=repository):
        if state.instigator_name == run.tags["dagster/sensor_name"]:
            data: Any = state.instigator_data
            last_tick = max(data.last_tick_timestamp or 0, data.last_tick_start_timestamp or 0)
            return SensorState({"RUNNING": True, "STOPPED": False}.get(state.status.value), last_tick)
    # The daemon forgets a sensor that is no longer in the code.
    return SensorState(is_running=False, last_tick=0)


@dataclass(frozen=True)
class StepFailure:
    """Why a step of a run failed."""

    step: str
    # The metadata of the `dagster.Failure` that the step raised. It is empty for any other error.
    metadata: dict[str, Any]
    # The error that the step's code raised: in one line, and with its stack.
    message: str
    with_stack: str
    was_interrupted: bool
    # Whether the step's code ended well, and Dagster failed the step because a blocking check did not pass.
    is_blocked_by_check: bool


def step_failure(event: dg.DagsterEvent) -> StepFailure:
    """Read an event of the type STEP_FAILURE."""
    error, raised = event.step_failure_data.error, event.step_failure_data.user_failure_data
    error_class = error.cls_name if error else None
    cause = (error.cause or error) if error else None
    return StepFailure(
        step=event.step_key or "",
        metadata={key: each.value for key, each in raised.metadata.items()} if raised else {},
        message=cause.message.strip() if cause else "",
        with_stack=str(cause),
        was_interrupted=error_class in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"),
        is_blocked_by_check=error_class == "DagsterAssetCheckFailedError",
    )


def error_without_stack(message: str) -> Exception:
    """An error for a job's config mapping, of which Dagster's Launchpad shows the message and nothing else.

    Dagster adds the stack to any other error. This type stands for an error that a process has described already.
    """
    described = SerializableErrorInfo(message, stack=[], cls_name=None)
    return DagsterUserCodeProcessError(message, user_code_process_error_infos=[described])  # type: ignore[no-untyped-call]


def flat_spark_config(nested: Any) -> dict[str, object]:
    """The `spark_config` of a PySparkResource, with dotted keys in place of nested dicts."""
    from dagster_spark.utils import flatten_dict

    return dict(flatten_dict(nested))
