"""All that Dagster gets for the jobs of a project's bundles."""

import dagster as dg

from medallion_assets.orchestration.alerts.sensor import Alerts
from medallion_assets.orchestration.bundle_jobs.job import dagster_job
from medallion_assets.orchestration.bundle_jobs.mail import mail_sensor
from medallion_assets.orchestration.bundle_jobs.triggers import triggers
from medallion_assets.orchestration.runtime.page_links import dagster_address
from medallion_assets.service.project import Project


def bundle_definitions(project: Project, own_cron: str | None, alerts: Alerts | None, interval: int) -> dg.Definitions:
    """The jobs, with their schedules and sensors. `own_cron` is a `schedule=` that the user has given."""
    jobs, automation = [], []
    for job in project.jobs:
        job_def = dagster_job(project, job)
        jobs.append(job_def)
        automation += [*triggers(project, job, job_def, own_cron, interval)]
        if job.recipients and project.mail_server:
            dagster_url = dagster_address(alerts.dagster_url if alerts else None)
            automation.append(mail_sensor(project, job, project.mail_server, dagster_url, interval))
    return dg.Definitions(
        jobs=jobs,
        schedules=[each for each in automation if isinstance(each, dg.ScheduleDefinition)],
        sensors=[each for each in automation if isinstance(each, dg.SensorDefinition)],
    )
