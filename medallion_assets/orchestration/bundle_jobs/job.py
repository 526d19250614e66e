"""A bundle's job as a Dagster job, which has one op for each task.

It cannot be a job of assets, because tasks may depend on each other with no data between them, and may update one
pipeline twice. Each op reports the tables that it updates, so their pages show the run all the same.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.model.bundles.jobs import Job, Task
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import failure_of
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.jobs.run_log import report_outcome
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.names import TASK_PROBLEMS, bundle_job_name, task_step_name
from medallion_assets.orchestration.runtime.resources import ProjectResource, session_of
from medallion_assets.service.jobs.notes import job_notes
from medallion_assets.service.jobs.tasks import TaskResult, TaskRunner
from medallion_assets.service.project import Project

# The key of the IO manager that hands on the tasks' results. The default one may be a user's, for a database.
_RESULTS = "medallion_task_results"


def dagster_job(project: Project, job: Job, graph: AssetGraph | None = None) -> dg.JobDefinition:
    """The Dagster job. The command line, which has no code location, gives the asset `graph`."""
    steps = {task.key: task_step_name(project, job, task) for task in job.tasks}

    def after(keys: list[str]) -> dict[str, Any]:
        return {"before": dg.MultiDependencyDefinition([dg.DependencyDefinition(steps[key]) for key in keys])}

    # Dagster starts nothing after an op that has failed. So if a later task is to run in spite of a task's failure,
    # that task's op only hands on its result, and one more op fails the run.
    handled = [task.key for task in job.tasks if any(each.run_if != "ALL_SUCCESS" for each in job.tasks_after(task))]
    ops = [_task_op(project, job, task, task.key in handled, graph) for task in job.tasks]
    dependencies = {steps[task.key]: after(list(task.depends_on)) for task in job.tasks if task.depends_on}
    if handled:
        ops.append(_result_op(f"{bundle_job_name(project, job)}_result"))
        dependencies[ops[-1].name] = after(handled)
    return dg.GraphDefinition(bundle_job_name(project, job), node_defs=ops, dependencies=dependencies).to_job(
        description="\n\n".join([job.description or f"The job {job.key}.", *job_notes(job, project.skipped_tasks)]),
        resource_defs={_RESULTS: dg.FilesystemIOManager(), project.name: ProjectResource(project=project)},
        executor_def=dg.in_process_executor,
    )


def _task_op(project: Project, job: Job, task: Task, is_handled: bool, graph: AssetGraph | None) -> dg.OpDefinition:
    @dg.op(
        name=task_step_name(project, job, task),
        description=f"The task {task.key} ({task.place}).",
        ins={"before": dg.In()} if task.depends_on else {},
        out=dg.Out(io_manager_key=_RESULTS),
        required_resource_keys={project.name},
        # Tasks that could run side by side run in the order in which they are written.
        tags={"dagster/priority": str(-job.tasks.index(task))},
    )
    def run_task(context: dg.OpExecutionContext, **inputs: list[TaskResult]) -> Iterator[Any]:
        session = session_of(project, context)
        known_graph = graph or dagster_internals.graph_of_code_location(context)
        runner = session.runner(UserAssetsInDagster(project, context.instance, known_graph))
        tasks = TaskRunner(runner, session.skipped_tasks, session.full_refresh, context.log.info)
        outcomes: dict[str, Outcome] = {}
        with contextlib.closing(tasks.run(task, inputs.get("before", []))) as running:
            while True:
                try:
                    node, outcome = next(running)
                except StopIteration as end:
                    result: TaskResult = end.value
                    break
                outcomes[node.name] = outcome
                yield from report_outcome(context, project, node, outcome)

        if result.problems:
            failed = [outcome for outcome in outcomes.values() if outcome.status == "failed"]
            of_tables = failure_of(session.run.lake, failed, session.run.id, project.samples) if failed else None
            failure = _failure([result], of_tables)
            if result.state == "unknown" or not is_handled:
                raise failure
            context.log.error(failure.description)
        yield dg.Output(result, metadata={"state": result.state})

    return run_task


def _result_op(name: str) -> dg.OpDefinition:
    @dg.op(name=name, description="Fails the run if a task has failed and other tasks have run after it.")
    def result(before: list[TaskResult]) -> None:
        if any(each.problems for each in before):
            raise _failure(before, None)

    return result


def _failure(results: list[TaskResult], of_tables: dg.Failure | None) -> dg.Failure:
    """The error of a step in which these tasks have failed, with what `of_tables` says about the failed tables."""
    problems = "\n".join(problem for result in results for problem in result.problems)
    if of_tables is None:
        return dg.Failure(problems, {TASK_PROBLEMS: problems}, allow_retries=False)
    metadata: dict[str, Any] = {**of_tables.metadata, TASK_PROBLEMS: problems}
    return dg.Failure(f"{problems}\n{of_tables.description}", metadata, allow_retries=False)
