"""A bundle's jobs. A job is a graph of tasks, and the tasks that can run here update a pipeline or run another job."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from medallion_assets.model.bundles.triggers import Trigger

RunIf = Literal["ALL_SUCCESS", "AT_LEAST_ONE_SUCCESS", "NONE_FAILED", "ALL_DONE", "AT_LEAST_ONE_FAILED", "ALL_FAILED"]


@dataclass(frozen=True)
class UpdatePipeline:
    """The work of a `pipeline_task`: to update the pipeline's `tables`, and to rebuild those in `full_refresh`."""

    tables: tuple[str, ...]
    full_refresh: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunJob:
    """The work of a `run_job_task`."""

    job: "Job"


@dataclass(frozen=True)
class CannotRun:
    """Work that only Databricks can do. The `reason` is a clause, such as "it is a notebook_task"."""

    reason: str


Work = UpdatePipeline | RunJob | CannotRun


@dataclass(frozen=True)
class Task:
    """One task of a job. `place` is its file and line.

    `depends_on` has the keys of the tasks that come before it. `if_false` has those of them that are conditions, and
    on whose "false" branch this task is.
    """

    job_key: str
    key: str
    place: str
    work: Work
    depends_on: tuple[str, ...] = ()
    if_false: tuple[str, ...] = ()
    run_if: RunIf = "ALL_SUCCESS"
    is_disabled: bool = False
    retries: int = 0
    # The least time from the start of an attempt that failed to the start of the next.
    retry_seconds: float = 0

    @property
    def name(self) -> str:
        return f"{self.job_key}.{self.key}"

    def is_among(self, names: Collection[str]) -> bool:
        """Whether one of the names means this task. A user may write `job.task`, or the task's key alone."""
        return self.name in names or self.key in names


@dataclass(frozen=True, eq=False)
class Job:
    """One job of a bundle. Each of its `tasks` comes after those that it depends on.

    `recipients` has the mail addresses for each of the events `on_start`, `on_success` and `on_failure`.
    `named_tables` are the tables of every pipeline that a task names, also if that task cannot run here.
    """

    key: str
    description: str
    tasks: tuple[Task, ...]
    triggers: tuple[Trigger, ...]
    max_concurrent_runs: int
    recipients: Mapping[str, tuple[str, ...]]
    named_tables: frozenset[str]

    def all_tasks(self) -> Iterator[Task]:
        """The job's own tasks, and those of the jobs that it runs."""
        for task in self.tasks:
            yield task
            if isinstance(task.work, RunJob):
                yield from task.work.job.all_tasks()

    @property
    def tables(self) -> list[str]:
        """The tables that a run of the job may update."""
        updates = [task.work for task in self.all_tasks() if isinstance(task.work, UpdatePipeline)]
        return list(dict.fromkeys(name for update in updates for name in update.tables))

    def tasks_after(self, task: Task) -> list[Task]:
        """The tasks that depend on this one, directly or not."""
        keys, after = {task.key}, []
        for each in self.tasks:
            if keys.intersection(each.depends_on):
                keys.add(each.key)
                after.append(each)
        return after
