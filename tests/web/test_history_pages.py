"""The history: who decided what, when and why."""

import re
import shutil

import pytest

import medallion_assets as ma
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history
from harness import silver
from recovering import done
from serving import served
from table_pages import forms_in, text_of


def tables_in(yard):
    positive = ma.expect_or_drop("positive", "n > 0")
    return [silver(yard.bronze("people"), positive, schema="name STRING, n INT", sensitive=["name"]), flights(yard)]


@pytest.fixture(scope="module")
def decided(new_yard):
    """A lake with every kind of decision."""
    yard = new_yard()
    yard.land("people/a.csv", "name,n\nkari,-1\nola,-2\nper,-3\nliv,-4\nerased,-55")
    yard.land("people/<i>&.csv", "name,n\nida,1")
    land_history(yard)
    odd_file = land_day(yard, FIRST_NEW_DAY, nulls=0.6)
    yard.update(*tables_in(yard))

    def decide(operation, table, **options):
        done(yard.recover(tables_in(yard), operation, table, by="Ann", reason=f"why <{operation}>", **options))

    decide("fix", "silver.clean", where="n IN (-1, -55)", assignments=["n=11", "name='secret'"])
    decide("dismiss", "silver.clean", where="n IN (-2, -3)")
    decide("dismiss", "silver.clean", where="n = -2", undo=True)
    decide("accept", "silver.flights", deliveries=[odd_file])
    decide("withdraw", "bronze.people", file="<i>&.csv")
    decide("withdraw", "bronze.people", file="<i>&.csv", undo=True)
    decide("erase", "bronze.people", where="name = 'erased'")
    decide("withdraw", "bronze.people", file="<i>&.csv")
    return yard


@pytest.fixture(scope="module")
def client(decided):
    with served(decided, *tables_in(decided)) as client:
        yield client


def entries_in(page):
    """The address and the title of each entry."""
    titles = re.findall(r'<p class="entry-title"><a href="([^"]+)">(.*?)</p>', page)
    return [(address, text_of(title)) for address, title in titles]


def entry_page(client, title):
    return client.get(next(path for path, each in entries_in(client.get("/history").text) if each == title)).text


def test_every_kind_of_decision_is_listed_newest_first(client):
    assert [title for _, title in entries_in(client.get("/history").text)] == [
        "Withdrew landing/people/<i>&.csv",
        "Erased 1 row",
        "Brought back landing/people/<i>&.csv",
        "Withdrew landing/people/<i>&.csv Undone",
        "Accepted landing/raw/2013-03-11.csv",
        "Undid the dismissal of 1 row",
        "Dismissed 2 rows 1 undone",
        "Fixed 1 row",
    ]


def test_a_tables_history_has_the_number_of_held_rows_on_the_quarantine_tab(client):
    assert 'Quarantine <span class="count">2</span>' in client.get("/tables/silver.clean/history").text


def test_a_tables_history_says_who_and_why_and_has_no_other_tables_decisions(client):
    page = client.get("/tables/silver.flights/history").text
    assert len(entries_in(page)) == 1
    assert "why <accept> Ann just now" in text_of(page)


def test_only_a_decision_that_stands_and_is_no_erasure_can_be_undone(client):
    assert [form["decided"] for form in forms_in(client.get("/history").text)] == ["withdraw", "accept", "fix"]


def test_a_withdrawn_file_is_brought_back_by_undoing_its_latest_withdrawal(client):
    assert forms_in(client.get("/history").text)[0] in forms_in(client.get("/tables/bronze.people").text)


def test_a_fix_opens_to_its_old_and_new_values_with_sensitive_ones_masked(client):
    page = text_of(entry_page(client, "Fixed 1 row"))
    assert "n -1 11" in page
    assert "name *** ***" in page


def test_a_files_name_stays_text(client):
    assert "/&lt;i&gt;&amp;." in entry_page(client, "Withdrew landing/people/<i>&.csv").replace("<wbr>", "")


def test_no_entry_has_an_erased_value(client):
    for address, _ in entries_in(client.get("/history").text):
        answer = client.get(address)
        assert answer.status_code == 200
        assert ">-55<" not in answer.text


@pytest.mark.parametrize("entry", ["1/fix", "1/mend", f"{2**70}/fix"])
def test_an_entry_that_does_not_exist_is_not_found(client, entry):
    assert client.get(f"/tables/silver.clean/history/{entry}").status_code == 404


def test_a_withdrawal_cannot_be_undone_after_an_erasure(yard, serve):
    raw = yard.bronze()
    for name in "ab":
        yard.land(f"raw/{name}.csv", f"name\n{name}")
    yard.update(raw)
    yard.withdraw(raw, "a.csv")
    done(yard.recover([raw], "erase", raw.name, where="name = 'b'"))
    page = serve(raw).get("/history").text
    assert "Erased what was left of landing/raw/a.csv" in text_of(page)
    assert "Undone" not in page
    assert forms_in(page) == []


def test_a_damaged_table_hides_no_other_tables_decisions(decided, yard, serve):
    shutil.copytree(decided.folder, yard.folder, dirs_exist_ok=True)
    next(yard.path("silver.flights_fixes").glob("*.parquet")).unlink()
    page = text_of(serve(*tables_in(yard)).get("/history").text)
    assert "The decisions about silver.flights cannot be read" in page
    assert "Fixed 1 row" in page
