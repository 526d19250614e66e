"""The sensor that sends a job's `email_notifications`, through the outbox of our alerts.

The sensor's cursor is a JSON object with these keys:

- "outbox": the messages that have yet to be delivered.
- "read": how far the log of each recent continuous run has been read. Such a run goes on when a table fails.
- "since": the time before which no event is mailed, so that a new sensor does not mail old runs.
- "told": the events of recent runs that the sensor has already seen, each as `<run id> <event>`.
"""

import json
import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from medallion_assets.model.bundles.jobs import Job
from medallion_assets.orchestration.alerts import outbox
from medallion_assets.orchestration.alerts.continuous import new_reports
from medallion_assets.orchestration.alerts.incidents import failure_incident, incidents
from medallion_assets.orchestration.alerts.outbox import Alert
from medallion_assets.orchestration.runtime.continuous_runs import CONTINUOUS_TAG
from medallion_assets.orchestration.runtime.names import bundle_job_name, continuous_job_name
from medallion_assets.service.project import Project

_WORDS = {"on_start": "has started", "on_success": "has succeeded", "on_failure": "has failed"}
_FIRST_LOOK_BACK_SECONDS = 3600
_RECENT_RUNS = 50


def mail_sensor(project: Project, job: Job, server: str, dagster_url: str, interval: int) -> dg.SensorDefinition:
    """The sensor for one job. `server` is an Apprise URL for mail, or a `dagster.EnvVar` that holds one."""

    @dg.sensor(
        name=f"{bundle_job_name(project, job)}_mail",
        minimum_interval_seconds=interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=f"Sends the email_notifications of the job {job.key}.",
    )
    def send_mail(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        empty = {"since": time.time() - _FIRST_LOOK_BACK_SECONDS, "told": [], "outbox": []}
        cursor: dict[str, Any] = json.loads(context.cursor) if context.cursor else empty
        seen_before, cursor["told"] = cursor["told"], []
        records = _recent_runs(project, job, context.instance)
        for run, event in _events(records, cursor["since"]):
            event_id = f"{run.run_id} {event}"
            cursor["told"].append(event_id)
            if event_id not in seen_before and event in job.recipients:
                alert = _alert(project, job, context.instance, run, event, dagster_url)
                outbox.put(alert, job.recipients[event], cursor)
        for alert in _failures_in_continuous_runs(job, context.instance, records, cursor, dagster_url):
            outbox.put(alert, job.recipients["on_failure"], cursor)
        addresses = {address for each in job.recipients.values() for address in each}
        summary = outbox.send([], outbox.mail_targets(server, addresses), cursor, context.log)
        return dg.SensorResult(skip_reason=summary, cursor=json.dumps(cursor))

    return send_mail


def _recent_runs(project: Project, job: Job, instance: dg.DagsterInstance) -> list[dg.RunRecord]:
    """The job's recent runs, continuous ones too, oldest first."""
    records: list[dg.RunRecord] = []
    for name in (bundle_job_name(project, job), continuous_job_name(project, job)):
        records += instance.get_run_records(dg.RunsFilter(job_name=name), limit=_RECENT_RUNS)
    return sorted(records, key=lambda record: record.storage_id)


def _failures_in_continuous_runs(
    job: Job, instance: dg.DagsterInstance, records: list[dg.RunRecord], cursor: dict[str, Any], dagster_url: str
) -> Iterator[Alert]:
    """A message for each continuous run in which tables have failed since the last tick."""
    runs = [record.dagster_run for record in records if CONTINUOUS_TAG in record.dagster_run.tags]
    cursor["read"] = {run.run_id: cursor.get("read", {}).get(run.run_id) for run in runs}
    for run in runs if "on_failure" in job.recipients else ():
        reports = new_reports(instance, run, cursor["read"], cursor["since"])
        if lines := [failure_incident(each["table"], each["failure"]).line for each in reports if each["failure"]]:
            yield _message(job, run, "on_failure", lines, dagster_url)


def _events(records: list[dg.RunRecord], since: float) -> Iterator[tuple[dg.DagsterRun, str]]:
    """What has happened to these runs. A cancelled run counts as failed."""
    for record in records:
        run = record.dagster_run
        if record.start_time and record.start_time >= since:
            yield run, "on_start"
        if run.is_finished and (record.end_time or since) >= since:
            yield run, "on_success" if run.is_success else "on_failure"


def _alert(
    project: Project, job: Job, instance: dg.DagsterInstance, run: dg.DagsterRun, event: str, dagster_url: str
) -> Alert:
    found = {} if event == "on_start" else incidents(project, instance, run, warnings=False, held={})
    lines = [each.line for of_table in found.values() for each in of_table]
    return _message(job, run, event, lines, dagster_url)


def _message(job: Job, run: dg.DagsterRun, event: str, lines: list[str], dagster_url: str) -> Alert:
    link = f"{dagster_url}/runs/{run.run_id}"
    return Alert(f"medallion: The job {job.key} {_WORDS[event]}", "\n".join([*lines, link]), run.run_id, link)
