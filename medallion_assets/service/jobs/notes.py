"""Sentences about the parts of a bundle's jobs that cannot be done here."""

from collections.abc import Collection, Iterable, Sequence

from medallion_assets.model.bundles.jobs import CannotRun, Job, Task
from medallion_assets.model.bundles.triggers import RefusedTrigger
from medallion_quality.errors import DefinitionError, nearest


def cannot_run(task: Task, reason: str) -> str:
    return (
        f"{task.place}: the task {task.name} cannot be run here: {reason}. The job does not run past it. "
        f"To pass over it, give --skip-task {task.name}, or skip_tasks= to ma.definitions."
    )


def require_tasks(jobs: Sequence[Job], names: Iterable[str]) -> None:
    """Refuse a name of a task to pass over if no job has such a task."""
    tasks = [task for job in jobs for task in job.all_tasks()]
    for name in names:
        if not any(task.is_among([name]) for task in tasks):
            known = nearest(name, [task.name for task in tasks]) if tasks else "Only a bundle's jobs have tasks."
            raise DefinitionError(f"There is no task {name!r} to pass over. {known}")


def job_notes(job: Job, skipped: Collection[str]) -> list[str]:
    """A sentence for each of the job's own tasks that stops it, and for each trigger that is refused."""
    return [cannot_run(task, reason) for task, reason in stopping_tasks(job, skipped)] + refused_triggers(job)


def stopping_tasks(job: Job, skipped: Collection[str]) -> list[tuple[Task, str]]:
    """The job's own tasks that cannot be run here and are not passed over, each with the reason."""
    return [
        (task, task.work.reason)
        for task in job.tasks
        if isinstance(task.work, CannotRun) and not task.is_among(skipped) and not task.is_disabled
    ]


def refused_triggers(job: Job) -> list[str]:
    """The reason for each of the job's triggers that is refused, and so will never start the job."""
    return [each.when.reason for each in job.triggers if isinstance(each.when, RefusedTrigger)]


def mail_note(job: Job) -> str:
    return (
        f"The email_notifications of the job {job.key} have no effect, because no mail server is configured. "
        "Set MEDALLION_MAIL_SERVER, or give ma.Alerts a mail_server=."
    )


def tasks_left_out(jobs: Sequence[Job]) -> list[str]:
    """A sentence for each task that a run of all pipelines, and of no job, leaves out."""
    return [
        f"The task {task.name} was not run: {task.work.reason}."
        for job in jobs
        for task in job.tasks
        if isinstance(task.work, CannotRun)
    ]
