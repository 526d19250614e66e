"""Downloading and uploading a sheet, over HTTP."""

import io

import openpyxl
import pytest

from clicking import settled, visit
from harness import silver
from medallion_assets.web.actions import sheets
from medallion_assets.web.server.guard import MAX_BODY_BYTES
from serving import served
from stewards import clean

QUARANTINE, UPLOAD = "/tables/silver.clean/quarantine", "/tables/silver.clean/upload"


def load(yard):
    yard.land("raw/a.csv", "id,town,n\nok,Moss,10\na,Oslo,1\nb,Oslo,1\nc,Bodo,-987654\n")
    yard.update(table := clean(yard, sensitive=["town"]))
    return table


@pytest.fixture(scope="module")
def untouched(new_yard):
    yard = new_yard()
    with served(yard, load(yard)) as client:
        yield client


def download(client, query=""):
    response = client.get(visit(client, QUARANTINE + query).links["Download for Excel"])
    return openpyxl.load_workbook(io.BytesIO(response.content))


def upload(client, book, **cells):
    for address, value in cells.items():
        book.active[address] = value
    book.save(content := io.BytesIO())
    return settled(client, client.post(UPLOAD, files={"sheet": ("held.xlsx", content.getvalue())}))


def test_a_download_has_the_rows_of_the_filter_with_sensitive_cells_masked(untouched):
    rows = download(untouched, "?search=-987654").active.iter_rows(min_col=4, max_col=6, values_only=True)
    assert list(rows) == [("id", "town", "n"), ("c", "***", "-987654")]


def test_too_many_rows_for_a_download_are_refused(untouched, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_DOWNLOADED_ROWS", 2)
    assert "at most 2 rows, and 3 match" in visit(untouched, "/tables/silver.clean/held.xlsx").words


def test_a_mistake_is_shown_above_the_form_for_another_upload(untouched):
    page = upload(untouched, download(untouched), A2="dismiss", F2="11")
    assert page.status == 400
    assert "held.xlsx, cell A2 (_decision): the row is to be dismissed, but cell F2 (n) is edited" in page.words
    assert page.has_button("Preview")


@pytest.mark.parametrize("guess", ["Oslo", "Moss"], ids=["right", "wrong"])
def test_a_value_typed_over_the_mask_is_a_fix_whether_or_not_it_is_the_hidden_one(untouched, guess):
    assert upload(untouched, download(untouched), E2=guess).has_button("Confirm")


def test_a_sheet_cannot_edit_a_row_that_an_inner_join_has_dropped(yard, serve):
    yard.land("raw/a.csv", "id,town,n\na,Oslo,1\n")
    yard.land("towns/a.csv", "town\nMoss")
    joined = silver(
        yard.bronze(),
        transform=lambda rows, towns: rows.join(towns.select("town"), "town"),
        others=[yard.bronze("towns")],
    )
    yard.update(joined)
    client = serve(joined)
    assert "this value cannot be fixed" in upload(client, download(client), E2="Oslo").words


def test_an_upload_without_a_file_asks_for_one(untouched):
    assert "Choose one .xlsx or .csv file" in settled(untouched, untouched.post(UPLOAD, data={"sheet": "x"})).words


def test_an_upload_that_does_not_say_its_size_is_stopped_at_the_limit(untouched):
    start = b'--part\r\nContent-Disposition: form-data; name="sheet"; filename="a.csv"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=part"}
    assert untouched.post(UPLOAD, data=iter([start, bytes(MAX_BODY_BYTES)]), headers=headers).status_code == 413


def test_a_sheet_is_previewed_and_applied_once(yard, serve):
    client = serve(load(yard))
    book = download(client)
    preview = upload(client, book, F2="11", B2="asked the supplier", A3="Dismiss ", B4="no idea")
    assert "1 row will be released" in preview.words
    assert "1 row will be dismissed" in preview.words
    assert "Comments that are not kept" in preview.words
    assert yard.rows("silver.clean", "id") == ["ok"]

    result = preview.confirm("from the supplier")
    assert yard.rows("silver.clean", "id town n") == [("a", "Oslo", 11), ("ok", "Moss", 10)]
    assert yard.rows("silver.clean_fixes", "action comment") == [("dismiss", None), ("fix", "asked the supplier")]
    again = upload(client, book)
    assert "There is nothing to do" in again.words
    assert "has dismissed them" in again.words

    result.press("Undo the dismissals").confirm()
    assert [cell.value for cell in download(client).active["D"]] == ["id", "b", "c"]
    assert yard.rows("silver.clean", "id") == ["a", "ok"], "the sheet's fix stays"
