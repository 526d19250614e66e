"""Continuous mode in Dagster: the run, its sensor, its reports and alerts, and the automation beside it."""

import time
from types import SimpleNamespace

import dagster as dg
import pytest

import medallion_assets as ma
from bundle_jobs import definitions_of, task, write_bundle
from daemons import Daemon, values
from harness import silver
from medallion_assets.orchestration.continuous import sensor
from medallion_quality.errors import DefinitionError
from processes import until

STARTED = dg.DagsterRunStatus.STARTED


def start(daemon):
    """The run that the sensor asks for, left at its start."""
    (request,) = daemon.tick("continuous").run_requests
    job_def = daemon.defs.resolve_job_def("medallion_continuous")
    run = daemon.instance.create_run_for_job(job_def, status=STARTED, tags={**job_def.run_tags, **request.tags})
    daemon.instance.report_engine_event("It is alive.", run)
    return run


def has_rows(yard, table, count):
    return until(lambda: yard.exists(table) and len(yard.rows(table)) == count, 60)


def alerts_after(daemon, told, count):
    until(lambda: daemon.tick("alerts") and len(told) >= count, 60)
    return [alert.body.splitlines()[0] for alert in told]


@pytest.fixture(scope="module")
def lived(new_yard):
    """A run gets a good file, three with a row to drop, and one that breaks a fail rule and is then withdrawn."""
    yard, told = new_yard(), []
    rules = ma.expect_or_drop("positive", "n > 0"), ma.expect_or_fail("small", "n < 100")
    table = silver(yard.bronze(), *rules, schema="n INT")
    with dg.instance_for_test() as instance:
        daemon = Daemon(instance)
        daemon.defs = yard.definitions(table, continuous=True, alerts=ma.Alerts(callback=told.append))
        seen = SimpleNamespace(daemon=daemon, told=told)
        yard.land("raw/0.csv", "n\n1\n")
        with daemon.running():
            has_rows(yard, "silver.clean", 1)
            yard.land("raw/1.csv", "n\n1\n-1\n")
            seen.first_alerts = alerts_after(daemon, told, 1)
            for number in (2, 3):
                yard.land(f"raw/{number}.csv", f"n\n{number}\n-1\n")
                has_rows(yard, "silver.clean", number + 1)
            yard.land("raw/big.csv", "n\n100\n")
            until(lambda: not daemon.check("silver.clean", "small").passed, 60)
            seen.launched = daemon.launch("landing") + daemon.launch("sources") + list(daemon.scheduled())
            until(lambda: daemon.tick("alerts") and "the update failed" in told[-1].body, 60)
            seen.withdrawal = daemon.submit("withdraw", table="raw", file="big.csv")
            yard.land("raw/4.csv", "n\n4\n")
            has_rows(yard, "silver.clean", 5)
        daemon.tick("alerts")
        yield seen


def materializations(daemon, table):
    records = daemon.instance.fetch_materializations(dg.AssetKey(table.split(".")), limit=100).records
    return [values(record.asset_materialization) for record in reversed(records)]


def test_updates_are_merged_and_their_counts_add_up(lived):
    written = [each["rows_written"] for each in materializations(lived.daemon, "silver.clean")]
    assert written[:3] == [1, 1, 2]
    assert sum(written) == 5


def test_a_checks_history_counts_each_dropped_row_once(lived):
    key = dg.AssetCheckKey(dg.AssetKey(["silver", "clean"]), "positive")
    history = lived.daemon.instance.event_log_storage.get_asset_check_execution_history(key, 100)
    assert sum(values(each.evaluation).get("failed", 0) for each in history) == 3


def test_an_alert_does_not_wait_for_the_run_to_end(lived):
    assert lived.first_alerts == ["silver.clean: quarantined by 'positive' (1 of 2)."]


def test_each_incident_is_told_once(lived):
    lines = [line for alert in lived.told for line in alert.body.splitlines()[:-1]]
    assert lines[1:] == [
        "silver.clean: quarantined by 'positive' (2 of 4).",
        "silver.clean: the update failed on 'small' (1 of 1).",
    ]


def test_other_sensors_and_the_schedule_leave_its_tables_alone(lived):
    assert lived.launched == []


def test_a_recovery_beside_the_run_lets_the_table_go_on(lived):
    assert lived.withdrawal.success
    assert lived.daemon.check("silver.clean", "small").passed


def test_no_second_run_is_started_or_goes_on(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze(), continuous=True)
    first = start(daemon)
    assert not daemon.tick("continuous").run_requests
    by_hand = daemon.run("continuous")
    assert first.run_id[:8] in by_hand.get_step_failure_events()[0].step_failure_data.error.message


def test_a_terminated_run_is_replaced_at_once(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze(), continuous=True)
    daemon.instance.report_run_canceled(start(daemon))
    assert daemon.tick("continuous").run_requests


def test_the_pause_doubles_after_each_run_that_dies_at_once(yard, daemon, monkeypatch):
    daemon.defs = yard.definitions(yard.bronze(), continuous=True)
    daemon.instance.report_run_failed(start(daemon))
    assert "failed soon after its start" in daemon.tick("continuous").skip_message
    monkeypatch.setattr(sensor, "time", SimpleNamespace(time=lambda: time.time() + 11))
    daemon.instance.report_run_failed(start(daemon))
    assert not daemon.tick("continuous").run_requests


def test_new_code_does_not_wait_for_that_pause(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze(), continuous=True)
    daemon.instance.report_run_failed(start(daemon))
    daemon.defs = yard.definitions(silver(yard.bronze()), continuous=True)
    assert daemon.tick("continuous").run_requests


@pytest.mark.parametrize(("continuous", "sensor_name"), [(True, "continuous"), (False, "landing")])
def test_a_run_of_other_code_is_asked_to_end(yard, daemon, continuous, sensor_name):
    daemon.defs = yard.definitions(yard.bronze(), continuous=True)
    run = start(daemon)
    daemon.defs = yard.definitions(silver(yard.bronze()), continuous=continuous)
    assert not daemon.tick(sensor_name).run_requests
    assert daemon.instance.get_run_by_id(run.run_id).tags["medallion/outdated"] == run.run_id


def test_a_download_is_scheduled_and_its_files_wait_for_its_check(yard, daemon):
    passes, loaded_before_check = [True, False], []

    @dg.asset
    def download():
        yard.land("raw/a.csv", "n\n1\n")

    @dg.asset_check(asset=download, blocking=True)
    def complete():
        time.sleep(0.5)
        loaded_before_check.append(yard.exists("bronze.raw") and yard.rows("bronze.raw") != [])
        return dg.AssetCheckResult(passed=passes.pop())

    raw = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"), deps=[download])
    users = dg.Definitions([download], asset_checks=[complete])
    daemon.defs = dg.Definitions.merge(yard.definitions(raw, continuous=True), users)
    assert daemon.scheduled() == {"download"}
    with daemon.running():
        daemon.run(selection=[download.key])
        daemon.run(selection=[download.key])
        has_rows(yard, "bronze.raw", 1)
    assert loaded_before_check == [False, False]


def with_check_on_silver(yard, blocking):
    clean = silver(yard.bronze())
    check = dg.asset_check(asset=clean.key, name="mine", blocking=blocking)(lambda: dg.AssetCheckResult(passed=True))
    tables = yard.definitions(silver(clean, name="copy"), continuous=True)
    return dg.Definitions.merge(tables, dg.Definitions(asset_checks=[check]))


def test_a_table_with_a_blocking_check_and_its_readers_are_left_to_the_sensors(yard, daemon):
    daemon.defs = with_check_on_silver(yard, blocking=True)
    yard.land("raw/a.csv", "n\n1\n")
    with daemon.running():
        has_rows(yard, "bronze.raw", 1)
        assert daemon.launch("sources") == ["silver.clean", "silver.copy"]


def test_the_schedule_runs_a_check_that_does_not_block(yard, daemon):
    daemon.defs = with_check_on_silver(yard, blocking=False)
    context = dg.build_schedule_context(daemon.instance, repository_def=daemon.defs.get_repository_def())
    (request,) = daemon.defs.resolve_schedule_def("medallion_schedule").evaluate_tick(context).run_requests
    assert not request.asset_selection
    assert [check.name for check in request.asset_check_keys] == ["mine"]


def continuous_ingest(yard, **target):
    return write_bundle(
        yard, task("audit"), target={"resources": {"pipelines": {"ingest": {"continuous": True}}}} | target
    )


def test_a_continuous_pipeline_gets_the_run_and_its_neighbour_the_sensors(yard, daemon):
    daemon.defs = definitions_of(yard, continuous_ingest(yard))
    yard.land("raw/a.csv", "n\n1\n")
    with daemon.running():
        has_rows(yard, "default.raw", 1)
    assert daemon.launch("sources") == ["default.total"]


@pytest.mark.parametrize(("target", "settings"), [({"mode": "development"}, {}), ({}, {"continuous": False})])
def test_development_mode_and_the_argument_turn_a_continuous_pipeline_off(yard, target, settings):
    defs = definitions_of(yard, continuous_ingest(yard, **target), **settings)
    assert "medallion_continuous" not in {each.name for each in defs.sensors}


def test_a_plain_run_of_a_continuous_pipeline_ends_and_says_how_to_go_on(yard):
    yard.land("raw/a.csv", "n\n1\n")
    done = yard.cli("run", continuous_ingest(yard), "--path", f"/Volumes/in={yard.folder / 'landing'}")
    assert done.exit_code == 0
    assert "add --continuous" in done.output


@pytest.mark.parametrize(
    ("tasks", "job_name"),
    [
        ([task("ingest"), task("report")], "medallion_job_nightly_continuous"),
        ([task("ingest"), task("report", "ingest")], "medallion_job_nightly"),
        ([task("ingest"), task("notebook")], "medallion_job_nightly"),
    ],
)
def test_a_continuous_job_is_one_run_unless_a_task_has_to_end(yard, tasks, job_name):
    defs = definitions_of(yard, write_bundle(yard, *tasks, continuous={"pause_status": "UNPAUSED"}))
    assert defs.resolve_sensor_def("medallion_job_nightly_continuous").job_name == job_name


def test_a_continuous_job_starts_out_stopped_in_development_mode(yard):
    defs = definitions_of(yard, write_bundle(yard, task("ingest"), continuous={}, target={"mode": "development"}))
    status = defs.resolve_sensor_def("medallion_job_nightly_continuous").default_status
    assert status == dg.DefaultSensorStatus.STOPPED


def test_continuous_is_refused_if_jobs_update_every_table(yard):
    bundle = write_bundle(yard, task("ingest"), task("report"), task("audit"))
    with pytest.raises(DefinitionError, match="has no table to update"):
        definitions_of(yard, bundle, continuous=True)
