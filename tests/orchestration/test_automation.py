import datetime as dt
import http.server
import json
import threading
import time
from types import SimpleNamespace

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from daemons import Daemon
from harness import silver


@pytest.fixture
def scheduled(yard):
    return yard.definitions(silver(yard.bronze()), schedule="0 6 * * *", timezone="Europe/Oslo")


def test_everything_runs_by_default(scheduled):
    assert {each.default_status.value for each in [*scheduled.sensors, *scheduled.schedules]} == {"RUNNING"}


def test_the_schedule_follows_the_pipelines_time_zone(scheduled):
    assert scheduled.schedules[0].cron_schedule == "0 6 * * *"
    assert scheduled.schedules[0].execution_timezone == "Europe/Oslo"


def define(yard, daemon, condition="n > 0"):
    daemon.defs = yard.definitions(
        silver(yard.bronze(), ma.expect_or_fail("rule", condition)), silver("ext.t", name="copy")
    )


def test_sensors_launch_nothing_without_input(yard, daemon):
    define(yard, daemon)
    assert daemon.launch("landing") == daemon.launch("sources") == []


@pytest.fixture(scope="module")
def sensed(new_yard):
    """What the sensors launch as files land, a rule fails, a source appears, the rule is mended and a table dropped."""
    yard = new_yard()
    with dg.instance_for_test() as instance:
        daemon = Daemon(instance)
        seen = SimpleNamespace(yard=yard, daemon=daemon)
        define(yard, daemon)
        daemon.launch("landing")
        daemon.launch("sources")

        yard.land("raw/a.csv", "n\n-1")
        yard.land("raw/broken.csv", b"n\n\xff")
        yard.land("raw/growing.csv", "n\n2").touch()
        seen.for_files = daemon.launch("landing")
        seen.bronze_rows = yard.rows("bronze.raw", "n")
        (yard.folder / "landing/raw/growing.csv").unlink()

        seen.after_failure = daemon.launch("sources")
        seen.silver_exists = yard.exists("silver.clean")

        write_deltalake(yard.lake / "ext/t", pa.table({"n": [1]}))
        seen.for_held_file = daemon.launch("landing")
        seen.for_new_source = daemon.launch("sources")

        define(yard, daemon, "n != 0")
        seen.for_mended_rule = daemon.launch("sources")
        seen.silver_rows = yard.rows("silver.clean", "n")
        seen.after_mended_rule = daemon.launch("sources")

        yard.sql("DROP TABLE silver.copy PURGE")
        seen.for_dropped_table = daemon.launch("sources")
        yield seen


def test_the_landing_sensor_takes_the_files_that_have_settled_downstream_in_one_run(sensed):
    assert sensed.for_files == ["bronze.raw", "silver.clean"]
    assert sensed.bronze_rows == ["-1"]


def test_a_file_that_is_held_back_is_not_retried_in_a_loop(sensed):
    assert sensed.for_held_file == []


def test_a_table_that_failed_in_that_run_is_not_launched_by_the_other_sensor(sensed):
    assert sensed.after_failure == []


def test_a_new_source_launches_its_reader_and_not_a_table_that_failed(sensed):
    assert sensed.silver_exists is False
    assert sensed.for_new_source == ["silver.copy"]


def test_a_mended_rule_launches_its_table_once(sensed):
    assert sensed.for_mended_rule == ["silver.clean"]
    assert sensed.silver_rows == ["-1"]
    assert sensed.after_mended_rule == []


def test_a_dropped_table_is_built_again(sensed):
    assert sensed.for_dropped_table == ["silver.copy"]


def test_idle_sensors_launch_nothing_and_need_no_engine(sensed, no_engine):
    no_engine()
    assert sensed.daemon.launch("landing") == sensed.daemon.launch("sources") == []


def test_triggers_do_not_pile_up(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze())
    yard.land("raw/a.csv", "n\n1")
    running = daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("medallion_refresh"))
    with dg.build_schedule_context(daemon.instance) as context:
        assert not daemon.defs.schedules[0].evaluate_tick(context).run_requests
    assert daemon.launch("landing") == []
    daemon.instance.report_run_failed(running)
    assert daemon.launch("landing") == ["bronze.raw"]


@pytest.fixture(scope="module")
def aged(new_yard):
    """A file gets too old by its arrival, not by its column. A full refresh, an empty run and sensor ticks follow."""
    yard, told = new_yard(), []
    raw = yard.bronze()
    by_arrival = silver(raw, freshness=dt.timedelta(seconds=0.5))
    by_column = silver(raw, name="dated", schema="day DATE", freshness=dt.timedelta(days=3), freshness_column="day")
    yard.land("raw/a.csv", f"day\n{dt.date.today()}")
    yard.update(raw)
    time.sleep(0.5)
    yard.update(by_arrival, by_column)
    yard.update(raw, full_refresh=["bronze.raw"])
    with dg.instance_for_test() as instance:
        daemon = Daemon(instance)
        daemon.defs = yard.definitions(by_arrival, by_column, alerts=ma.Alerts(callback=told.append))
        checks = daemon.run().get_asset_check_evaluations()
        events_per_tick = [len(daemon.tick("freshness").asset_events) for _ in range(2)]
        daemon.tick("alerts")
        daemon.tick("alerts")
    return SimpleNamespace(checks=checks, events_per_tick=events_per_tick, told=told)


def test_freshness_is_not_renewed_by_an_empty_run_or_a_full_refresh(aged):
    fresh = {c.asset_key.path[1]: c.passed for c in aged.checks if c.check_name == "fresh"}
    assert fresh == {"clean": False, "dated": True}


def test_the_freshness_sensor_does_not_repeat_itself(aged):
    assert aged.events_per_tick == [1, 0]


def test_a_stale_table_is_told_once(aged):
    assert [alert.body.splitlines()[0].partition(" (")[0] for alert in aged.told] == ["silver.clean is stale"]


@pytest.fixture
def hook():
    """A webhook that fails its first request, and keeps the messages of the others."""
    received, answers = [], [500]

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
            self.send_response(status := answers.pop() if answers else 200)
            self.end_headers()
            received.extend([body] if status == 200 else [])

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Hook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield SimpleNamespace(alerts=ma.Alerts(f"json://127.0.0.1:{server.server_port}/s3cr3t"), received=received)
    server.shutdown()


def run_and_tell(daemon):
    run = daemon.run()
    for _ in range(3):
        daemon.tick("alerts")
    return run


@pytest.fixture
def alerted_run(yard, daemon, hook):
    """A run that quarantines a row and holds back a file."""
    rules = (
        ma.expect_or_drop("known", "t != 'private'"),
        ma.expect("quiet", "false"),
        ma.expect_or_fail("stop", "t != 'halt'"),
    )
    daemon.defs = yard.definitions(silver(yard.bronze(), *rules), alerts=hook.alerts)
    yard.land("raw/a.csv", "t\nprivate\nfine")
    yard.land("raw/b.csv", b"t\n\xff")
    return run_and_tell(daemon)


def test_an_alert_is_retried_and_told_once(daemon, hook, alerted_run):
    run_and_tell(daemon)
    (message,) = hook.received
    assert "silver.clean: quarantined by 'known' (1 of 2)" in message
    assert "b.csv is held back" in message
    assert message.endswith(f"/runs/{alerted_run.run_id}")


def test_a_later_failure_is_told_once_without_values_or_secrets(capfd, yard, daemon, hook, alerted_run):
    """capfd comes first, so that it also sees what the other fixtures print."""
    yard.land("raw/c.csv", "t,extra\nhalt,1")
    run_and_tell(daemon)
    run_and_tell(daemon)
    assert len(hook.received) == 2
    assert "the update failed on 'stop' (1 of 1)" in hook.received[1]
    assert "c.csv has other columns" in hook.received[1]
    assert not any(word in text for word in ("private", "halt", "quiet", "extra") for text in hook.received)
    assert "s3cr3t" not in repr(hook.alerts) + daemon.cursors["alerts"] + "".join(capfd.readouterr())


@pytest.fixture
def gated(yard, daemon):
    """`silver.clean` runs after `silver.gate`, which has failed on a file that both read."""
    raw = yard.bronze()
    gate = silver(raw, ma.expect_or_fail("positive", "n > 0"), name="gate")
    daemon.defs = yard.definitions(table := silver(raw, deps=[gate]))
    yard.land("raw/good.csv", "n\n1")
    daemon.run()
    yard.land("raw/bad.csv", "n\n-1")
    daemon.run()
    return table


def test_the_sensor_says_that_a_failed_table_holds_back_the_next(yard, daemon, gated):
    assert daemon.launch("sources") == []
    assert daemon.tick("sources").skip_message.endswith("silver.clean waits for silver.gate, which has failed.")
    assert yard.rows("silver.clean", "n") == ["1"]


def test_a_table_that_is_run_alone_waits_for_a_failed_one(yard, daemon, gated):
    daemon.run(selection=[gated.key])
    assert yard.rows("silver.clean", "n") == ["1"]


def test_the_sensor_goes_on_once_the_failed_table_has_succeeded(yard, daemon, gated):
    daemon.launch("sources")
    gate = silver(raw := yard.bronze(), name="gate")
    daemon.defs = yard.definitions(silver(raw, deps=[gate]))
    daemon.run(selection=[gate.key])
    assert daemon.launch("sources") == ["silver.clean"]
    assert yard.rows("silver.clean", "n") == ["-1", "1"]


def test_the_sensor_waits_while_a_table_in_deps_is_being_updated(yard, daemon):
    raw, gate = yard.bronze(), yard.bronze("gate")
    daemon.defs = yard.definitions(silver(raw, deps=[gate]))
    yard.land("gate/a.csv", "n\n1")
    yard.land("raw/a.csv", "n\n1")
    daemon.run("ingest")
    other = daemon.instance.add_run(dg.DagsterRun("other", asset_selection={gate.key}))
    daemon.instance.report_engine_event("It is alive.", other)
    assert daemon.tick("sources").skip_message == "silver.clean waits for bronze.gate, which is being updated."


def test_the_schedule_starts_with_the_users_own_unpartitioned_assets(yard, daemon):
    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["a"]))
    def by_day():
        raise AssertionError

    @dg.asset(deps=[by_day])
    def download():
        yard.land("raw/a.csv", "n\n1")

    raw = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"), deps=[download])
    daemon.defs = dg.Definitions.merge(yard.definitions(silver(raw)), dg.Definitions([by_day, download]))
    context = dg.build_schedule_context(daemon.instance, repository_def=daemon.defs.get_repository_def())
    (request,) = daemon.defs.resolve_schedule_def("medallion_schedule").evaluate_tick(context).run_requests
    assert daemon.run("refresh", request.asset_selection, request.tags).success
    assert yard.rows("silver.clean", "n") == ["1"]


def test_the_schedule_leaves_another_pipelines_tables_to_it(yard):
    theirs = yard.definitions(yard.bronze(), name="theirs")
    defs = dg.Definitions.merge(yard.definitions(silver("bronze.raw")), theirs)
    keys = defs.resolve_job_def("medallion_refresh").asset_layer.selected_asset_keys
    assert keys == {dg.AssetKey(["silver", "clean"])}


def test_the_jobs_use_the_executor_that_is_given(yard):
    defs = yard.definitions(silver(yard.bronze()), executor=dg.multiprocess_executor)
    assert defs.resolve_job_def("medallion_transform").executor_def.name == "multiprocess"


def test_the_lake_can_be_named_by_an_environment_variable(yard, daemon, monkeypatch):
    daemon.defs = ma.definitions([yard.bronze()], lake=dg.EnvVar("SALES_LAKE"))
    yard.land("raw/a.csv", "n\n1")
    assert not daemon.run().success
    monkeypatch.setenv("SALES_LAKE", str(yard.lake))
    daemon.run()
    assert yard.rows("bronze.raw", "n") == ["1"]


def test_a_broken_fail_rule_is_not_retried(yard, daemon):
    table = silver(yard.bronze(), ma.expect_or_fail("rule", "false"), retry_policy=dg.RetryPolicy(max_retries=2))
    daemon.defs = yard.definitions(table)
    yard.land("raw/a.csv", "n\n1")
    daemon.run()
    assert yard.sql("SELECT count(*) AS n FROM medallion.rule_results WHERE rule_name = 'rule'") == [{"n": 1}]


def test_a_withdrawal_does_not_tell_of_old_rows_again(yard, daemon):
    told = []
    table = silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"))
    daemon.defs = yard.definitions(table, alerts=ma.Alerts(callback=told.append))
    yard.land("raw/a.csv", "n\n-1")
    yard.land("raw/b.csv", "n\n1")
    run_and_tell(daemon)
    assert daemon.submit("withdraw", table="raw", file="b.csv").success
    daemon.tick("alerts")
    assert len(told) == 1


def test_a_constraint_is_named_in_the_alert_and_dropping_it_lets_the_sensor_go_on(yard, daemon):
    told = []
    daemon.defs = yard.definitions(silver(yard.bronze(), schema="n INT"), alerts=ma.Alerts(callback=told.append))
    yard.land("raw/a.csv", "n\n1")
    daemon.run()
    yard.sql("ALTER TABLE silver.clean ADD CONSTRAINT small CHECK (n < 5)")
    yard.land("raw/b.csv", "n\n9")
    run_and_tell(daemon)
    assert "failed on 'small_constraint' (1 of 1)" in told[0].body
    assert daemon.launch("sources") == []
    yard.sql("ALTER TABLE silver.clean DROP CONSTRAINT small")
    assert daemon.launch("sources") == ["silver.clean"]
