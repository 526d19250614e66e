"""Each action from its button to the lake, over HTTP."""

import contextlib
import re
import threading

import pytest

import medallion_assets as ma
from clicking import Visit, settled, visit
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history
from harness import silver
from medallion_assets.web.actions.wording import steward_lines
from medallion_assets.web.server.access import SECRET_HEADER, ProxyAccess
from serving import Client, served
from stewards import clean

QUARANTINE = "/tables/silver.clean/quarantine"
AWKWARD = """it's "<script>" ${x} \\ =1+1"""


def load(yard, *tables, rows="ok,Moss,10\na,Oslo,1\nb,Oslo,1\nc,Bodo,2\n"):
    yard.land("raw/a.csv", f"id,town,n\n{rows}")
    yard.update(*tables)
    return tables


@pytest.fixture
def client(yard, serve):
    return serve(*load(yard, clean(yard)))


@pytest.fixture(scope="module")
def untouched(new_yard):
    """A client of a lake in which no test decides anything."""
    yard = new_yard()
    with served(yard, *load(yard, clean(yard))) as client:
        versions = yard.versions()
        yield client
        assert yard.versions() == versions


def start(client, action, table="silver.clean", **fields):
    return settled(client, client.post("/actions", data={"table": table, "action": action} | fields))


def decisions(yard, table="silver.clean"):
    return yard.rows(f"{table}_fixes", "action reason")


def test_a_value_is_replaced_in_all_matching_rows_and_that_is_undone(yard, client):
    preview = visit(client, QUARANTINE).press("Replace with").press("Preview", new_value="11")
    assert "2 rows will be released" in preview.words
    assert "n from 1 →to 11" in preview.words
    assert yard.rows("silver.clean", "id") == ["ok"]

    result = preview.confirm("a typo")
    assert "2 rows were released" in result.words
    assert yard.rows("silver.clean", "id n") == [("a", 11), ("b", 11), ("ok", 10)]

    undone = result.press("Undo").confirm("it was right")
    assert yard.rows("silver.clean", "id") == ["ok"]
    assert set(decisions(yard)) == {("fix", "a typo"), ("undo_fix", "it was right")}
    assert "cause=big&value=" in undone.links["Back to the quarantine"]


def test_an_edited_cell_and_its_reason_stay_text(yard, client):
    row = re.search(r'data-row="([^"]+)"', client.get(QUARANTINE).text)[1]
    form = start(client, "fix", row=row, column="town")
    assert 'value="Oslo"' in form.html
    preview = form.press("Preview", new_value=AWKWARD)
    assert "1 row will stay held: n must be at least 10" in preview.words
    assert AWKWARD in preview.words
    result = preview.confirm(AWKWARD)
    assert "<script>" not in preview.html + result.html
    assert "script" not in preview.url + result.url
    assert yard.rows("silver.clean_fixes", "new_values reason") == [([("town", AWKWARD)], AWKWARD)]


def test_a_double_click_and_a_second_steward_give_one_decision(yard, client):
    first, second = (visit(client, QUARANTINE).press("Dismiss") for _ in range(2))
    assert "2 rows were dismissed" in first.confirm("test rows").words
    assert "had already confirmed this action" in first.confirm("again").words
    assert "had already confirmed this action" in first.press("Cancel").words
    late = second.confirm("mine")
    assert "Nothing was changed" in late.words
    assert re.search(r"dismissed 2 rows at .* \(test rows\)", late.words)
    assert decisions(yard) == [("dismiss", "test rows")] * 2


def test_a_replay_releases_the_rows_that_todays_rules_allow(yard, serve):
    load(yard, clean(yard))
    lenient = silver(yard.bronze(), ma.expect_or_drop("big", "n >= 2"), schema="id STRING, town STRING, n INT")
    client = serve(lenient)
    preview = visit(client, QUARANTINE).press("Replay")
    assert "1 row will be released. 2 rows will stay held" in preview.words
    assert not preview.confirm("a lower limit").has_button("Undo")
    assert yard.rows("silver.clean", "id") == ["c", "ok"]
    assert "a lower limit" in visit(client, visit(client, "/history").links["Replayed held rows"]).words

    assert "2 rows are still held" in visit(client, QUARANTINE).press("Replay").confirm("in vain").words
    assert decisions(yard) == [("replay", "a lower limit"), ("replay", "in vain")]


def test_a_table_that_a_replay_leaves_unchanged_has_no_rows_to_be_held(untouched):
    words = visit(untouched, QUARANTINE).press("Replay").words
    assert "3 rows will stay held" in words
    assert "to be held" not in words


def test_a_file_is_withdrawn_and_brought_back(yard, client):
    result = visit(client, "/tables/bronze.raw").press("Withdraw").confirm()
    assert "The file was withdrawn, with its 4 rows" in result.words
    assert yard.rows("silver.clean") == []
    visit(client, "/history").press("Undo").confirm()
    assert yard.rows("silver.clean", "id") == ["ok"]


def test_an_accepted_delivery_is_published(yard, serve):
    table = flights(yard, ma.expect_stable(on_violation="fail"))
    land_history(yard)
    yard.update(table)
    land_day(yard, FIRST_NEW_DAY, distance_unit=1609)
    yard.failure(table)
    preview = visit(serve(table), "/tables/silver.flights").press("Accept")
    assert re.search("What is unusual.*distance", preview.words)
    assert "The delivery was accepted" in preview.confirm("metres from now on").words
    assert f"{FIRST_NEW_DAY}-0000" in yard.rows("silver.flights", "flight")


def test_an_erasure_needs_its_typed_word_and_has_no_undo(yard, serve):
    value = "O'Neil ${x} <script> =1+1"
    client = serve(*load(yard, clean(yard), rows=f"ok,Moss,10\ngone,{value},10\n"))
    form = visit(client, "/tables/bronze.raw").press("Erase")
    assert "cannot be undone" in form.words
    preview = form.press("Find the rows", column="town", erased_value=value)
    assert f"gone {value}" in preview.words
    assert "Nothing has been erased yet" in preview.confirm("asked for", confirmation="yes").words
    assert yard.rows("bronze.raw", "id") == ["gone", "ok"]

    result = preview.confirm("asked for", confirmation="erase")
    assert yard.rows("bronze.raw", "id") == yard.rows("silver.clean", "id") == ["ok"]
    assert not result.has_button("Undo")
    assert "Neil" not in result.html


def test_the_preview_of_an_erasure_masks_a_ticked_row_that_an_inner_join_has_dropped(yard, serve):
    yard.land("towns/a.csv", "town\nMoss\nOslo")
    joined = silver(
        yard.bronze(),
        ma.expect_or_drop("big", "n >= 10"),
        transform=lambda rows, towns: rows.join(towns.select("town"), "town"),
        others=[yard.bronze("towns")],
    )
    preview = visit(serve(*load(yard, joined)), QUARANTINE).press("Erase", rows="matching")
    assert "This deletes 3 rows for good" in preview.words
    assert "Oslo" in preview.words
    assert "Bodo" not in preview.html


def test_a_table_that_fails_downstream_is_named_with_its_rule(yard, serve):
    table = clean(yard)
    strict = silver(table, ma.expect_or_fail("small", "n < 100"), name="strict")
    client = serve(*load(yard, table, strict))
    preview = start(client, "fix", rows="matching", column="n", new_value="500")
    assert "silver.strictWill fail" in preview.words
    result = preview.confirm()
    assert "silver.strictFailed" in result.words
    assert "n must be less than 100" in result.words
    assert not re.search("--|medallion ", result.words)


def test_the_lake_credits_who_confirms_and_a_reader_cannot(yard):
    access = ProxyAccess("http://127.0.0.1", "s" * 32, "X-User", ["reader"], ["kari", "ola"])
    with served(yard, *load(yard, clean(yard)), access=access) as server, contextlib.ExitStack() as clients:
        kari, ola, reader = (clients.enter_context(Client(server.address)) for _ in range(3))
        for name, client in {"kari": kari, "ola": ola, "reader": reader}.items():
            client.headers.update({"Origin": access.url, SECRET_HEADER: access.secret, "X-User": name})
        assert start(reader, "dismiss", rows="matching").status == 403
        preview = start(kari, "dismiss", rows="matching")
        assert not visit(reader, preview.url).has_button("Confirm")
        assert preview.confirm(by=reader).status == 403
        preview.confirm(by=ola)
    assert set(yard.rows("silver.clean_fixes", "decided_by")) == {"ola"}


def test_a_page_says_that_the_dry_run_is_under_way_and_updates_itself(yard, serve):
    may_go_on = threading.Event()
    may_go_on.set()
    table = clean(yard, transform=lambda rows: may_go_on.wait(60) and rows)
    client = serve(*load(yard, table))
    may_go_on.clear()
    response = client.post("/actions", data={"table": "silver.clean", "action": "replay"})
    may_go_on.set()
    assert "Nothing is changed yet" in Visit(client, response).words
    assert 'aria-live="polite"' in response.text
    assert settled(client, response).has_button("Confirm")


def test_a_missing_reason_keeps_what_was_typed_and_cancel_leads_back_to_the_filter(untouched):
    preview = visit(untouched, f"{QUARANTINE}?cause=big&search=Oslo").press("Erase", rows="matching")
    assert "This deletes 2 rows for good" in preview.words
    again = preview.confirm(" ", confirmation="erase")
    assert "Give a reason" in again.words
    assert 'name="confirmation" value="erase"' in again.html
    assert again.press("Cancel").url.endswith(f"{QUARANTINE}?status=held&cause=big&search=Oslo")
    assert "This action was cancelled" in preview.confirm(confirmation="erase").words


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"action": "dismiss", "cause": "big"}, "No row is ticked"),
        ({"action": "erase", "status": "held"}, "No row is ticked"),
        ({"action": "fix"}, "No row is ticked"),
        ({"action": "fix", "rows": "matching", "search": "nowhere"}, "No held row matches"),
        ({"action": "dismiss", "rows": "matching", "search": "nowhere"}, "No held row matches"),
        ({"action": "dismiss", "rows": "matching", "status": "released"}, "Only held rows"),
        ({"action": "fix", "rows": "matching", "column": "nope", "new_value": "1"}, "nope"),
        ({"action": "withdraw", "table": "bronze.raw", "delivery": "b.csv"}, "has loaded no file"),
        ({"action": "erase", "table": "bronze.raw", "column": "town", "erased_value": " "}, "Give a column"),
        ({"action": "erase", "table": "bronze.raw", "column": "town", "erased_value": "x"}, "Nothing was changed"),
        ({"action": "erase"}, "Choose the table that loaded the rows"),
        ({"action": "undo", "update": "1", "decided": "fix"}, "Nothing was changed"),
        ({"action": "undo", "update": "one"}, "does not say what to do"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(untouched, fields, message):
    page = start(untouched, **fields)
    assert message in page.words
    assert not page.has_button("Confirm")
    assert not re.search("--|Traceback", page.words)


def test_an_action_that_the_server_has_forgotten_still_leads_back(untouched):
    address = "/actions/forgotten/confirm?table=silver.clean&cause=big"
    page = Visit(untouched, untouched.post(address, data={"reason": "late"}))
    assert "The server has been restarted" in page.words
    assert page.links["Back to the quarantine"] == f"{QUARANTINE}?cause=big"


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("gold.sums cannot trace its rows. To go ahead, add --rebuild.", "gold.sums cannot trace its rows."),
        ("kari dismissed 1 row (by --hand).\n  Run medallion status.", "kari dismissed 1 row (by --hand)."),
        ("If a file is wrong, take it back: medallion withdraw PIPELINE T F", "If a file is wrong, take it back."),
    ],
)
def test_a_message_loses_its_commands_and_keeps_its_tables(message, kept):
    assert steward_lines(message) == [kept, "Whoever runs the pipeline can help with this."]
