"""Runs that are cancelled or killed."""

import datetime as dt
import time
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.storage.runs.schema import RunsTable

import medallion_assets as ma
from medallion_assets.orchestration.runtime import liveness


@pytest.fixture
def told(yard, daemon):
    told = []
    daemon.defs = yard.definitions(yard.bronze(), alerts=ma.Alerts(callback=told.append))
    yard.land("raw/a.csv", "n\n1")
    return told


def start(daemon, status=dg.DagsterRunStatus.STARTED):
    """The run that the landing sensor asks for, left at its start."""
    (request,) = daemon.tick("landing").run_requests
    return daemon.instance.create_run_for_job(
        daemon.defs.resolve_job_def("medallion_ingest"),
        status=status,
        tags=request.tags,
        asset_selection=set(request.asset_selection),
    )


def let_pass(monkeypatch, minutes):
    monkeypatch.setattr(liveness, "time", SimpleNamespace(time=lambda: time.time() + 60 * minutes))


def store_times_in_zone(daemon, hours):
    """Rewrite the runs' times as a Postgres server has them whose zone is this far east of UTC."""
    local = dt.datetime.now(dt.UTC).replace(tzinfo=None) + dt.timedelta(hours=hours)
    with daemon.instance.run_storage.connect() as connection:
        connection.execute(RunsTable.update().values(create_timestamp=local, update_timestamp=local))


def test_a_cancelled_run_does_not_use_up_the_try(yard, daemon, told):
    run = start(daemon)
    assert daemon.tick("landing").skip_message == "bronze.raw is being updated."
    daemon.instance.report_run_canceled(run)
    assert daemon.launch("landing") == ["bronze.raw"]
    assert yard.rows("bronze.raw", "n") == ["1"]


def test_a_table_that_ends_every_run_comes_to_rest(daemon, told):
    for _ in range(3):
        daemon.instance.report_run_failed(start(daemon))
    assert "still not updated after the runs launched for it" in daemon.tick("landing").skip_message


def test_a_run_whose_heartbeat_has_stopped_is_failed_told_and_done_again(daemon, told, monkeypatch):
    run = start(daemon)
    daemon.instance.add_run_tags(run.run_id, {"medallion/heartbeat": f"{run.run_id} {int(time.time())}"})
    let_pass(monkeypatch, minutes=4)
    assert daemon.launch("landing") == ["bronze.raw"]
    assert daemon.instance.get_run_by_id(run.run_id).is_failure
    daemon.tick("alerts")
    assert [alert.run_id for alert in told] == [run.run_id]


def test_a_long_run_with_a_heartbeat_is_left_alone(daemon, told, monkeypatch):
    monkeypatch.setattr(liveness, "_BEAT_SECONDS", 0.1)
    monkeypatch.setattr(liveness, "_DEAD_SECONDS", 2)
    with liveness.heartbeat(daemon.instance, start(daemon)):
        time.sleep(2.5)
        assert daemon.launch("landing") == []


def test_a_healthy_run_is_left_alone_on_a_database_west_of_utc(daemon, told):
    run = start(daemon)
    with liveness.heartbeat(daemon.instance, run):
        store_times_in_zone(daemon, -8)
        assert daemon.launch("landing") == []
    assert not daemon.instance.get_run_by_id(run.run_id).is_failure


def test_a_dead_run_is_noticed_on_a_database_east_of_utc(daemon, told, monkeypatch):
    run = start(daemon)
    with liveness.heartbeat(daemon.instance, run):
        store_times_in_zone(daemon, 9)
        let_pass(monkeypatch, minutes=4)
        assert liveness.live_runs(daemon.instance) == []
    assert daemon.instance.get_run_by_id(run.run_id).is_failure


@pytest.mark.parametrize("hours", [-8, 9])
def test_killed_runs_are_told_and_tried_again_in_any_zone_of_the_database(daemon, told, hours):
    killed = []
    for _ in range(2):
        killed.append(start(daemon))
        daemon.instance.report_run_failed(killed[-1])
        store_times_in_zone(daemon, hours)
        daemon.tick("alerts")
    assert [alert.run_id for alert in told] == [run.run_id for run in killed]


def test_a_run_that_is_slow_to_start_is_waited_for(daemon, told, monkeypatch):
    start(daemon, dg.DagsterRunStatus.STARTING)
    let_pass(monkeypatch, minutes=45)
    assert daemon.tick("landing").skip_message == "bronze.raw is being updated."


def test_a_run_that_never_starts_does_not_hold_its_tables_for_ever(daemon, told, monkeypatch):
    start(daemon, dg.DagsterRunStatus.STARTING)
    let_pass(monkeypatch, minutes=61)
    assert daemon.launch("landing") == ["bronze.raw"]
