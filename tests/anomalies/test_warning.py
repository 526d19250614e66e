"""`no_anomalies` as the built-in warning: what it notices, where that shows, and what clears it."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import medallion_assets as ma
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history
from harness import failed, result
from medallion_assets.cli.serving.update_lines import UpdateLines
from medallion_assets.service.status import status_of

PIPELINE = """
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing/raw"))

    @ma.silver(inputs=[raw], schema="flight STRING, carrier STRING, distance INT, arr_delay INT")
    def flights(raw):
        return raw

    defs = ma.definitions([flights])
"""
# Each story's faults, and the column and the kind of anomaly that has to be named first.
STORIES = {
    "all NULL": ({"nulls": 1}, "arr_delay", "nulls"),
    "30% of the rows": ({"rows": 60}, None, "rows"),
    "five times the rows": ({"rows": 1000}, None, "rows"),
    "metres for miles": ({"distance_unit": 1609}, "distance", "scale"),
    "a renamed column": ({"delay_header": "arrival_delay"}, "arr_delay", "nulls"),
    "the renamed column again": ({"delay_header": "arrival_delay"}, "arr_delay", "nulls"),
}


@pytest.fixture(scope="module")
def stories(new_yard):
    """A pipeline with no declaration, which has loaded a history, then each story, and then a clean day."""
    yard = new_yard()
    pipeline = yard.write("pipeline.py", PIPELINE)
    land_history(yard)
    assert "no_anomalies" not in yard.cli("run", pipeline).stdout
    files = {name: land_day(yard, day, **STORIES[name][0]) for day, name in enumerate(STORIES, FIRST_NEW_DAY)}
    run = yard.cli("run", pipeline)
    land_day(yard, 20)
    clean_run = yard.cli("run", pipeline)
    status = yard.cli("status", pipeline, "--json")
    table = json.loads(status.stdout)["tables"]["silver.flights"]
    return SimpleNamespace(**locals())


@pytest.mark.parametrize("story", STORIES)
def test_a_fault_that_no_rule_names_is_named(stories, story):
    _, column, kind = STORIES[story]
    (delivery,) = [each for each in stories.table["anomalies"] if each["delivery"].endswith(stories.files[story])]
    first = delivery["anomalies"][0]
    assert (first["column"], first["kind"]) == (column, kind)
    assert first["message"] in stories.run.stdout


def test_the_table_is_not_ok_after_a_later_clean_delivery(stories):
    assert stories.table["state"] == "anomalies"
    assert len(stories.table["anomalies"]) == len(STORIES)
    assert f"no_anomalies: {len(STORIES)} (warn)" in stories.clean_run.stdout


def test_a_warning_changes_no_exit_status(stories):
    assert stories.run.exit_code == 0
    assert stories.status.exit_code == 0


def test_status_has_the_sentence_and_the_ways_on(stories):
    shown = stories.yard.cli("status", stories.pipeline).stdout
    assert "arr_delay is NULL in 100% of" in shown
    assert "medallion accept PIPELINE silver.flights" in shown


def test_the_report_has_the_sentence(stories):
    page = stories.yard.folder / "report.html"
    stories.yard.cli("report", stories.pipeline, "--out", page)
    assert "arr_delay is NULL in 100% of" in page.read_text()


def test_a_dry_run_accepts_nothing(stories):
    yard = stories.yard
    before = yard.versions()
    shown = yard.cli("accept", stories.pipeline, "flights", "--all", "--reason", "fine", "--dry-run")
    assert f"accepted {len(STORIES)} deliveries" in shown.stdout
    assert yard.versions() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flights", "2013-03-11.csv"], "Say why, with --reason"),
        (["flights", "--reason", "r"], "Name the files, or give --all"),
        (["raw", "2013-03-11.csv", "--reason", "r"], "bronze.raw is not checked for anomalies"),
        (["flights", "2031-03-11.csv", "--reason", "r"], "has no delivery '2031-03-11.csv'"),
    ],
)
def test_a_wrong_acceptance_is_refused(stories, arguments, message):
    refused = stories.yard.cli("accept", stories.pipeline, *arguments)
    assert refused.exit_code != 0
    assert message in refused.output
    assert "Did you mean" not in refused.output, "a file with a similar name is another delivery"


def test_accepting_a_normal_delivery_changes_nothing(stories):
    shown = stories.yard.cli("accept", stories.pipeline, "flights", "2013-03-01.csv", "--reason", "r", "--json")
    table = json.loads(shown.stdout)["tables"]["silver.flights"]
    assert table["status"] == "unchanged"
    assert table["message"].startswith("no anomaly to accept in")


def test_an_acceptance_lists_the_anomalies_that_remain(stories):
    first, *others = (each["delivery"] for each in stories.table["anomalies"])
    shown = stories.yard.cli("accept", stories.pipeline, "flights", first, "--reason", "r", "--dry-run").stdout
    assert f"no_anomalies: {len(others)} (warn)" in shown
    assert all(Path(name).name in shown for name in others)


@pytest.fixture
def warned(yard):
    """The name of a delivery that is all NULL, and that has been published with a warning."""
    land_history(yard)
    file = land_day(yard, FIRST_NEW_DAY, nulls=1)
    assert open_deliveries(yard) == 1
    return file


def open_deliveries(yard, *rules, **settings):
    """Update the table, and return how many of its deliveries have anomalies that nobody has accepted."""
    return failed(yard.update(flights(yard, *rules), **settings)["silver.flights"]).get("no_anomalies", 0)


def accept(yard, file, **options):
    outcome = yard.recover([flights(yard)], "accept", "silver.flights", deliveries=[file], **options)["silver.flights"]
    assert outcome.status == "updated", outcome.message


def test_an_acceptance_is_recorded_outlives_a_full_refresh_and_can_be_undone(yard, warned):
    accept(yard, warned, by="Kari", reason="a strike")
    assert yard.rows("silver.flights_fixes", "action decided_by reason") == [("accept", "Kari", "a strike")]
    assert open_deliveries(yard) == 0
    assert open_deliveries(yard, full_refresh=["bronze.raw", "silver.flights"]) == 0
    accept(yard, warned, undo=True)
    assert open_deliveries(yard) == 1


def test_an_anomaly_becomes_the_new_normal_only_when_it_is_accepted(yard):
    land_history(yard)
    assert open_deliveries(yard) == 0
    for day in range(FIRST_NEW_DAY, FIRST_NEW_DAY + 12):
        file = land_day(yard, day, rows=1000)
    assert open_deliveries(yard) == 12
    accept(yard, file)
    land_day(yard, FIRST_NEW_DAY + 12, rows=1000)
    assert open_deliveries(yard) == 11


def test_a_withdrawal_clears_the_warning(yard, warned):
    outcomes = yard.recover([flights(yard)], "withdraw", "bronze.raw", file=warned)
    assert failed(outcomes["silver.flights"]) == {}


def test_an_edit_of_the_settings_clears_the_warning_with_no_full_refresh(yard, warned):
    assert open_deliveries(yard, ma.expect_stable(enabled=False)) == 0
    assert open_deliveries(yard, ma.expect_stable(ignore="distance")) == 1
    outcome = yard.update(flights(yard, ma.expect_stable(skip=["nulls"])))["silver.flights"]
    assert failed(outcome) == {}
    assert outcome.refresh == "incremental"
    assert result(outcome, "definition_unchanged").passed


def test_continuous_mode_says_each_sentence_once(yard, warned):
    lines, outcome = UpdateLines(), yard.update(flights(yard))["silver.flights"]
    assert "arr_delay is NULL in 100%" in lines.of(outcome, 0)[0].text
    assert lines.of(outcome, 0) == []


def test_a_sentence_loses_its_values_as_soon_as_its_column_is_marked_sensitive(stories):
    run = stories.yard.context(flights(stories.yard, sensitive=["distance"]))
    deliveries = status_of(run.lake, run.pipeline.nodes["silver.flights"]).anomalies
    (in_metres,) = [each for each in deliveries if each.name.endswith(stories.files["metres for miles"])]
    assert in_metres.summary(with_values=True) == in_metres.summary(with_values=False)
