"""Every line of a file is its header, a record, in quarantine, or counted as passed over."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import DEEP, Yard, failed, held
from medallion_resources.sources.formats import text
from workbooks import xlsx

PIPELINE = "import medallion_assets as ma\ndefs = ma.definitions([ma.bronze('raw', ma.Files('landing/raw'))])"


def records(count, line="bolt{0},{0}\n"):
    return "".join(line.format(n) for n in range(1, count + 1))


@pytest.mark.parametrize("count", [1, 2, 6, 300])
@pytest.mark.parametrize(
    ("top", "line", "remedy"),
    [
        ("tags\nred|green\n", "x{0}|y\n", "skip_rows=1"),
        ("name,qty\n", "r{0},bolt,NA\n", "header="),
        ("", "{0},2026-01-01,5.5\n", "header="),
        ("", "{0},bolt,5\n", "header="),
        ("", "bolt,{0}\n", "header="),
        ("", "Ann,1{0},99{0}\n", "header="),
        ("", "Ann,${0}.00\n", "header="),
        ("North,2026-01-01\n", "South{0},2026-02-01\n", "header="),
        ("Region,,\n", "North,10,2{0}\n", "skip_rows=0"),
        ("Customer full name\n", "Smith{0}, John\n", "skip_rows=0"),
        ("Stock report, January 2026\nname,qty\n", "bolt,{0}\n", "skip_rows=1"),
        ("# Source: survey, 2026\nyear,mean\n", "{0},1.5\n", "skip_rows=1"),
        ("# a remark\n" * 60 + "name,qty\n", "bolt,{0}\n", "skip_rows=60"),
        ("Account:;000111\nFrom:;a\nTo:;b\n\nDate;Text;Amount\n", "2026-01-01;x;{0}\n", "skip_rows=4"),
        ("Account,Main\nFrom,a\nDate,Text,Amount\n", "2026-01-01,x,{0}\n", "skip_rows=2"),
        ("Report,,\nExported:,2026-01-01,\n,,\nid,place,n\n", "{0},a,7\n", "skip_rows=3"),
        ("site,depth,weight\n,m,kg\n", "a,1,{0}\n", "skip_rows=2"),
        (",Sales,,Costs,\nregion,q1,q2,q1,q2\n", "north,1,2,3,{0}\n", "skip_rows=1"),
        ("id~|~name\n", "{0}~|~bolt\n", "delimiter="),
        ("id||name\n", "{0}||bolt\n", "delimiter="),
        ("id^name\n", "{0}^bolt\n", "delimiter="),
        ("ID   NAME      QTY\n", "{0}    bolt      5\n", "delimiter="),
    ],
    ids=lambda each: each[:12],
)
def test_an_unclear_header_is_held_back_whatever_the_number_of_records(yard, top, line, remedy, count):
    assert remedy in held(yard.load(top + records(count, line)))
    assert not yard.exists("bronze.raw")


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("id,amount,\n1,100,\n,,\n,,note", "id column__3", [("1", None), (None, "note")]),
        ("region,2025,2026\nnorth,1,2\n", "region 2026", [("north", "2")]),
        ("size,1,2,3\nsmall,7,8,9\n", "size 3", [("small", "9")]),
        (",value\n0,a\n", "column__1 value", [("0", "a")]),
        (",Q1\nNorth,high\nSouth,low\n", "q1", ["high", "low"]),
        ("count,25%,50%\n1,2,3\n", "count 25", [("1", "2")]),
        ("name,height,weight\nAnn,unknown,unknown\nBo,170,60\n", "height", ["170", "unknown"]),
        ("metric,n\nTotal orders,12\nTotal refunds,3\n", "n", ["12", "3"]),
        ("#,name\n1,a\n", "name", ["a"]),
        ("name,qty\nbolt,many\nnut,7\n", "qty", ["7", "many"]),
        ("name,low,high\nbolt,NA,NA\nnut,7,8\n", "low", ["7", "NA"]),
        ("name,city\nAnn,Oslo\n\nBob,Bodø\n", "name", ["Ann", "Bob"]),
        ("navn;pris\nspiker;1,5\nskrue;2,5\n", "pris", ["1,5", "2,5"]),
        ("remark\nGood\nLate; but good\nFine\n", "remark", ["Fine", "Good", "Late; but good"]),
        ("id,n\n1,5,6\n2,7\n", "id", ["2"]),
        ("id,n\n1\n2,7\n", "id", ["2"]),
    ],
)
def test_an_odd_first_row_or_record_is_no_reason_to_look_further(yard, content, columns, rows):
    assert held(yard.load(content)) == ""
    assert yard.rows("bronze.raw", columns) == rows


@pytest.mark.parametrize(
    ("content", "source", "rows"),
    [
        ("# made today\nname,qty\n# more\nbolt,5\n", {"comment": "#"}, [("bolt", "5")]),
        ('name,qty\n"a\n# b",5\n', {"comment": "#"}, [("a\n# b", "5")]),
        ("name,qty\n,kg\nbolt,5\n", {"header": ["name", "qty"], "skip_rows": 2}, [("bolt", "5")]),
        ("name,qty\nbolt,5\nTotal,5\n\nBy Ann\n\n", {"skip_footer": 3}, [("bolt", "5")]),
        ("name,qty\nbolt,5\nTotal,5\n", {"skip_footer": 0}, [("Total", "5"), ("bolt", "5")]),
        ('name~|~qty\n"a~|~b"~|~5\n', {"delimiter": "~|~"}, [("a~|~b", "5")]),
        ('name,qty\n"12\\" C:\\dir\\\\",5\n', {"escape": "\\"}, [('12" C:\\dir\\', "5")]),
        ("name,qty\n'a,\"b',5\n", {"quote": "'"}, [('a,"b', "5")]),
        ('name\tqty\n"Open\t1\n12"\t2\n', {"quote": None}, [('"Open', "1"), ('12"', "2")]),
        ('name\tqty\n"Open\t1\nVinyl"\t2\n', {"quote": '"'}, [("Open\t1\nVinyl", "2")]),
    ],
)
def test_settings_say_how_lines_are_read(yard, content, source, rows):
    assert failed(yard.load(content, **source)) == {}
    assert yard.rows("bronze.raw", "name qty") == rows


def test_whole_lines_can_be_loaded(yard):
    yard.load("ID   NAME\n1    a, b\n", delimiter="~", header=["line"], skip_rows=1)
    assert yard.rows("bronze.raw", "line") == ["1    a, b"]


def test_quotes_that_join_whole_records_hold_the_file_back(yard):
    outcome = yard.load('id\ttitle\tyear\n1\t"Open road\t1990\n2\tHill\t1991\n3\tVinyl 12"\t1992')
    assert "a quote joins rows 2 to 4" in held(outcome)
    assert "quote=None" in held(outcome)


def test_an_address_on_two_lines_is_one_value(yard):
    yard.load('id,address\n1,"Storgata 1\nOslo, Norway"\n')
    assert yard.rows("bronze.raw", "address") == ["Storgata 1\nOslo, Norway"]


@pytest.mark.parametrize(
    ("content", "number", "reason"),
    [
        ("item,qty\nbolt,5\nnut,7\nTotal,12", 4, "closing total"),
        ("item,qty\nbolt,5\nnut,7\n\nGrand total (2 items),12\n\n", 5, "closing total"),
        ('item,qty\nbolt,$5\nnut,$7\nTotal,"$1,200.00"', 4, "closing total"),
        ("item,qty\nbolt,5\nitem,qty\nnut,7", 3, "repeats the header"),
        ("\ufeffitem,qty\nbolt,5\n\ufeffItem,Qty\nnut,7", 3, "repeats the header"),
        ('item,qty\nbolt,5\n"12\\" pipe",1\nnut,7', 3, "escape="),
    ],
)
def test_a_row_that_is_no_record_goes_to_quarantine(yard, content, number, reason):
    yard.load(content)
    assert yard.rows("bronze.raw", "item") == ["bolt", "nut"]
    (row,) = yard.rows("bronze.raw_quarantine")
    assert row["row_number"] == number
    assert reason in row["reason"]


def test_a_total_among_the_records_is_one_of_them(yard):
    yard.load("firm,n\nTotal,12\nShell,7\n")
    assert yard.rows("bronze.raw", "firm") == ["Shell", "Total"]


def test_a_sheet_keeps_its_rows_above_a_total_and_notes(yard):
    notes = [[], [None, None, None, "Counted by hand"], [None, None, None, "Checked twice"]]
    rows = [["Stock in January"], [], ["item", "qty"], *([f"bolt{n}", n] for n in range(40)), ["Total", 780], *notes]
    outcome = yard.load(xlsx(Stock=rows), "a.xlsx", "xlsx")
    assert sorted(filter(None, yard.rows("bronze.raw", "qty")), key=int) == [str(n) for n in range(40)]
    assert yard.rows("bronze.raw_quarantine", "raw_text") == ["Total\t780\t\t"]
    assert outcome.rows_written == 42
    assert outcome.rows_skipped == 3


@pytest.mark.parametrize(
    "top", ["Stock report, January 2026\n", "# a remark, or two\n" * 60, "Account:,7\n\n", "Stock\n"]
)
def test_the_row_that_names_the_tables_columns_is_the_header(yard, top):
    yard.load("name,kind\nbolt,steel\n")
    outcome = yard.load(top + "name,kind\nnut,brass\n", "b.csv")
    assert yard.rows("bronze.raw", "name") == ["bolt", "nut"]
    assert outcome.rows_skipped == top.count("\n")


def test_skip_rows_cannot_pass_over_a_whole_file(yard):
    assert "skip_rows=3 skips every row of the file" in held(yard.load("name,qty\nbolt,5\n", skip_rows=3))


def test_a_total_may_have_a_dated_note_under_it(yard):
    yard.load("item,qty\nbolt,5\nTotal,5\nGenerated,2026-01-01\n")
    assert yard.rows("bronze.raw_quarantine", "raw_text") == ["Total,5"]


@pytest.mark.parametrize("record", ["nut,7", "nut, 7", "nut,7,more"])
def test_a_record_above_the_header_is_not_passed_over(yard, record):
    yard.load("name,qty\nbolt,5\n")
    assert "row 1 or row 2" in held(yard.load(f"{record}\nname,qty\npin,9\n", "b.csv"))


@pytest.mark.parametrize("table_exists", [False, True])
@pytest.mark.parametrize(("name", "content"), [("README.txt", "Secret exports\nof ours\n"), ("b.csv", "Secret,x\ny,z")])
def test_a_file_that_shares_no_column_with_its_table_is_held_back(yard, name, content, table_exists):
    if table_exists:
        yard.load("name,kind\nnut,brass\n", "first.csv")
    yard.land(f"raw/{name}", content)
    yard.land("raw/c.csv", "name,kind\npin,iron\n")
    note = held(yard.load("name,kind\nbolt,steel\n"))
    assert all(part in note for part in (f"{name} is held back", "header=", "*.csv"))
    assert "ecret" not in note
    assert yard.rows("bronze.raw", "name") == (["bolt", "nut", "pin"] if table_exists else ["bolt", "pin"])


def test_the_run_counts_skipped_lines_and_shows_the_title(yard):
    yard.land("raw/a.csv", "Stock in January\n\nname,qty\nbolt,5\n\n")
    done = yard.cli("run", yard.write("pipeline.py", PIPELINE), "--json")
    bronze = json.loads(done.stdout)["tables"]["bronze.raw"]
    assert done.exit_code == 0
    assert bronze["rows_skipped"] == 3
    assert bronze["notes"] == ["landing/raw/a.csv: skipped the title 'Stock in January'."]


TOP = [["Stock"], ["Stock report for January"], ["Stock", " January"], ["Account:", "7"], ["# a remark"], []]
END = [["Total", "12", ""], ["Checked by Ann"], ["", "", "", "a note"], []]
ROWS = st.sampled_from(["whole"] * 6 + ["words", "short", "long", "blank", "header"])


@pytest.mark.deep
@settings(max_examples=250 if DEEP else 60)
@given(
    top=st.lists(st.sampled_from(TOP), max_size=3),
    body=st.lists(ROWS, min_size=1, max_size=8),
    end=st.lists(st.sampled_from(END), max_size=3),
    form=st.sampled_from([",", ";", "\t", "padded", "xlsx"]),
    table_exists=st.booleans(),
    block=st.sampled_from([120, 2**20]),
)
def test_every_record_is_stored_once_or_its_file_is_held_back(
    tmp_path_factory, top, body, end, form, table_exists, block
):
    header = ["name", "qty", "kind"]

    def row(n, kind):
        cells = {"whole": [str(n), "a"], "words": ["few", "b"], "short": [], "long": [str(n), "a", "more"]}
        return header if kind == "header" else [] if kind == "blank" else [f"record{n}", *cells[kind]]

    rows = [*top, header, *(row(n, kind) for n, kind in enumerate(body)), *end]
    yard = Yard(tmp_path_factory.mktemp("lines"))
    if form == "xlsx":
        while not rows[-1]:
            rows.pop()
        first, content = xlsx(A=[header, ["pin", "1", "c"]]), xlsx(A=rows)
    else:
        rows = [cells + [""] * (4 - len(cells)) for cells in rows] if form == "padded" else rows
        first = "name,qty,kind\npin,1,c\n"
        content = "".join(form.replace("padded", ",").join(cells) + "\n" for cells in rows)
    format = "xlsx" if form == "xlsx" else "csv"
    if table_exists:
        yard.load(first, "first", format)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARACTERS", block)
        outcome = yard.load(content, "drawn", format)

    if held(outcome):
        assert "drawn is held back" in held(outcome)
        assert outcome.rows_read == 0
        return
    assert 1 + outcome.rows_written + outcome.rows_quarantined + outcome.rows_skipped == len(rows)
    stored = [*yard.rows("bronze.raw", "name"), *yard.rows("bronze.raw_quarantine", "raw_text")]
    found = sorted(each[:7] for each in stored if each and each.startswith("record"))
    assert found == [f"record{n}" for n, kind in enumerate(body) if kind not in ("blank", "header")]
    assert "name" not in yard.rows("bronze.raw", "name")
