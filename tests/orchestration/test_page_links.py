"""Dagster's assets and checks, and the alerts, link to the pages of `medallion ui`."""

import pytest

import medallion_assets as ma
from harness import silver
from medallion_resources.errors import WrongSetting

TABLE_PAGE = "https://data.test/quality/tables/silver.clean"
QUARANTINE_PAGE = f"{TABLE_PAGE}/quarantine"


@pytest.fixture
def table(yard, monkeypatch):
    monkeypatch.setenv("MEDALLION_UI_URL", "https://me:s3cr3t@data.test/quality/?token=s3cr3t")
    yard.land("raw/a.csv", "n\n1\n-1")
    return silver(yard.bronze(), ma.expect_or_drop("positive", "CAST(n AS INT) > 0"))


def links_of_assets(defs):
    specs = defs.resolve_all_asset_specs()
    return {spec.key.path[-1]: spec.metadata["page"].url for spec in specs if "page" in spec.metadata}


def test_a_table_and_its_quarantine_link_to_their_pages_with_no_secret(yard, table):
    links = links_of_assets(yard.definitions(table))
    assert links["clean"] == TABLE_PAGE
    assert links["clean_quarantine"] == QUARANTINE_PAGE


def test_the_check_and_the_alert_about_held_rows_link_to_the_quarantine(yard, table, daemon):
    alerts = []
    daemon.defs = yard.definitions(table, alerts=ma.Alerts(callback=alerts.append))
    (check,) = [each for each in daemon.run().get_asset_check_evaluations() if each.check_name == "positive"]
    daemon.tick("alerts")
    assert check.metadata["page"].url == QUARANTINE_PAGE
    assert alerts[0].body.splitlines()[0] == f"silver.clean: quarantined by 'positive' (1 of 2). {QUARANTINE_PAGE}"


def test_an_alert_links_to_dagster_at_the_address_that_medallion_dev_sets(yard, table, daemon, monkeypatch):
    monkeypatch.setenv("MEDALLION_DAGSTER_URL", "http://127.0.0.1:3417")
    alerts = []
    daemon.defs = yard.definitions(table, alerts=ma.Alerts(callback=alerts.append))
    daemon.run()
    daemon.tick("alerts")
    assert "http://127.0.0.1:3417/runs/" in alerts[0].body


def test_without_the_setting_there_are_no_links(yard, table, monkeypatch):
    monkeypatch.delenv("MEDALLION_UI_URL")
    assert links_of_assets(yard.definitions(table)) == {}


def test_a_setting_that_is_no_web_address_is_named(yard, table, monkeypatch):
    monkeypatch.setenv("MEDALLION_UI_URL", "data.test")
    with pytest.raises(WrongSetting, match="MEDALLION_UI_URL takes an address that starts with http"):
        yard.definitions(table)
