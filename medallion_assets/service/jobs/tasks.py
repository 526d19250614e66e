"""Running one task of a job: deciding whether it starts, doing its work, and trying again if that fails."""

import contextlib
import time
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from typing import Literal

from medallion_assets.model.bundles.jobs import CannotRun, Job, RunJob, Task, UpdatePipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.service.jobs.notes import cannot_run
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Runner

# "excluded": its `run_if` or its branch says that it is not needed. "upstream failed": a failure keeps it from running.
# "unknown": it cannot run here, or comes after such a task. Nothing runs after that, whatever its `run_if`.
State = Literal["succeeded", "failed", "upstream failed", "excluded", "disabled", "unknown"]


@dataclass(frozen=True)
class TaskResult:
    """How a task has ended. `problems` are sentences about what went wrong in the task itself, and quote no row."""

    key: str
    state: State
    problems: tuple[str, ...] = ()


# Yields each table's outcome as soon as the table ends, and returns the task's result.
Running = Generator[tuple[Node, Outcome], None, TaskResult]


@dataclass(frozen=True)
class TaskRunner:
    """Runs the tasks of one run. `skipped` names the tasks to pass over, and `full_refresh` more tables to rebuild."""

    runner: Runner
    skipped: Collection[str]
    full_refresh: Collection[str]
    log: Callable[[str], None]

    def run(self, task: Task, before: Sequence[TaskResult]) -> Running:
        """Run the task, unless the results of the tasks that it depends on say otherwise."""
        if state := state_without_running(task, before):
            self.log(f"The task {task.name} is not run: {state}.")
            return TaskResult(task.key, state)
        if task.is_among(self.skipped):
            self.log(f"The task {task.name} is passed over, and counts as succeeded.")
            return TaskResult(task.key, "succeeded")
        started = time.monotonic()
        result = yield from self._attempt(task)
        for retry in range(1, task.retries + 1):
            if result.state != "failed":
                break
            wait = max(0, started + task.retry_seconds - time.monotonic())
            self.log(f"The task {task.name} has failed. Retry {retry} of {task.retries} starts in {wait:.0f} s.")
            time.sleep(wait)
            started = time.monotonic()
            result = yield from self._attempt(task)
        return result

    def _attempt(self, task: Task) -> Running:
        match task.work:
            case UpdatePipeline() as update:
                return (yield from self._update(task, update))
            case RunJob(job):
                return (yield from self._run_job(task, job))
            case CannotRun(reason):
                return TaskResult(task.key, "unknown", (cannot_run(task, reason),))

    def _update(self, task: Task, update: UpdatePipeline) -> Running:
        """Update a pipeline. The task fails if a table fails, or is held back, as by a failed or missing input."""
        rebuilt = [name for name in update.tables if name in update.full_refresh or name in self.full_refresh]
        unfinished = []
        refresh = Recovery("full_refresh", rebuilt, only=list(update.tables))
        with contextlib.closing(self.runner.run_in_order(refresh)) as outcomes:
            for node, outcome in outcomes:
                if outcome.status == "failed" or outcome.is_held_back:
                    unfinished.append(node.name)
                yield node, outcome
        if not unfinished:
            return TaskResult(task.key, "succeeded")
        return TaskResult(task.key, "failed", (f"The task {task.name} failed at {unfinished[0]}.",))

    def _run_job(self, task: Task, job: Job) -> Running:
        results: dict[str, TaskResult] = {}
        for each in job.tasks:
            results[each.key] = yield from self.run(each, [results[key] for key in each.depends_on])
        states = {result.state for result in results.values()}
        problems = tuple(problem for result in results.values() for problem in result.problems)
        if "unknown" in states:
            return TaskResult(task.key, "unknown", problems)
        return TaskResult(task.key, "failed" if "failed" in states else "succeeded", problems)


def state_without_running(task: Task, before: Sequence[TaskResult]) -> State | None:
    """The state of a task that does not start after these results, by Databricks' rules for `run_if`. None if it does.

    A `condition_task` cannot run here. It succeeds only if the user has passed over it, and then counts as true. So a
    task on its "false" branch is excluded.
    """
    is_other_branch = [result.key in task.if_false and result.state == "succeeded" for result in before]
    states = ["excluded" if other else result.state for result, other in zip(before, is_other_branch, strict=True)]
    if task.is_disabled:
        return "disabled"
    if not states:
        return None
    if "unknown" in states:
        return "unknown"
    failures = [state in ("failed", "upstream failed") for state in states]
    if task.run_if == "ALL_SUCCESS" and not any(failures):
        if "disabled" in states:
            return "disabled"
        if any(is_other_branch):
            return "excluded"
    if all(state == "excluded" for state in states):
        return "excluded"
    match task.run_if:
        case "ALL_SUCCESS" | "NONE_FAILED":
            return "upstream failed" if any(failures) else None
        case "AT_LEAST_ONE_SUCCESS":
            return None if "succeeded" in states else "upstream failed"
        case "AT_LEAST_ONE_FAILED":
            return None if any(failures) else "excluded"
        case "ALL_FAILED":
            return None if all(failures) else "excluded"
        case "ALL_DONE":
            return None
