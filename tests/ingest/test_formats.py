import datetime as dt
import gzip
import io
import json
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import DEEP, Yard, failed, held, result, silver
from medallion_resources.sources.formats import json_chunks, json_document, json_file, text
from workbooks import ods, xls, xlsx


def load(yard, format, content, name="a", **source):
    yard.land(f"raw/{name}", content)
    return yard.update(yard.bronze(format=format, **source))["bronze.raw"]


def test_json_lines_keep_every_value_and_set_bad_lines_aside(yard):
    lines = ['{"n": 1}', '{"n": "x"}', '{"n": {"a": 1.50}}', '{"n": 12345678901234567890.10}', "", "[1]", '{"n": 1']
    load(yard, "json", gzip.compress("\r\n".join(lines).encode()), "a.jsonl.gz")
    assert yard.rows("bronze.raw", "n") == ["1", "12345678901234567890.10", "x", '{"a": 1.50}']
    assert yard.rows("bronze.raw_quarantine", "row_number raw_text") == [(6, "[1]"), (7, '{"n": 1')]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('[{"a": 1e3, "b": true},\n {"b": null, "a": ""}]', [("1e3", "true"), (None, None)]),
        ('\ufeff{\n  "a": [1, "ø"],\n  "b": -0.0\n}\n', [('[1, "ø"]', "-0.0")]),
        ('{"a": 1\n{"a": 2, "b": 3}\n', [("2", "3")]),
    ],
)
def test_json_documents(yard, content, rows):
    load(yard, "json", content)
    assert yard.rows("bronze.raw", "a b") == rows


def test_a_repeated_json_key_loses_no_value(yard):
    load(yard, "json", '{"a": 1, "a": 2}')
    assert yard.rows("bronze.raw", "a a__2") == [("1", "2")]


@pytest.mark.parametrize(
    "line", ['{"a": ' + "[" * 101 + "]" * 101 + "}", '{"a": ' + "[" * 10**5, '{"a": "\\ud800"}'], ids=range(3)
)
def test_json_that_cannot_be_held_is_quarantined(yard, line):
    outcome = load(yard, "json", '{"a": 1}\n' + line)
    assert outcome.rows_written == 1
    assert outcome.rows_quarantined == 1


@pytest.mark.deep
@settings(max_examples=40 if DEEP else 15)
@given(
    values=st.lists(
        st.integers() | st.text('a"]},\n', min_size=1) | st.lists(st.integers(), max_size=3), min_size=1, max_size=8
    ),
    indent=st.sampled_from([None, 2, "lines"]),
)
def test_random_json_reads_back_across_block_edges(tmp_path_factory, values, indent):
    records = [{"id": n, "v": value} for n, value in enumerate(values)]
    content = "\n".join(map(json.dumps, records)) if indent == "lines" else json.dumps(records, indent=indent)
    yard = Yard(tmp_path_factory.mktemp("json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARACTERS", 200 if indent == "lines" else 7)
        load(yard, "json", content)
    assert yard.rows("bronze.raw", "id v") == [
        (str(n), v if isinstance(v, str) else json.dumps(v)) for n, v in enumerate(values)
    ]


def test_parquet_values_convert_back_without_loss(yard):
    row = {
        "i": 2**62,
        "f": 12.0,
        "g": 0.1 + 0.2,
        "m": Decimal("0.0000000100"),
        "d": dt.date(2026, 1, 2),
        "t": dt.datetime(2026, 1, 2, 3, 4, 5, 678901, dt.UTC),
        "b": True,
        "x": b"\x00\xff",
        "l": [1, 2],
    }
    pq.write_table(pa.Table.from_pylist([row]), file := io.BytesIO())
    load(yard, "parquet", file.getvalue())
    assert yard.rows("bronze.raw", "f d t l") == [("12", "2026-01-02", "2026-01-02T03:04:05.678901Z", "[1, 2]")]
    schema = "i BIGINT, f DOUBLE, g DOUBLE, m DECIMAL(12, 10), d DATE, t TIMESTAMP, b BOOLEAN, x BINARY, l ARRAY<INT>"
    yard.update(silver(yard.bronze(format="parquet"), schema=schema))
    assert yard.rows("silver.clean") == [row]


def test_a_workbook_with_a_title(yard):
    cells = ["007", 12.0, 0.1, dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, 4), True, "#DIV/0!"]
    load(yard, "xlsx", xlsx(Notes=[], Data=[["Monthly report"], [], list("abcdefg"), cells, []]))
    expected = ("007", "12", "0.1", "2026-01-02", "2026-01-02T03:04:00", "true", "#DIV/0!", 4)
    assert yard.rows("bronze.raw", "a b c d e f g _row") == [expected]


def test_a_workbook_with_two_sheets_needs_one_named(yard):
    outcome = load(yard, "xlsx", xlsx(One=[["a"], [1]], Two=[["a"], [2]]))
    assert "Set sheet= to one of 'One', 'Two'" in result(outcome, "files_loaded").note
    yard.update(yard.bronze(format="xlsx", sheet="Two"))
    assert yard.rows("bronze.raw", "a") == ["2"]


def test_a_sheet_with_a_far_off_cell_is_refused(yard):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "b"
    book.save(file := io.BytesIO())
    assert "XFD1048576" in result(load(yard, "xlsx", file.getvalue()), "files_loaded").note


@pytest.mark.parametrize(
    ("format", "name", "content", "cause"),
    [
        ("json", "a", '[{"a": 1},\n{"a": ', "not valid JSON"),
        ("json", "a", '{\n"a": 1,\n"b"\n}', "on line 4"),
        ("parquet", "a", "id\n1", "cannot be read as parquet"),
        ("xlsx", "a", "id\n1", "cannot be read as xlsx"),
        ("csv", "a.gz", gzip.compress(b"id\n" + b"1\n" * 1000)[:-9], "cannot be read as csv"),
    ],
    ids=range(5),
)
def test_a_broken_file_is_held_back_whole(yard, format, name, content, cause):
    assert cause in result(load(yard, format, content, name), "files_loaded").note
    assert not yard.exists("bronze.raw")


ENVELOPE = '{"meta": {"ids": [1, 2]}, "data": [\n{"id": 1},\n{"id": 2}\n], "next": null}'


@pytest.mark.parametrize(
    ("content", "source"),
    [
        (ENVELOPE, {"records": "data"}),
        ('{"result": {"items": [{"id": 1}]}}\n{"result": {"items": [{"id": 2}]}}', {"records": "result.items"}),
        ('{"@odata.value": [{"id": 1}, {"id": 2}]}', {"records": "@odata.value"}),
        ('{"id":1}{"id":2}', {}),
        ('{"id":1} {"id":2}\n\n', {}),
        ('[1,"bolt"]\n[2,"nut"]', {"header": ["id", "name"]}),
        ('[\n[1,"bolt"],\n[2,"nut"]\n]', {"header": ["id", "name"]}),
        ('{"ID":1}\n{"Id":2}', {}),
    ],
)
def test_json_as_services_write_it(yard, content, source):
    assert failed(load(yard, "json", content, **source)) == {}
    assert yard.rows("bronze.raw", "id _row") == [("1", 1), ("2", 2)]


def test_an_envelope_is_streamed(yard, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(json_file, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(json_chunks, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(json_document, "MAX_RECORD_CHARACTERS", 100)
    content = json.dumps({"links": [{"to": n} for n in range(99)], "data": [{"id": n} for n in range(99)]})
    assert "set records=" in held(load(yard, "json", content))
    assert load(yard, "json", content, records="data").rows_written == 99


def test_an_envelope_without_the_setting_is_one_row_and_names_it(yard):
    outcome = load(yard, "json", ENVELOPE)
    assert yard.rows("bronze.raw", "data") == ['[{"id": 1}, {"id": 2}]']
    assert "set records='data'" in outcome.notes[0]


@pytest.mark.parametrize(
    ("content", "source", "cause"),
    [(ENVELOPE, {"records": "items"}, "no array at 'items'"), (ENVELOPE[:-18], {}, "may be cut off")],
)
def test_an_envelope_that_cannot_be_read_is_held_back(yard, content, source, cause):
    assert cause in held(load(yard, "json", content, **source))


def test_arrays_without_names_say_which_setting_reads_them(yard):
    load(yard, "json", '[1,"bolt"]\n[2,"nut"]')
    assert all("header=" in reason for reason in yard.rows("bronze.raw_quarantine", "reason"))


def test_keys_that_collide_in_one_record_keep_their_own_columns(yard):
    load(yard, "json", '{"id": 1, "_id": 2}\n{"_id": 3}\n{"id": 4}')
    assert yard.rows("bronze.raw", "id id__2") == [("1", "2"), ("4", None), (None, "3")]


def test_an_int96_timestamp_is_an_instant(yard):
    moment = dt.datetime(2026, 1, 1, 10, tzinfo=dt.UTC)
    rows = pa.Table.from_pylist([{"all": {"n": 1, "times": [moment]}, "t": moment}])
    pq.write_table(rows, file := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
    yard.land("raw/a", file.getvalue())
    yard.update(silver(yard.bronze(format="parquet"), schema="t TIMESTAMP"), timezone="Europe/Oslo")
    assert yard.rows("silver.clean", "t") == [moment]
    assert yard.rows("bronze.raw", "all") == ['{"n": 1, "times": ["2026-01-01T10:00:00+00:00"]}']


def test_a_file_with_an_old_date_in_the_legacy_calendar_is_held_back(yard):
    for year in (1500, 2026):
        rows = pa.table({"d": [dt.date(year, 1, 10)]}, metadata={"org.apache.spark.legacyDateTime": ""})
        pq.write_table(rows, file := io.BytesIO())
        yard.land(f"raw/{year}.parquet", file.getvalue())
    outcome = yard.update(yard.bronze(format="parquet"))["bronze.raw"]
    assert yard.rows("bronze.raw", "d") == ["2026-01-10"]
    assert "legacy calendar" in str(outcome)


def test_folders_named_for_a_value_give_a_column(yard):
    pq.write_table(pa.table({"id": [1]}), file := io.BytesIO())
    yard.land("raw/day=__HIVE_DEFAULT_PARTITION__/id=9/x.parquet", file.getvalue())
    load(yard, "parquet", file.getvalue(), "day=2026-01-01/town=Bod%C3%B8/x.parquet", on_repeat="load")
    assert yard.rows("bronze.raw", "id day town") == [("1", "2026-01-01", "Bodø"), ("1", None, None)]


@pytest.mark.parametrize("format", ["xlsx", "own"])
@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_each_kind_of_workbook_loads_with_a_sheets_digits(yard, write, format):
    content = write(Data=[["id", "price"], [1234567890123456, 1.1 * 3]])
    load(yard, format.replace("own", write.__name__), content)
    assert yard.rows("bronze.raw", "id price") == [("1234567890123456", "3.3")]


@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_an_empty_workbook_is_passed_over(yard, write):
    assert failed(load(yard, "xlsx", write(Empty=[]))) == {}
    assert not yard.exists("bronze.raw")


@pytest.mark.parametrize(
    "content",
    [
        xlsx(A=[["n", "double"], [2, "=A2*2"]]),
        ods(A=[["n"], '<table:table-row><table:table-cell/><table:table-cell table:formula="=1"/></table:table-row>']),
    ],
    ids=["xlsx", "ods"],
)
def test_a_formula_with_no_saved_value_is_named(yard, content):
    assert "cell B2 is a formula with no saved value" in held(load(yard, "xlsx", content))


def test_a_formula_on_another_sheet_or_in_the_footer_holds_nothing_back(yard):
    content = xlsx(Data=[["item", "n"], ["bolt", 2], ["Total", "=SUM(B2)"]], Sums=[["=1"]])
    load(yard, "xlsx", content, sheet="Data", skip_footer=1)
    assert yard.rows("bronze.raw", "n") == ["2"]


def test_a_small_sheet_with_a_large_range_is_refused(yard):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["CQ1048576"] = "a", "b"
    book.save(file := io.BytesIO())
    assert "CQ1048576" in held(load(yard, "xlsx", file.getvalue()))


def test_a_value_that_an_ods_sheet_repeats_without_end_is_refused(yard):
    cell = '<table:table-cell table:number-columns-repeated="95" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="1048576">{cell}</table:table-row>'
    assert "CQ1048576" in held(load(yard, "ods", ods(A=[row])))
