"""Runs that are cancelled or killed."""

import time

import dagster as dg
import pytest

import medallion_assets as ma
from medallion_assets.orchestration import liveness


@pytest.fixture
def told(yard, daemon):
    told = []
    daemon.defs = yard.definitions(yard.bronze(), alerts=ma.Alerts(callback=told.append))
    yard.land("raw/a.csv", "n\n1")
    return told


def start(daemon):
    """The run that the landing sensor asks for, left at its start."""
    (request,) = daemon.tick("landing").run_requests
    return daemon.instance.create_run_for_job(
        daemon.defs.resolve_job_def("medallion_ingest"),
        status=dg.DagsterRunStatus.STARTED,
        tags=request.tags,
        asset_selection=set(request.asset_selection),
    )


def test_a_cancelled_run_does_not_use_up_the_try(yard, daemon, told):
    run = start(daemon)
    assert daemon.tick("landing").skip_message == "bronze.raw is being updated."
    daemon.instance.report_run_canceled(run)
    assert daemon.launch("landing") == ["bronze.raw"]
    assert yard.rows("bronze.raw", "n") == ["1"]


def test_a_table_that_ends_every_run_comes_to_rest(daemon, told):
    for _ in range(3):
        daemon.instance.report_run_failed(start(daemon))
    assert "launched without result" in daemon.tick("landing").skip_message


def test_a_run_whose_heartbeat_has_stopped_is_failed_told_and_done_again(daemon, told, monkeypatch):
    run = start(daemon)
    daemon.instance.add_run_tags(run.run_id, {"medallion/heartbeat": run.run_id})
    monkeypatch.setattr(liveness, "_DEAD_SECONDS", 0)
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
