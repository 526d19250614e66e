"""`no_anomalies` as Dagster's check, in alerts and in sensors, and the job that accepts a delivery."""

import medallion_assets as ma
from daemons import values
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history


def test_the_check_stays_red_and_alerts_once_until_the_job_accepts_the_delivery(yard, daemon):
    told = []
    daemon.defs = yard.definitions(flights(yard), alerts=ma.Alerts(callback=told.append))
    land_history(yard)
    file = land_day(yard, FIRST_NEW_DAY, distance_unit=1609)
    for _ in range(2):
        assert daemon.run().success
        daemon.tick("alerts")
    check = daemon.check("silver.flights", "no_anomalies")
    assert not check.passed
    assert check.severity.value == "WARN"
    assert file in values(check)["note"]

    (alert,) = told
    line = alert.body.splitlines()[0]
    assert line.startswith("silver.flights: distance")
    assert line.removeprefix("silver.flights: ") not in values(check)["note"], "only the note quotes distances"

    assert daemon.submit("accept", table="flights", files=[file], reason="metres from now on").success
    assert daemon.check("silver.flights", "no_anomalies").passed


def test_a_blocked_table_alerts_and_the_sensor_goes_on_after_an_edit_of_the_settings(yard, daemon):
    told = []
    table = flights(yard, ma.expect_stable(on_violation="fail"))
    daemon.defs = yard.definitions(table, alerts=ma.Alerts(callback=told.append))
    land_history(yard)
    land_day(yard, FIRST_NEW_DAY, nulls=1)
    assert not daemon.run().success
    daemon.tick("alerts")
    assert "arr_delay is NULL in 100%" in told[0].body
    assert daemon.check("silver.flights", "no_anomalies").severity.value == "ERROR"
    assert daemon.launch("sources") == []

    daemon.defs = yard.definitions(flights(yard, ma.expect_stable(on_violation="fail", ignore="arr_delay")))
    assert daemon.launch("sources") == ["silver.flights"]
    assert daemon.check("silver.flights", "no_anomalies").passed
