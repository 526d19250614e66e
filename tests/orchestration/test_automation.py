import datetime as dt
import http.server
import json
import threading
import time

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from harness import silver


class Daemon:
    """Ticks sensors as Dagster's daemon does, and runs what they ask for."""

    def __init__(self, instance):
        self.instance, self.cursors, self.defs = instance, {}, None

    def tick(self, name):
        sensor = self.defs.resolve_sensor_def(f"medallion_{name}")
        with dg.build_sensor_context(self.instance, self.cursors.get(name), definitions=self.defs) as context:
            ticked = sensor.evaluate_tick(context)
        self.cursors[name] = ticked.cursor
        return ticked

    def launch(self, name):
        """The tables that the sensor ran."""
        tables = []
        for request in self.tick(name).run_requests:
            self.run({"landing": "ingest", "sources": "transform"}[name], request.asset_selection, request.tags)
            tables += [".".join(key.path) for key in request.asset_selection if "quarantine" not in key.path[1]]
        return tables

    def run(self, job="refresh", selection=None, tags=None):
        config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        job = self.defs.resolve_job_def(f"medallion_{job}")
        return job.execute_in_process(config, self.instance, raise_on_error=False, asset_selection=selection, tags=tags)


@pytest.fixture
def daemon():
    with dg.instance_for_test() as instance:
        yield Daemon(instance)


def test_everything_runs_by_default(yard):
    defs = yard.definitions(silver(yard.bronze()), schedule="0 6 * * *", timezone="Europe/Oslo")
    assert {each.default_status.value for each in [*defs.sensors, *defs.schedules]} == {"RUNNING"}
    assert (defs.schedules[0].cron_schedule, defs.schedules[0].execution_timezone) == ("0 6 * * *", "Europe/Oslo")


def test_sensors_launch_for_new_input_only_and_do_not_retry_in_a_loop(yard, daemon, no_engine):
    def define(condition):
        daemon.defs = yard.definitions(
            silver(yard.bronze(), ma.expect_or_fail("rule", condition)), silver("ext.t", name="copy")
        )

    define("n > 0")
    assert daemon.launch("landing") == daemon.launch("sources") == []
    yard.land("raw/a.csv", "n\n-1")
    yard.land("raw/broken.csv", b"n\n\xff")
    yard.land("raw/growing.csv", "n\n2").touch()
    assert (daemon.launch("landing"), yard.rows("bronze.raw", "n")) == (["bronze.raw"], ["-1"])
    (yard.folder / "landing/raw/growing.csv").unlink()
    assert (daemon.launch("sources"), yard.exists("silver.clean")) == (["silver.clean"], False)
    write_deltalake(yard.lake / "ext/t", pa.table({"n": [1]}))
    assert (daemon.launch("landing"), daemon.launch("sources")) == ([], ["silver.copy"])
    define("n != 0")
    assert (daemon.launch("sources"), yard.rows("silver.clean", "n")) == (["silver.clean"], ["-1"])
    assert daemon.launch("sources") == []
    yard.sql("DROP TABLE silver.copy PURGE")
    assert daemon.launch("sources") == ["silver.copy"]
    no_engine()
    assert daemon.launch("landing") == daemon.launch("sources") == []


def test_triggers_do_not_pile_up(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze())
    yard.land("raw/a.csv", "n\n1")
    running = daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("medallion_refresh"))
    with dg.build_schedule_context(daemon.instance) as context:
        assert not daemon.defs.schedules[0].evaluate_tick(context).run_requests
    assert daemon.launch("landing") == []
    daemon.instance.report_run_failed(running)
    assert daemon.launch("landing") == ["bronze.raw"]


def test_freshness_is_not_renewed_by_an_empty_run_or_a_full_refresh(yard, daemon):
    told = []
    raw = yard.bronze()
    by_arrival = silver(raw, freshness=dt.timedelta(seconds=0.5))
    by_column = silver(raw, name="dated", schema="day DATE", freshness=dt.timedelta(days=3), freshness_column="day")
    daemon.defs = yard.definitions(by_arrival, by_column, alerts=ma.Alerts(callback=told.append))
    yard.land("raw/a.csv", f"day\n{dt.date.today()}")
    yard.update(raw)
    time.sleep(0.5)
    yard.update(by_arrival, by_column)
    yard.update(raw, full_refresh=["bronze.raw"])
    fresh = {
        c.asset_key.path[1]: c.passed for c in daemon.run().get_asset_check_evaluations() if c.check_name == "fresh"
    }
    assert fresh == {"clean": False, "dated": True}
    assert [len(daemon.tick("freshness").asset_events) for _ in range(2)] == [1, 0]
    daemon.tick("alerts")
    daemon.tick("alerts")
    assert [alert.body.splitlines()[0].partition(" (")[0] for alert in told] == ["silver.clean is stale"]


def test_alerts_are_told_once_retried_and_hold_no_values_or_secrets(yard, daemon, capfd):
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
    alerts = ma.Alerts(f"json://127.0.0.1:{server.server_port}/s3cr3t")
    rules = (
        ma.expect_or_drop("known", "t != 'private'"),
        ma.expect("quiet", "false"),
        ma.expect_or_fail("stop", "t != 'halt'"),
    )
    daemon.defs = yard.definitions(silver(yard.bronze(), *rules), alerts=alerts)

    def run_and_tell():
        run = daemon.run()
        for _ in range(3):
            daemon.tick("alerts")
        return run

    yard.land("raw/a.csv", "t\nprivate\nfine")
    yard.land("raw/b.csv", b"t\n\xff")
    run = run_and_tell()
    run_and_tell()
    (message,) = received
    assert "silver.clean: quarantined by 'known' (1 of 2)" in message
    assert "b.csv is held back" in message
    assert message.endswith(f"/runs/{run.run_id}")
    yard.land("raw/c.csv", "t,extra\nhalt,1")
    run_and_tell()
    run_and_tell()
    server.shutdown()
    assert len(received) == 2
    assert "the update failed on 'stop' (1 of 1)" in received[1]
    assert "new: extra" in received[1]
    assert not any(word in text for word in ("private", "halt", "quiet") for text in received)
    assert "s3cr3t" not in repr(alerts) + daemon.cursors["alerts"] + "".join(capfd.readouterr())
