"""The overview page: each table's health, worst first."""

import datetime as dt
import re
import shutil

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.tables.figures import table_figures
from medallion_assets.web.pages.report import render
from serving import served

POSITIVE = "CAST(n AS INT) > 0"


def tables_in(yard):
    raw = yard.bronze()
    stopped = silver(raw, ma.expect_or_fail("positive", POSITIVE), name="stopped")
    return [
        silver(raw, ma.expect_or_drop("positive", POSITIVE), name="holding"),
        silver(raw, name="old", freshness=dt.timedelta(milliseconds=1)),
        silver(stopped, name="behind"),
    ]


@pytest.fixture(scope="module")
def troubled(new_yard):
    """A lake in which the second delivery has a row that one table holds, and that stops another."""
    yard = new_yard()
    yard.land("raw/a.csv", "n\n1\n2\n")
    yard.update(*tables_in(yard), owner="sales")
    yard.land("raw/b.csv", "n\n3\n-4\n")
    yard.update(*tables_in(yard), owner="sales", may_fail=True)
    return yard


@pytest.fixture(scope="module")
def page(troubled):
    with served(troubled, *tables_in(troubled), troubled.bronze("new"), name="sales") as client:
        return client.get("/").text


def health_in(page):
    """The badges of each listed table, in the order of the list."""
    rows = re.findall(r'<th scope="row" class="name"><a href="/tables/([^"]+)">(.*?)</tr>', page, re.DOTALL)
    return {name: re.findall(r'class="badge \w+">([^<]+)', row) for name, row in rows}


def test_tables_are_listed_with_their_problems_worst_first(page):
    assert list(health_in(page).items()) == [
        ("silver.stopped", ["Failed"]),
        ("silver.behind", ["Blocked"]),
        ("silver.old", ["Stale"]),
        ("silver.holding", ["Rows held"]),
        ("bronze.new", ["Never run"]),
        ("bronze.raw", ["Healthy"]),
    ]


def test_held_rows_link_to_their_quarantine(page):
    assert '<a href="/tables/silver.holding/quarantine">1</a>' in page


def test_the_headline_counts_the_healthy_tables(page):
    assert "1 of 6" in page


def test_the_graph_labels_each_table_with_its_health(page):
    assert "<title>silver.behind: Blocked. It reads silver.stopped.</title>" in page


def test_a_table_of_another_pipeline_is_not_counted(troubled):
    with served(troubled, silver(troubled.bronze("other"), name="holding"), name="marketing") as client:
        page = client.get("/").text
    assert health_in(page)["silver.holding"] == ["Owned elsewhere"]
    assert "These figures leave out 1 table" in page


@pytest.mark.parametrize("files", ["_delta_log/*.json", "_medallion/*.state.json.gz", "*.parquet"])
def test_a_damaged_table_leaves_the_others_readable(troubled, yard, serve, files):
    shutil.copytree(troubled.lake, yard.lake)
    for file in (yard.lake / "bronze/raw").glob(files):
        file.write_bytes(b"junk")
    health = health_in(serve(*tables_in(yard), name="sales").get("/").text)
    assert health["bronze.raw"] == ["Cannot be read"]
    assert health["silver.holding"] == ["Blocked", "Rows held"]


def test_a_pipeline_that_has_never_run_has_no_healthy_table(yard, serve):
    page = serve(silver(yard.bronze())).get("/").text
    assert health_in(page) == {"bronze.raw": ["Never run"], "silver.clean": ["Never run"]}


def test_a_held_back_file_is_a_problem_of_its_table(yard, serve):
    yard.load("n\n1\n")
    yard.load(b"n\n\xff\n", "b.csv")
    assert health_in(serve(yard.bronze()).get("/").text) == {"bronze.raw": ["Files held back"]}


def test_a_table_that_an_erasure_has_not_reached_says_so(yard, serve):
    yard.land("raw/a.csv", "n\n1\n2\n")
    yard.update(table := silver(raw := yard.bronze()))
    yard.recover([raw], "erase", raw.name, where="n = 1")
    health = health_in(serve(table).get("/").text)
    assert health == {"silver.clean": ["Erasure unfinished", "Has withdrawn rows"], "bronze.raw": ["Healthy"]}


def test_an_input_that_does_not_exist_is_drawn_without_a_link(yard, serve):
    page = serve(silver("crm.people")).get("/").text
    assert health_in(page) == {"silver.clean": ["Input missing", "Never run"]}
    assert "<title>crm.people: Not in this pipeline.</title>" in page
    assert "/tables/crm.people" not in page


def test_a_selected_report_does_not_name_the_table_that_blocks(troubled):
    run = troubled.context(*tables_in(troubled), owner="sales")
    report = render(list(table_figures(run.pipeline, run.lake, ["silver.behind"], samples=True)))
    assert "Waits for a table upstream" in report
    assert "silver.stopped" not in report


def test_the_newest_value_of_a_sensitive_column_is_not_shown(yard, serve):
    yard.land("raw/a.csv", "born\n1987-06-05\n")
    fresh = {"freshness": dt.timedelta(days=1), "freshness_column": "born"}
    yard.update(table := silver(yard.bronze(), schema="born DATE", sensitive=["born"], **fresh))
    page = serve(table).get("/").text
    assert health_in(page)["silver.clean"] == ["Stale"]
    assert "1987" not in page
    assert "1987" in serve(table, show_sensitive=True).get("/").text
