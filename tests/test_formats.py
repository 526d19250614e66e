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

from harness import Yard, result, silver
from medallion_resources.landing import text


def load(yard, format, content, name="a", **source):
    yard.land(f"raw/{name}", content)
    return yard.update(yard.bronze(format=format, **source))["bronze.raw"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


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
    assert (outcome.rows_written, outcome.rows_quarantined) == (1, 1)


@settings(max_examples=40)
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
    load(yard, "xlsx", workbook(Notes=[], Data=[["Monthly report"], [], list("abcdefg"), cells, []]))
    expected = ("007", "12", "0.1", "2026-01-02", "2026-01-02T03:04:00", "true", "#DIV/0!", 4)
    assert yard.rows("bronze.raw", "a b c d e f g _row") == [expected]


def test_a_workbook_with_two_sheets_needs_one_named(yard):
    outcome = load(yard, "xlsx", workbook(One=[["a"], [1]], Two=[["a"], [2]]))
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
