"""A table's page, as the server shows it and as a report does."""

import datetime as dt
import shutil

import pytest

import medallion_assets as ma
import stored_lakes
from harness import silver
from medallion_assets.catalog.counts.recent_results import recent_entries
from medallion_assets.service.maintain import maintain
from medallion_assets.service.tables import rules
from medallion_assets.web.server.access import ProxyAccess
from serving import served
from table_pages import forms_in, in_report, text_of

SCHEMA = "seen DATE, colour STRING COMMENT 'As the <b>label</b> says', email STRING, n INT NOT NULL"
ODD_FILE = "landing/raw/12.csv"


def tables_in(yard):
    raw = yard.bronze()
    fresh = {"freshness": dt.timedelta(days=100_000), "freshness_column": "seen"}
    clean = silver(raw, ma.expect_or_drop("positive", "n > 0"), schema=SCHEMA, sensitive=["email"], **fresh)
    return [
        clean,
        silver(raw, ma.expect_or_fail("no_mauve", "colour != 'mauve'"), name="strict"),
        silver(raw, name="latest", schema="colour STRING, n INT", keys=["colour"], sequence_by="n"),
        ma.gold(inputs=[clean], name="total")(lambda rows: rows.groupBy().count()),
    ]


@pytest.fixture(scope="module")
def lake(new_yard):
    """Twelve deliveries, of which the last has another colour and a bad row, and a file that is held back."""
    yard = new_yard()
    for day in range(1, 13):
        colour, first = ("mauve", -77) if day == 12 else ("teal", 1)
        rows = [f"1999-07-{day:02},{colour},kari@example.com,{n}" for n in (first, *range(2, 101))]
        yard.land(f"raw/{day}.csv", "\n".join(["seen,colour,email,n", *rows]))
    yard.land("raw/broken.csv", b"n\n\xff")
    yard.update(*tables_in(yard), may_fail=True)
    return yard


@pytest.fixture(scope="module")
def client(lake):
    kafka = ma.bronze("events", ma.Kafka("127.0.0.1:1", "events"))
    with served(lake, *tables_in(lake), kafka, silver(kafka, name="new", schema="id INT")) as client:
        yield client


@pytest.fixture(scope="module")
def page(client):
    return client.get("/tables/silver.clean").text


def test_a_rule_is_in_words_with_its_effect_and_its_rows(page):
    assert "n must be more than 0, and must not be empty positive Holds the row 1 0.08%" in text_of(page)
    assert "1 of 1,200 (0.08%)" in page


def test_the_figures_of_a_table_with_an_inner_join_account_for_its_unmatched_rows(yard):
    yard.land("raw/a.csv", "town,n\nMoss,1\nMoss,-1\nMoss,2\nOslo,3")
    yard.land("towns/a.csv", "town\nMoss")
    joined = silver(
        yard.bronze(),
        ma.expect_or_drop("positive", "n > 0"),
        transform=lambda rows, towns: rows.join(towns.select("town"), "town"),
        others=[yard.bronze("towns")],
    )
    yard.update(joined)
    page = in_report(yard, [joined], joined.name)
    assert "1 of 4 (25%)" in page
    assert "1 of 3" not in page
    assert "3 rows after the join" in page


def test_columns_have_their_types_comments_and_marks(page):
    assert "colour STRING As the <b>label</b> says email Sensitive STRING n INT never empty" in text_of(page)


def test_a_profile_has_values_but_no_sensitive_ones(page):
    assert "-77 to 100" in text_of(page)
    assert "kari" not in page


def test_deliveries_are_paged_newest_first(client, page):
    assert "landing/raw/2.csv" not in text_of(page)
    last = text_of(client.get("/tables/silver.clean?page=2").text)
    assert last.index("landing/raw/2.csv") < last.index("landing/raw/1.csv") < last.index("11 to 12 of 12")


@pytest.mark.parametrize("number, status", [("0", 400), ("-1", 400), ("²", 400), ("9" * 30, 400), ("999999999", 200)])
def test_a_page_that_cannot_exist_is_no_crash(client, number, status):
    assert client.get("/tables/silver.clean", params={"page": number}).status_code == status


def test_an_anomaly_can_be_accepted_here_or_withdrawn_from_bronze(page):
    assert {"table": "silver.clean", "delivery": ODD_FILE, "action": "accept"} in forms_in(page)
    assert {"table": "bronze.raw", "delivery": ODD_FILE, "action": "withdraw"} in forms_in(page)


def test_the_file_that_stops_a_table_can_be_withdrawn_from_its_page(client):
    forms = forms_in(client.get("/tables/silver.strict").text)
    assert forms == [{"table": "bronze.raw", "delivery": ODD_FILE, "action": "withdraw"}]


def test_a_reader_gets_no_button(lake):
    access = ProxyAccess("https://data.test", "s" * 32, "X-User", ["bo"], ["ann"])
    headers = {"Host": "data.test", "X-Medallion-Secret": "s" * 32, "X-User": "bo"}
    with served(lake, *tables_in(lake), access=access) as reader:
        for table in ("bronze.raw", "silver.clean", "silver.strict"):
            page = reader.get(f"/tables/{table}", headers=headers).text
            assert "Read only" in page
            assert forms_in(page) == []


@pytest.mark.parametrize(
    "table, actions",
    [("bronze.raw", {"withdraw", "erase"}), ("silver.clean", {"accept", "withdraw", "replay"}), ("gold.total", set())],
)
def test_a_table_offers_only_the_actions_that_it_has(client, table, actions):
    assert {form["action"] for form in forms_in(client.get(f"/tables/{table}").text)} == actions


@pytest.mark.parametrize(
    "table, words",
    [
        ("bronze.raw", "Each run tries it again. landing/raw/broken.csv"),
        ("silver.strict", 'was stopped by a rule: colour must be other than "mauve"'),
        ("silver.strict", "(no_mauve: 100 of 1,200)"),
        ("silver.latest", "In the table 2 1,198 more were replaced"),
        ("bronze.events", "This table has not been built yet"),
        ("silver.new", "id INT"),
    ],
)
def test_each_kind_of_table_says_how_it_is(client, table, words):
    assert words in text_of(client.get(f"/tables/{table}").text)


@pytest.mark.parametrize("options", [{}, {"only": ["silver.clean", "silver.strict"]}])
@pytest.mark.parametrize("table", ["silver.clean", "silver.strict"])
def test_a_report_without_samples_has_no_value_and_no_button(lake, table, options):
    report = in_report(lake, tables_in(lake), table, **options)
    for value in ("teal", "-77", "1999", "kari", "<form"):
        assert value not in report
    assert table == "silver.strict" or "mauve" not in report


def test_a_report_with_samples_has_profiles_and_anomalies_with_values(lake):
    report = in_report(lake, tables_in(lake), "silver.clean", samples=True)
    assert "teal" in report
    assert "kari" not in report


def test_a_selection_with_samples_has_its_own_held_rows_and_no_other_value(lake):
    report = in_report(lake, tables_in(lake), "silver.clean", only=["silver.clean"], samples=True)
    assert "-77" in report
    assert "teal" not in report
    assert "bronze.raw" not in report


def test_a_damaged_table_has_a_page_and_so_have_those_behind_it(lake, yard, serve):
    shutil.copytree(lake.folder, yard.folder, dirs_exist_ok=True)
    next((yard.path("silver.clean") / "_delta_log").glob("*.json")).write_text("{")
    client = serve(*tables_in(yard))
    assert "This table cannot be read" in client.get("/tables/silver.clean").text
    assert "It waits for silver.clean , which cannot be read" in text_of(client.get("/tables/gold.total").text)


@pytest.mark.parametrize("archive", ["format_1", "corrected_format_2"])
def test_every_table_of_an_old_lake_has_a_page_and_a_history(yard, serve, archive):
    tables = stored_lakes.tables_in(stored_lakes.unpack(yard, archive))
    client = serve(*tables)
    for name in yard.context(*tables).pipeline.nodes:
        assert "Rows checked" in client.get(f"/tables/{name}").text
    assert "cannot be read" not in client.get("/history").text


def test_a_trend_has_only_the_latest_updates_and_vouches_for_no_earlier_row(yard, monkeypatch):
    monkeypatch.setattr(rules, "TREND_UPDATES", 2)
    for size, least in [(1, 0), (2, 1), (3, 1)]:
        yard.land(f"raw/{size}.csv", "n" + f"\n{least}" * size)
        yard.update(table := silver(yard.bronze(), ma.expect_or_drop("big", f"n >= {least}")))
    assert "may be newer than other rows" in in_report(yard, [table], table.name)

    run = yard.context(table)
    latest = recent_entries(run.lake, table.name, 2)
    assert [entry["passed"] for entry in latest if entry["rule_name"] == "big"] == [2, 3]
    assert dict(maintain(run.pipeline, run.lake))["medallion.rule_results"]
    assert len(yard.delta("medallion.rule_results").file_uris()) == 1
    assert recent_entries(yard.context(table).lake, table.name, 2) == latest
