"""The adapter to the parts of Dagster that are not its public API.

Dagster may change these parts in any release. They are used only here and in executor_internals.py, and
tests/orchestration/test_dagster_internals.py fails when an upgrade changes one of them.
"""

from collections.abc import Callable, Container, Iterator, Set
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster_shared.check import CheckError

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


def flat_spark_config(nested: Any) -> dict[str, object]:
    """The `spark_config` of a PySparkResource, with dotted keys in place of nested dicts."""
    from dagster_spark.utils import flatten_dict

    return dict(flatten_dict(nested))
