"""Our executor runs the steps of independent tables side by side, and every other step alone."""

import os
import signal
import threading
import time

import dagster as dg
import pytest

import medallion_assets as ma
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import refresh_tables
from medallion_assets.orchestration.runtime.executor_internals import execute_side_by_side
from medallion_assets.service.project import Overrides
from medallion_resources.delta.update import Update


@pytest.fixture
def tables(yard):
    for name in "ab":
        yard.land(f"{name}/1.csv", "n\n1")
    return [yard.bronze(name) for name in "ab"]


@pytest.fixture
def before_commit(monkeypatch):
    """Call it with a function, which each update then calls before its commit."""
    commit = Update.commit

    def install(function):
        def commit_later(*arguments):
            function()
            commit(*arguments)

        monkeypatch.setattr(Update, "commit", commit_later)

    return install


def run(yard, tables, *assets, width=2):
    defs = dg.Definitions.merge(yard.definitions(*tables, side_by_side=width), dg.Definitions(assets=assets))
    return refresh_tables(OpenedPipeline(defs), Overrides(), (), (), lambda *_: None)


def test_two_steps_overlap_and_each_reports_its_own_table(yard, daemon, tables, before_commit):
    before_commit(threading.Barrier(2, timeout=30).wait)
    job = yard.definitions(*tables, side_by_side=2).resolve_job_def("medallion_refresh")
    result = execute_side_by_side(job, {}, daemon.instance, None)
    logged = daemon.instance.all_logs(result.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
    steps = {entry.dagster_event.asset_key: entry.step_key for entry in logged}
    assert job.executor_def.name == "medallion"
    assert result.success
    assert [steps[table.key][-1] for table in tables] == ["a", "b"]


def test_a_width_of_one_starts_no_thread(yard, tables, before_commit):
    threads = set()
    before_commit(lambda: threads.add(threading.current_thread()))
    run(yard, tables, width=1)
    assert threads == {threading.current_thread()}


def test_a_users_asset_runs_alone_in_the_main_thread(yard, tables):
    seen = []

    @dg.asset(deps=[tables[0].key])
    def report():
        seen.append(threading.current_thread())
        seen.extend(thread for thread in threading.enumerate() if thread.name == "medallion-update")

    assert run(yard, tables, report).errors == []
    assert seen == [threading.current_thread()]


def test_a_step_is_retried_by_its_policy(yard, tables):
    attempts = []

    @dg.asset(deps=[tables[0].key], retry_policy=dg.RetryPolicy(max_retries=1, delay=0.01))
    def flaky():
        attempts.append(1)
        assert len(attempts) == 2

    assert run(yard, tables, flaky).errors == []
    assert len(attempts) == 2


def test_ctrl_c_interrupts_every_table_under_way(yard, tables, before_commit):
    barrier = threading.Barrier(2, action=lambda: os.kill(os.getpid(), signal.SIGINT), timeout=30)

    def wait_for_the_interrupt():
        barrier.wait()
        for _ in range(3000):
            time.sleep(0.01)

    before_commit(wait_for_the_interrupt)
    outcomes = run(yard, [*tables, ma.gold(name="after", inputs=[tables[0]])(lambda rows: rows)]).outcomes
    assert outcomes["bronze.a"].message == "bronze.a was interrupted. Run again to go on."
    assert outcomes["bronze.b"].message == "bronze.b was interrupted. Run again to go on."
    assert outcomes["gold.after"].status == "skipped"
    assert not (yard.lake / "bronze").exists()
