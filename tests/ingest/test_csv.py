import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import DEEP, SHARED, Yard, failed, held, needs_shared, result
from medallion_resources.sources.formats import text

CLEAN = [("1", "Tromsø", "7"), ("2", "Bergen", "8")]


def load(yard, content, name="a.csv", **source):
    yard.land(f"raw/{name}", content)
    return yard.update(yard.bronze(**source))["bronze.raw"]


@pytest.mark.parametrize(
    "content",
    [
        "id,place,n\n1,Tromsø,7\n2,Bergen,8",
        "\ufeffid,place,n\r\n1,Tromsø,7\r\n2,Bergen,8\r\n",
        "id,place,n\r1,Tromsø,7\r2,Bergen,8\r",
        "id;place;n\n1;Tromsø;7\n2;Bergen;8\n",
        "id\tplace\tn\n1\tTromsø\t7\n2\tBergen\t8\n",
        "id|place|n\n1|Tromsø|7\n2|Bergen|8\n",
        "sep=;\nid;place;n\n1;Tromsø;7\n2;Bergen;8\n",
        "\n\nid,place,n\n\n1,Tromsø,7\n   \n2,Bergen,8\n\n",
        ",,\nid,place,n\n1,Tromsø,7\n,,\n , , \n2,Bergen,8\n,,,,\n",
        "id,place,n,,\n1,Tromsø,7,,\n2,Bergen,8\n",
        "id,place,n\n1,Tromsø,7,\n2,Bergen,8,,\n",
        'id, place, n\n1, "Tromsø", 7\n2, Bergen, 8\n',
        '"ID"," Place ","N"\n"1","Tromsø","7"\n"2","Bergen","8"\n',
        "Sightings 2026\nid,place,n\n1,Tromsø,7\n2,Bergen,8\n",
        "Sightings, all counties\n\nid;place;n\n1;Tromsø;7\n2;Bergen;8\n",
        "Report,,\nExported 2026-01-01,,\n,,\nid,place,n\n1,Tromsø,7\n2,Bergen,8\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(yard, content):
    outcome = load(yard, content)
    assert yard.rows("bronze.raw", "id place n") == CLEAN
    assert yard.delta("bronze.raw").schema().to_arrow().names[:4] == ["id", "place", "n", "source_file_path"]
    assert failed(outcome) == {}


@pytest.mark.parametrize(
    ("record", "value"),
    [
        ('1,"5"" nail, zinc",7', '5" nail, zinc'),
        ('1,"a\nb",7', "a\nb"),
        ('1,"C:\\dir\\",7', "C:\\dir\\"),
        ('1,5" nail,7', '5" nail'),
        ("1,007,7", "007"),
        ("1,1e3,7", "1e3"),
        ("1,NA,7", "NA"),
        ('1,"",7', None),
        ("1,a;b;c;d,7", "a;b;c;d"),
    ],
)
def test_values_are_the_text_that_the_file_had(yard, record, value):
    load(yard, f"id,t,n\n{record}")
    assert yard.rows("bronze.raw", "id t n") == [("1", value, "7")]


def test_settings(yard):
    content = gzip.compress("a;b\n\nid,place\n1,Tromsø\n2, NA\n".encode("cp1252"))
    load(yard, content, "sub [1]/100% ø.CSV.GZ", encoding="cp1252", skip_rows=2, null_values="NA")
    assert yard.rows("bronze.raw", "id place") == [("1", "Tromsø"), ("2", None)]


def test_a_file_without_a_header(yard):
    load(yard, "1,a\n2,b\n", header=["id", "t"])
    assert yard.rows("bronze.raw", "id t") == [("1", "a"), ("2", "b")]


def test_ragged_records_go_to_quarantine(yard):
    outcome = load(yard, "id,n\n1,5\n2,6,7\n3,8\n4")
    assert yard.rows("bronze.raw", "id n") == [("1", "5"), ("3", "8")]
    assert yard.rows("bronze.raw_quarantine", "row_number raw_text reason") == [
        (3, "2,6,7", "too many fields: 3, and the header has 2"),
        (5, "4", 'too few fields: 1, and the header has 2; if rows leave out empty last fields, set short_rows="pad"'),
    ]
    assert yard.rows("bronze.raw_quarantine", "source_file_path")[0].endswith("raw/a.csv")
    assert outcome.rows_read == 4
    assert outcome.rows_written == 2
    assert outcome.rows_quarantined == 2


@pytest.mark.parametrize("later", ["3,c,9", '3,"c",9'])
def test_an_unclosed_quote_swallows_no_other_row(yard, later):
    load(yard, f'id,t,n\n1,a,7\n2,"b,8\n{later}\n4,d,10\n')
    assert yard.rows("bronze.raw", "id t") == [("1", "a"), ("3", "c"), ("4", "d")]
    ((number, raw, reason),) = yard.rows("bronze.raw_quarantine", "row_number raw_text reason")
    assert number == 3
    assert raw == '2,"b,8'
    assert "quote that opens on row 3" in reason


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        (b"id,place\n1,Troms\xf8", "encoding="),
        ("id,place\n1,a".encode("utf-16"), "encoding="),
        ("id,place\n1,a".encode("utf-16-le"), "encoding="),
        ("name;price, eur\nnail;1,5\n", "delimiter="),
        ("name\nSmith, John\nDoe, Jane\n", "skip_rows=1"),
        ("Sales\nregion,2025,2026\nnorth,1,2\n", "skip_rows=1"),
        ("Sales, March\n\nid,n\n1,2\n", "skip_rows=2"),
        ('id,"n\n1,2\n', "never closed"),
        ('{"id": 1}\n', "format='json'"),
        ("id,t\n1," + "x" * 17 * 2**20, "limit of 16,777,216 characters"),
        (",".join(f"c{n}" for n in range(5001)) + "\n", "limit is 5,000"),
    ],
    ids=range(11),
)
def test_a_file_that_needs_a_guess_is_held_back_with_the_remedy(yard, content, remedy):
    note = result(load(yard, content), "files_loaded").note
    assert "a.csv is held back" in note
    assert remedy in note
    assert not yard.exists("bronze.raw")


@needs_shared("csv-spectrum")
@pytest.mark.parametrize("case", sorted(SHARED.glob("csv-spectrum/csvs/*.csv")), ids=lambda path: path.stem)
def test_csv_spectrum(yard, case):
    load(yard, case.read_bytes())
    expected = json.loads((case.parent.parent / "json" / f"{case.stem}.json").read_text(encoding="utf-8"))
    rows = sorted(yard.rows("bronze.raw"), key=lambda row: row["_row"])
    assert [{name: row[name] or "" for name in expected[0]} for row in rows] == expected


@pytest.mark.deep
@settings(max_examples=120 if DEEP else 40)
@given(
    rows=st.lists(st.lists(st.text('ab1 ,;|\t"\n\r\\ø\u2028', max_size=6), min_size=2, max_size=2), max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block=st.sampled_from([40, 2**20]),
)
def test_random_tables_in_random_dialects_read_back(
    tmp_path_factory, rows, delimiter, line_end, quoting, encoding, block
):
    lines = []
    for row in [["id", "a", "b"], *([str(n), *row] for n, row in enumerate(rows))]:
        csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    yard = Yard(tmp_path_factory.mktemp("dialect"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARACTERS", block)
        content, settings = line_end.join(lines).encode(encoding), {"encoding": encoding.removesuffix("-sig")}
        outcome = load(yard, content, **settings)
        if failed(outcome):  # The lines of one value may each look like a record. The remedy has to work.
            assert "which look like whole records" in held(outcome)
            outcome = load(yard, content, quote='"', **settings)
    assert failed(outcome) == {}
    assert yard.rows("bronze.raw", "id a b") == sorted(
        ((str(n), a or None, b or None) for n, (a, b) in enumerate(rows)), key=repr
    )
