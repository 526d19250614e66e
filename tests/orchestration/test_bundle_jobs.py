"""A bundle's jobs in Dagster: their schedules, triggers and mail, and what is left to our own sensors."""

import datetime as dt
import email.policy
import json

import dagster as dg
import pytest
from aiosmtpd.controller import Controller

import medallion_assets as ma
from bundle_jobs import definitions_of, task, write_bundle
from daemons import Daemon
from processes import free_port, until

AT_SIX = {"quartz_cron_expression": "0 0 6 ? * MON-FRI", "timezone_id": "Europe/Oslo"}
ALL = task("ingest"), task("report", "ingest"), task("audit")


@pytest.fixture
def daemon():
    with dg.instance_for_test() as instance:
        yield Daemon(instance)


def schedule_tick(daemon, at):
    context = dg.build_schedule_context(daemon.instance, at, repository_def=daemon.defs.get_repository_def())
    return daemon.defs.resolve_schedule_def("medallion_job_nightly_schedule").evaluate_tick(context)


def is_triggered(daemon, seconds_later=0):
    """Whether the job's trigger asks for a run, once the times in its cursor are so much longer ago."""
    if cursor := json.loads(daemon.cursors.get("job_nightly_trigger") or "{}"):
        earlier = {name: cursor[name] - seconds_later for name in ("last_run", "last_change")}
        daemon.cursors["job_nightly_trigger"] = json.dumps(cursor | earlier)
    return bool(daemon.tick("job_nightly_trigger").run_requests)


def test_a_jobs_schedule_stands_in_place_of_our_schedule_and_sensors(yard):
    defs = definitions_of(yard, write_bundle(yard, *ALL, schedule=AT_SIX))
    dg.Definitions.validate_loadable(defs)
    schedule = defs.resolve_schedule_def("medallion_job_nightly_schedule")
    assert schedule.cron_schedule == "0 6 * * 1,2,3,4,5"
    assert schedule.execution_timezone == "Europe/Oslo"
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert {each.name for each in defs.schedules} == {schedule.name, "medallion_maintenance"}
    assert not defs.sensors


@pytest.mark.parametrize(
    ("target", "own_status", "is_running"),
    [
        ({}, "PAUSED", False),
        ({"mode": "development"}, None, False),
        ({"mode": "development"}, "UNPAUSED", True),
        ({"presets": {"trigger_pause_status": "PAUSED"}}, None, False),
    ],
)
def test_a_paused_schedule_starts_out_stopped(yard, target, own_status, is_running):
    schedule = AT_SIX | ({"pause_status": own_status} if own_status else {})
    defs = definitions_of(yard, write_bundle(yard, *ALL, schedule=schedule, target=target))
    status = defs.resolve_schedule_def("medallion_job_nightly_schedule").default_status
    assert (status == dg.DefaultScheduleStatus.RUNNING) == is_running


def test_the_users_own_schedule_replaces_the_jobs_times(yard):
    defs = definitions_of(yard, write_bundle(yard, *ALL, schedule=AT_SIX), schedule="0 * * * *")
    assert defs.resolve_schedule_def("medallion_job_nightly_schedule").cron_schedule == "0 * * * *"


def test_our_sensors_and_schedule_run_only_the_pipelines_that_no_job_names(yard, daemon):
    yard.land("raw/a.csv", "n\n1\n")
    unsupported = task("report", pipeline_task={"refresh_selection": ["total"]})
    daemon.defs = definitions_of(yard, write_bundle(yard, unsupported, task("audit")))
    assert {name.removesuffix("_quarantine") for name in daemon.scheduled()} == {"default.raw_files", "default.raw"}
    assert daemon.launch("landing") == ["default.raw_files", "default.raw"]
    assert daemon.launch("sources") == []


def test_a_schedule_keeps_to_its_years_and_its_second(yard, daemon):
    schedule = {"quartz_cron_expression": "44 0 6 * * ? 2025", "timezone_id": "UTC"}
    daemon.defs = definitions_of(yard, write_bundle(yard, *ALL, schedule=schedule))
    at = dt.datetime(2025, 5, 1, 6, tzinfo=dt.UTC)
    (request,) = schedule_tick(daemon, at).run_requests
    assert float(request.tags["medallion/not_before"]) == at.timestamp() + 44
    assert "leaves out the year 2026" in schedule_tick(daemon, at.replace(year=2026)).skip_message


def test_a_schedule_starts_no_more_runs_than_max_concurrent_runs(yard, daemon):
    daemon.defs = definitions_of(yard, write_bundle(yard, *ALL, schedule=AT_SIX))
    run = daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("medallion_job_nightly"))
    daemon.instance.report_engine_event("It is starting.", run)
    assert "max_concurrent_runs is 1" in schedule_tick(daemon, dt.datetime.now(dt.UTC)).skip_message


def test_a_job_reports_its_tables_also_when_it_updates_them_twice(yard, daemon):
    yard.land("raw/a.csv", "n\n1\n")
    tasks = task("ingest"), task("gate", "ingest"), task("again", "gate", pipeline="ingest")
    daemon.defs = definitions_of(yard, write_bundle(yard, *tasks), skip_tasks=["nightly.gate"])
    assert daemon.run("job_nightly").success
    assert daemon.metadata("default.raw")["dagster/row_count"] == 1
    assert daemon.check("default.raw", "positive").passed


def test_a_periodic_trigger_waits_for_its_period(yard, daemon):
    trigger = {"periodic": {"interval": 2, "unit": "HOURS"}}
    daemon.defs = definitions_of(yard, write_bundle(yard, *ALL, trigger=trigger))
    assert is_triggered(daemon)
    assert not is_triggered(daemon, 7000)
    assert is_triggered(daemon, 200)


def test_a_file_arrival_trigger_keeps_both_waiting_times(yard, daemon):
    waits = {"wait_after_last_change_seconds": 100, "min_time_between_triggers_seconds": 1000}
    trigger = {"file_arrival": {"url": "/Volumes/in/raw/", **waits}}
    daemon.defs = definitions_of(yard, write_bundle(yard, *ALL, trigger=trigger))
    assert not is_triggered(daemon), "there is no file"
    yard.land("raw/a.csv", "n\n1\n")
    assert not is_triggered(daemon), "the file has just come"
    yard.land("raw/more/b.csv", "n\n1\n")
    assert not is_triggered(daemon, 100), "another file has just come"
    assert is_triggered(daemon, 100)
    yard.land("raw/c.csv", "n\n1\n")
    assert not is_triggered(daemon)
    assert not is_triggered(daemon, 100), "the last run was too recent"
    assert is_triggered(daemon, 900)
    yard.land("raw/c.csv", "n\n2\n")
    assert not is_triggered(daemon)
    assert not is_triggered(daemon, 5000), "a file that is overwritten is not new"


def test_a_trigger_with_an_unmapped_folder_fails_its_ticks_with_the_remedy(yard, daemon):
    daemon.defs = definitions_of(yard, write_bundle(yard, *ALL, trigger={"file_arrival": {"url": "/Volumes/other/"}}))
    with pytest.raises(dg.Failure, match="--path /Volumes/other="):
        daemon.tick("job_nightly_trigger")


def test_a_table_update_trigger_starts_the_job_once_for_each_change(yard, daemon):
    yard.land("raw/a.csv", "n\n1\n")
    trigger = {"table_update": {"table_names": ["default.raw"]}}
    bundle = write_bundle(yard, task("report"), trigger=trigger, other_jobs={"load": {"tasks": [task("ingest")]}})
    daemon.defs = definitions_of(yard, bundle)
    assert not is_triggered(daemon), "the table does not exist"
    daemon.run("job_load")
    assert is_triggered(daemon)
    daemon.run("job_load")
    assert not is_triggered(daemon), "the update had no new rows"
    yard.land("raw/b.csv", "n\n2\n")
    daemon.run("job_load")
    assert is_triggered(daemon)


@pytest.fixture
def mail_server():
    """The Apprise URL of a mail server on loopback, and the list of the envelopes that it gets."""
    received = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(envelope)
            return "250 OK"

    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    yield f"mailto://127.0.0.1:{server.port}?from=lake@example.com", received
    server.stop()


def test_each_notification_is_mailed_once_to_the_addresses_for_its_event(yard, daemon, mail_server):
    url, received = mail_server
    addresses = {"on_start": ["a@example.com"], "on_success": ["b@example.com"], "on_failure": ["c+ops@example.com"]}
    bundle = write_bundle(yard, task("gate"), task("audit", "gate"), email_notifications=addresses)
    daemon.defs = definitions_of(yard, bundle, alerts=ma.Alerts(mail_server=url))
    daemon.run("job_nightly")
    daemon.tick("job_nightly_mail")
    daemon.tick("job_nightly_mail")
    assert [each.rcpt_tos for each in received] == [["a@example.com"], ["c+ops@example.com"]]
    failure = email.message_from_bytes(received[1].content, policy=email.policy.default)
    assert failure["Subject"] == "medallion: The job nightly has failed"
    assert "the task nightly.gate cannot be run here" in failure.get_body().get_content()


def test_mail_is_sent_only_once_a_server_is_configured(yard, monkeypatch, mail_server):
    bundle = write_bundle(yard, *ALL, email_notifications={"on_failure": ["a@example.com"]})
    assert not definitions_of(yard, bundle).sensors
    monkeypatch.setenv("MEDALLION_MAIL_SERVER", mail_server[0])
    assert [each.name for each in definitions_of(yard, bundle).sensors] == ["medallion_job_nightly_mail"]


def test_a_table_that_fails_in_a_continuous_job_is_mailed_once_while_the_run_goes_on(yard, daemon, mail_server):
    url, received = mail_server
    yard.land("raw/a.csv", "n\n-1\n")
    bundle = write_bundle(yard, task("ingest"), continuous={}, email_notifications={"on_failure": ["a@example.com"]})
    daemon.defs = definitions_of(yard, bundle, alerts=ma.Alerts(mail_server=url))
    with daemon.running("job_nightly_continuous"):
        until(lambda: daemon.tick("job_nightly_mail") and received, 60)
    daemon.tick("job_nightly_mail")
    (mail,) = received
    assert b"default.raw: the update failed on 'positive'" in mail.content
