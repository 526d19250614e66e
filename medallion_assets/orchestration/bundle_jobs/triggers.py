"""A job's triggers as Dagster schedules and sensors. A trigger that is paused is there, but stopped."""

import json
import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.model.bundles.jobs import Job
from medallion_assets.model.bundles.triggers import FileArrival, Periodic, RefusedTrigger, Schedule, TableUpdate
from medallion_assets.orchestration.runtime.liveness import live_runs
from medallion_assets.orchestration.runtime.names import AUTOMATIC_TAG, NOT_BEFORE_TAG, bundle_job_name
from medallion_assets.service.jobs.changes import Watch, why_wait
from medallion_assets.service.project import Project


def triggers(
    project: Project, job: Job, target: dg.JobDefinition, own_cron: str | None, interval: int
) -> Iterator[dg.ScheduleDefinition | dg.SensorDefinition]:
    """A schedule or a sensor for each of the job's triggers. `own_cron` replaces the times that the bundle gives.

    A job that updates no table can only fail or do nothing here, so its triggers start out stopped too.
    """
    has_continuous_run = any(group.job is job for group in project.continuous)
    for trigger in job.triggers:
        if trigger.setting == "continuous" and has_continuous_run:
            continue  # That run has a sensor of its own.
        name, when = f"{target.name}_{trigger.setting}", trigger.when
        is_running = not trigger.is_paused and bool(job.tables)
        if own_cron and (trigger.setting == "schedule" or isinstance(when, Periodic)):
            when = Schedule(own_cron, project.pipeline.timezone)
        if isinstance(when, Schedule):
            yield _schedule(project, job, when, name=name, job_def=target, is_running=is_running)
        else:
            yield dg.SensorDefinition(
                name=name,
                evaluation_fn=_evaluation(project, job, when),
                job=target,
                minimum_interval_seconds=interval,
                default_status=dg.DefaultSensorStatus.RUNNING if is_running else dg.DefaultSensorStatus.STOPPED,
                description=_description(when),
            )


def _schedule(
    project: Project, job: Job, schedule: Schedule, name: str, job_def: dg.JobDefinition, is_running: bool
) -> dg.ScheduleDefinition:
    @dg.schedule(
        schedule.cron,
        name=name,
        job=job_def,
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if is_running else dg.DefaultScheduleStatus.STOPPED,
    )
    def start(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        tags = {AUTOMATIC_TAG: "true"}
        if schedule.years is not None and context.scheduled_execution_time.year not in schedule.years:
            return dg.SkipReason(f"The schedule leaves out the year {context.scheduled_execution_time.year}.")
        if reason := _why_no_more_runs(project, job, context.instance):
            return dg.SkipReason(reason)
        if schedule.second:  # Dagster's schedules have only minutes.
            tags[NOT_BEFORE_TAG] = str(min(context.scheduled_execution_time.timestamp(), time.time()) + schedule.second)
        return dg.RunRequest(tags=tags)

    return start


def _evaluation(project: Project, job: Job, when: Periodic | FileArrival | TableUpdate | RefusedTrigger) -> Any:
    def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        if isinstance(when, RefusedTrigger):
            raise dg.Failure(when.reason)
        watch = Watch(**json.loads(context.cursor or "{}"))
        now = time.time()
        reason = why_wait(project, when, watch, now) or _why_no_more_runs(project, job, context.instance)
        if reason:
            return dg.SensorResult(skip_reason=reason, cursor=json.dumps(vars(watch)))
        watch.record_run(now)
        return dg.SensorResult([dg.RunRequest(tags={AUTOMATIC_TAG: "true"})], cursor=json.dumps(vars(watch)))

    return evaluate


def _why_no_more_runs(project: Project, job: Job, instance: dg.DagsterInstance) -> str | None:
    under_way = [run for run in live_runs(instance) if run.job_name == bundle_job_name(project, job)]
    if len(under_way) < job.max_concurrent_runs:
        return None
    return f"The job's max_concurrent_runs is {job.max_concurrent_runs}, and so many runs are under way."


def _description(when: Periodic | FileArrival | TableUpdate | RefusedTrigger) -> str:
    match when:
        case Periodic():
            return f"Starts the job every {when.seconds // 60:,} minutes."
        case FileArrival():
            return f"Starts the job when a file has arrived in {when.folder}."
        case TableUpdate():
            return f"Starts the job after an update of {(' and ' if when.needs_all else ' or ').join(when.tables)}."
        case RefusedTrigger():
            return when.reason
