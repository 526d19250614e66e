"""The page of a quarantine, over HTTP."""

import html
import re

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.web.server.access import ProxyAccess
from medallion_assets.web.value_markup import shown_value
from recovering import at_least, done
from serving import served

PAGE = "/tables/silver.clean/quarantine"


@pytest.fixture(scope="module")
def held(new_yard):
    """60 rows with `n` from -1 to -12, five of each. One more has a script as its `n`, and a bad sensitive `pin`."""
    yard = new_yard()
    rules = ma.expect_or_drop("big", "n >= 10"), ma.expect_or_drop("short", "length(pin) = 4")
    table = silver(yard.bronze(), *rules, schema="id STRING, n INT, pin STRING", sensitive=["pin"])
    yard.land("raw/a.csv", "id,n,pin\n" + "".join(f"r{number},{-1 - number % 12},1234\n" for number in range(60)))
    yard.land("raw/b.csv", "id,n,pin\nlast,<script>,secret\nbroken,1,secret,more\n")
    yard.update(table)
    return yard, table


@pytest.fixture(scope="module")
def client(held):
    with served(*held) as client:
        yield client


def link(page, text):
    """The address of the first link that has this text."""
    links = re.findall(r'<a [^>]*?href="([^"]+)"(.*?)</a>', page, re.DOTALL)
    return next(html.unescape(address) for address, rest in links if text in rest)


def ids(page):
    return re.findall(r'<td class="value" data-column="id"[^>]*>(\w+)<', page)


def test_a_row_says_why_it_is_held_and_names_its_file_and_line(client, no_engine):
    no_engine()
    first = client.get(PAGE).text.split("<tr data-row")[1]
    assert '<mark class="value">-1</mark>' in first
    assert "n must be at least 10" in first
    assert "a.csv</a>, line 2" in first


def test_a_value_leads_to_its_rows_by_an_address_that_does_not_have_it(client):
    address = link(client.get(PAGE).text, ">-10<")
    assert "-10" not in address
    assert ids(client.get(address).text) == ["r9", "r21", "r33", "r45", "r57"]


def test_a_chip_removes_its_own_filter_only(client):
    page = client.get(PAGE, params={"cause": "big", "search": "r5"}).text
    assert link(page, "Remove the filter: search") == f"{PAGE}?cause=big"


def test_all_values_of_a_cause_can_be_paged_through(client):
    first = client.get(PAGE, params={"cause": "big"}).text
    assert "Values 1 to 10 of 13" in first
    assert "Values 11 to 13 of 13" in client.get(link(first, "Next")).text


def test_a_page_past_the_end_is_the_last_page(client):
    assert "Rows 51 to 61 of 61" in client.get(PAGE, params={"page": 10**30}).text


@pytest.mark.parametrize("query", ["page=x", "status=open", "value=1"])
def test_an_address_that_makes_no_sense_is_refused(client, query):
    assert client.get(f"{PAGE}?{query}").status_code == 400


def test_values_stay_text_and_sensitive_ones_are_masked(client):
    page = client.get(PAGE, params={"search": "last"}).text
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "secret" not in page
    assert "No held rows match" in client.get(PAGE, params={"search": "secret"}).text


def test_a_malformed_record_is_shown_without_its_sensitive_text(client):
    page = client.get("/tables/bronze.raw/quarantine").text
    assert "b.csv</a>, line 3" in page
    assert "<strong>too many fields" in page
    assert "secret" not in page


def test_a_user_who_may_only_read_gets_no_controls(held):
    access = ProxyAccess("http://127.0.0.1", "s" * 32, "X-User", readers=["ola"], deciders=[])
    with served(*held, access=access) as reader:
        page = reader.get(PAGE, headers={"X-Medallion-Secret": access.secret, "X-User": "ola"}).text
    assert "61 held rows" in page
    assert "data-column" not in page
    assert 'method="post"' not in page
    assert "checkbox" not in page


def test_a_dismissed_row_says_who_dismissed_it_and_offers_to_undo_that(yard, serve):
    table = at_least(yard, 10)
    yard.land("raw/a.csv", "id,n\na,1\n")
    yard.update(table)
    done(yard.recover([table], "dismiss", "silver.clean", where="id = 'a'", by="kari", reason="a test row"))
    row = serve(table).get(PAGE, params={"status": "dismissed"}).text.split("<tr data-row")[1]
    assert re.search("Dismissed by kari, .*: a test row", row)
    assert 'name="action" value="undo"' in row


def test_values_that_look_alike_are_told_apart():
    values = [None, "NULL", "", "empty text", " ", "a", " a", "a ", "a\n", "a\u00a0", "a\u200b"]
    looks = {" ".join(shown_value(value).split()) for value in values}
    assert len(looks) == len(values)


def test_a_long_value_shows_both_ends_and_its_length():
    assert shown_value("a" + "b" * 5000 + "c", 8).striptags() == "abbbbb… 5,002 characters in all …bc"
