"""What a page says when it cannot be shown, and that every page works on an empty lake and under a prefix."""

import re

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.web.server.access import ProxyAccess
from serving import served

TABLE = "/tables/silver.clean"
PAGES = ["/", "/history", TABLE, f"{TABLE}/quarantine", f"{TABLE}/history"]


def positive(yard):
    return silver(yard.bronze(), ma.expect_or_drop("positive", "CAST(n AS INT) > 0"))


def run_with_held_row(yard):
    yard.land("raw/a.csv", "n\n1\n-1")
    yard.update(positive(yard))


@pytest.fixture(scope="module")
def empty(new_yard):
    yard = new_yard()
    with served(yard, positive(yard)) as client:
        yield client
    assert not yard.lake.exists()


@pytest.mark.parametrize("path", PAGES)
def test_a_pipeline_that_has_never_run_has_its_pages(empty, path):
    assert empty.get(path).status_code == 200


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/nothing", 404, "There is no such page"),
        ("/tables/silver.claen", 404, "Did you mean &#39;silver.clean&#39;?"),
        ("/tables/%3Cb%3E/quarantine", 404, "has no table &#39;&lt;b&gt;&#39;"),
        (f"{TABLE}/quarantine?page=x", 400, "must be a whole number"),
        (f"{TABLE}/quarantine?status=x", 400, "cannot be understood"),
        ("/actions", 405, "cannot be opened directly"),
    ],
)
def test_a_wrong_address_is_explained(empty, path, status, message):
    page = empty.get(path)
    assert page.status_code == status
    assert message in page.text


def test_a_damaged_quarantine_is_named_and_the_overview_still_opens(yard, serve):
    run_with_held_row(yard)
    (file,) = yard.path("silver.clean_quarantine").rglob("*.parquet")
    file.unlink()
    client = serve(positive(yard))
    page = client.get(f"{TABLE}/quarantine")
    assert "The lake cannot be read" in page.text
    assert file.name in page.text
    assert client.get("/").status_code == 200


def test_under_a_prefix_every_address_on_every_page_has_the_prefix(yard):
    run_with_held_row(yard)
    with served(yard, positive(yard), access=ProxyAccess("http://data.test/q", "s", "User", [], ["ann"])) as client:
        client.headers.update(
            {"Host": "data.test", "Origin": "http://data.test", "X-Medallion-Secret": "s", "User": "ann"}
        )
        started = client.post("/q/actions", data={"table": "silver.clean", "action": "dismiss", "rows": "matching"})
        assert started.url.startswith(f"{client.address}/q/actions/")
        html = started.text + "".join(client.get(f"/q{path}").text for path in PAGES)
    addresses = re.findall(r'(?:href|src|action)="([^"#][^"]*)"', html)
    assert "/q/actions" in addresses
    assert [address for address in addresses if not address.startswith("/q/")] == []
