"""What `--select` means, in each command that has it."""

import json

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.selecting import selected_tables
from pipeline_files import pipeline


@pytest.fixture
def opened(yard):
    orders = silver(yard.bronze("raw"), name="orders")
    people = silver(yard.bronze("crm"), name="people")
    total = ma.gold(inputs=[orders, people], name="total")(lambda orders, people: orders)
    top = ma.gold(inputs=[total], name="hr.gold.top")(lambda total: total)
    return OpenedPipeline(yard.definitions(top))


@pytest.mark.parametrize(
    ("selectors", "tables"),
    [
        ("orders", "orders"),
        ("silver.*", "orders people"),
        ("*O*", "orders people total top"),
        ("hr.*.*", "top"),
        ("orders+", "orders total top"),
        ("+total", "raw crm orders people total"),
        ("+orders+", "raw orders total top"),
        ("1+total", "orders people total"),
        ("raw+2", "raw orders total"),
        ("bronze.*+1", "raw crm orders people"),
        ("+people top", "crm people top"),
    ],
)
def test_a_selector_means_these_tables(opened, selectors, tables):
    selected = selected_tables(opened, selectors.split())
    assert {name.rpartition(".")[2] for name in selected} == set(tables.split())


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("silvr.*", "No table of the pipeline matches"),
        ("ordrs+", "Did you mean"),
        ("", "takes one name or pattern"),
        ("+", "takes one name or pattern"),
        ("orders,people", "repeat the option"),
    ],
)
def test_a_selector_that_matches_nothing_is_an_error_also_beside_one_that_matches(opened, selector, message):
    with pytest.raises(ma.DefinitionError, match=message):
        selected_tables(opened, ["orders", selector])


def test_a_run_names_an_asset_of_ones_own_that_the_selection_leaves_out(yard):
    yard.land("raw/a.csv", "n\n1")
    path = yard.write(
        "pipeline.py",
        "import dagster as dg\nimport medallion_assets as ma\n"
        "extract = dg.asset(name='extract')(lambda: None)\n"
        "raw = ma.bronze('raw', ma.Files('landing/raw'), deps=[extract])\n"
        "defs = dg.Definitions.merge(ma.definitions([raw]), dg.Definitions([extract]))",
    )
    assert "Your asset extract is upstream, and was not run" in yard.cli("run", path, "--select", "+raw").output
    assert "was not run" not in yard.cli("run", path).output


def test_run_status_and_report_take_selectors(yard):
    yard.land("raw/a.csv", "n\n1")
    path, page = pipeline(yard), yard.folder / "report.html"
    ran = json.loads(yard.cli("run", path, "--select", "+clean", "--json").stdout)
    status = json.loads(yard.cli("status", path, "--select", "bronze.*", "--json").stdout)
    reported = yard.cli("report", path, "--select", "silver.*", "--out", page).stdout

    assert set(ran["tables"]) == {"bronze.raw", "silver.clean"}
    assert set(status["tables"]) == {"bronze.raw"}
    assert "It shows only silver.clean." in reported
    assert "bronze.raw" not in page.read_text()
