"""Our Dagster executor. It runs all steps in one process, and the steps of independent tables side by side in threads.

Dagster still decides which steps are ready, so dependencies, blocking checks, retries and pools work as with any
executor. Every other step, such as a user's own asset, runs alone in the main thread.

Dagster has no public API for running a step in the present process, so this module uses private parts. The tests in
tests/orchestration/test_side_by_side_steps.py fail when an upgrade changes one of them.
"""

import contextlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import dagster as dg
from dagster._core.definitions.executor_definition import IN_PROC_CONFIG
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import ExecuteRunWithPlanIterable
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.execute_in_process import core_execute_in_process
from dagster._core.execution.plan.execute_plan import _trigger_hook, dagster_event_sequence_for_step
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.retries import RetryMode
from dagster._core.execution.step_dependency_config import StepDependencyConfig
from dagster._core.executor.in_process import InProcessExecutor

from medallion_assets.orchestration.runtime.names import SIDE_BY_SIDE_TAG
from medallion_resources.engines.workers import Work, Workers


@dg.executor(name="medallion", config_schema=IN_PROC_CONFIG)
def side_by_side_executor(context: dg.InitExecutorContext) -> dg.Executor:
    """Runs all steps in one process, with one engine. Tables that do not depend on each other run side by side."""
    config: Any = context.executor_config
    retries = RetryMode.from_config(config["retries"]) or RetryMode.ENABLED
    return _SideBySideExecutor(retries, StepDependencyConfig.from_config(config.get("step_dependency_config")))


def execute_side_by_side(
    job: dg.JobDefinition,
    config: Mapping[str, Any],
    instance: dg.DagsterInstance,
    selection: Sequence[dg.AssetKey] | None,
) -> dg.ExecuteInProcessResult:
    """As `job.execute_in_process`, which would put Dagster's own executor in the place of ours."""
    selected = job.as_ephemeral_job({}, {}, asset_selection=selection).with_executor_def(side_by_side_executor)
    return core_execute_in_process(
        config,
        InMemoryJob(selected),
        instance,
        output_capturing_enabled=True,
        raise_on_error=False,
        asset_selection=frozenset(selection or ()),
    )


class _SideBySideExecutor(InProcessExecutor):
    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        """Start the run's resources once, and run the steps with them."""
        with_resources = PlanExecutionContextManager(
            job=plan_context.job,
            retry_mode=plan_context.retry_mode,
            execution_plan=plan_context.execution_plan,
            run_config=plan_context.run_config,
            dagster_run=plan_context.dagster_run,
            instance=plan_context.instance,
            raise_on_error=plan_context.raise_on_error,
            output_capture=plan_context.output_capture,
            step_dependency_config=self.step_dependency_config,
        )
        yield from ExecuteRunWithPlanIterable(plan_context.execution_plan, _run_plan, with_resources)


def _run_plan(job_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
    """Run the plan's steps and yield their events. Dagster passes both arguments by these names."""
    run, plan = job_context, execution_plan
    steps = plan.get_steps_to_execute_in_topo_order()
    projects = {step.tags[SIDE_BY_SIDE_TAG] for step in steps if SIDE_BY_SIDE_TAG in step.tags}
    resources = run.scoped_resources_builder.build(projects)
    width = min((getattr(resources, project).run.width for project in projects), default=1)
    # The events of each step that has started. Dagster has logged them already, and is told when the step ends.
    events: dict[str, list[dg.DagsterEvent]] = {}

    with contextlib.ExitStack() as stack:
        pools = stack.enter_context(InstanceConcurrencyContext(run.instance, run.dagster_run))
        progress = stack.enter_context(
            plan.start(
                run.retry_mode, instance_concurrency_context=pools, step_dependency_config=run.step_dependency_config
            )
        )
        yield from _capture_output(run, [step.key for step in steps], stack)
        try:
            with Workers[Any](width) as workers:
                yield from _run_steps(run, progress, workers, events)
        except GeneratorExit:
            raise
        except BaseException:
            for of_interrupted_step in list(events.values()):
                yield from of_interrupted_step
            raise


def _run_steps(
    run: Any, progress: Any, workers: Workers[Any], events: dict[str, list[dg.DagsterEvent]]
) -> Iterator[dg.DagsterEvent]:
    """Hand each step to the workers as soon as Dagster's `progress` says that it is ready."""

    def perform(step_context: Any) -> Any:
        own = events[step_context.step.key] = []
        for event in dagster_event_sequence_for_step(step_context):
            own.append(event)  # One by one, so that an interrupted step keeps its events.
        return step_context

    while not progress.is_complete:
        for step in progress.get_steps_to_execute():
            step_context = run.for_step(step, progress.get_known_state())
            is_alone = SIDE_BY_SIDE_TAG not in step.tags
            workers.add(Work(partial(perform, step_context), is_alone, int(step.tags.get("dagster/priority", 0))))
        yield from progress.concurrency_event_iterator(run)
        if not workers.is_busy:
            progress.sleep_til_ready()  # A step waits for its retry, or for a place in its pool.
        for ended in workers.advance():
            own = events.pop(ended.step.key)
            for event in own:
                yield event
                progress.handle_event(event)
            progress.verify_complete(run, ended.step.key)
            of_skipped_steps = list(progress.plan_events_iterator(run))
            yield from of_skipped_steps
            yield from _trigger_hook(ended, [*own, *of_skipped_steps])
        if not progress.is_complete and progress.check_for_interrupts():
            raise dg.DagsterExecutionInterruptedError


def _capture_output(run: Any, step_keys: list[str], stack: contextlib.ExitStack) -> Iterator[dg.DagsterEvent]:
    """Until the `stack` closes, keep what the process prints for Dagster's UI. The run goes on if that fails."""
    manager = run.instance.compute_log_manager
    key = manager.build_log_key_for_run(run.run_id, uuid.uuid4().hex[:8])
    capturing = contextlib.ExitStack()

    @stack.callback
    def stop_capturing() -> None:
        try:
            capturing.close()
        except Exception as error:
            run.log.warning(f"The run's output could not be stored: {error}")

    try:
        captured = capturing.enter_context(manager.capture_logs(key))
    except Exception as error:
        run.log.warning(f"The run's output cannot be captured: {error}")
    else:
        yield dg.DagsterEvent.capture_logs(run, step_keys, key, captured)
