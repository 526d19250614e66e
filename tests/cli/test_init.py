import datetime as dt
import random
import runpy
import shutil
import stat
import sys
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import types as T

from converting import BAD, convert
from medallion_assets.cli.starting.invented_values import good_value
from medallion_quality.profiling.drafting import draft
from workbooks import ods, zipped

SALES = """\
Post nr;Beløp;Dato;Usikker;class;2026;Aktiv;Antall
0150;1.234,5;17.04.2026;03/04/2026;a;1;ja;NA
5003;7,25;01.05.2026;05/06/2026;;2;nei;3
"""
INTEGERS = ["1", "2", "3", "4", "5", "6"]


def init(yard, sample):
    return yard.cli("init", yard.folder / "project", "--from", sample)


def run(yard):
    done = yard.cli("run", yard.folder / "project" / "pipeline.py", "--lake", yard.lake)
    assert done.exit_code == 0, done.output


def run_its_tests(yard, monkeypatch):
    monkeypatch.syspath_prepend(yard.folder / "project")
    monkeypatch.delitem(sys.modules, "pipeline", raising=False)
    written = runpy.run_path(str(yard.folder / "project" / "test_pipeline.py"))
    return [test() for name, test in written.items() if name.startswith("test_")]


def test_the_drafted_project_runs_and_passes_its_tests(yard, monkeypatch):
    assert "usikker: this is text until you choose" in init(yard, yard.write("Salg 2026.csv", SALES)).stdout
    run(yard)
    assert yard.rows("silver.salg")[0] == {
        "post_nr": "0150",
        "beløp": 1234.5,
        "dato": dt.date(2026, 4, 17),
        "usikker": "03/04/2026",
        "class": "a",
        "2026": 1,
        "aktiv": True,
        "antall": None,
    }
    assert yard.rows("gold.salg_per_day", "rows") == [1, 1]
    assert len(run_its_tests(yard, monkeypatch)) == 2


def test_the_drafted_project_passes_the_gate_and_its_tests_on_a_clean_checkout(yard, monkeypatch):
    init(yard, yard.write("orders.csv", "id,ID,Order Date\n1,2,2026-01-01"))
    shutil.rmtree(yard.folder / "project" / "landing")
    done = yard.cli("check", yard.folder / "project" / "pipeline.py", "--strict")
    assert done.exit_code == 0, done.output
    assert len(run_its_tests(yard, monkeypatch)) == 2


def test_parquet_keeps_its_types_and_values(yard, monkeypatch):
    moment = dt.datetime(2026, 1, 1, 10, tzinfo=dt.UTC)
    line = pa.struct({"unit price": pa.decimal128(5, 2), "at": pa.timestamp("us", "UTC"), "n": pa.int16()})
    columns = {
        "blob": pa.array([b"\x00\xff"]),
        "amount": pa.array([Decimal("1234567890123456.10")], pa.decimal128(18, 2)),
        "version": pa.array(["1.10"]),
        "day": pa.array(["2026-01-01"]),
        "small": pa.array([0.1], pa.float32()),
        "lines": pa.array([[{"unit price": Decimal("1.10"), "at": moment, "n": 2}]], pa.list_(line)),
        "scores": pa.array([[(1, "a")]], pa.map_(pa.int32(), pa.string())),
        "owner": pa.array([{"name": "007"}]),
    }
    pq.write_table(pa.table(columns), yard.folder / "orders.parquet")
    init(yard, yard.folder / "orders.parquet")
    run(yard)
    assert repr(yard.rows("silver.orders", "amount")) == "[Decimal('1234567890123456.10')]"
    assert yard.rows("silver.orders") == pa.table(columns).to_pylist()
    assert len(run_its_tests(yard, monkeypatch)) == 2


@pytest.mark.parametrize(
    ("name", "content", "doubt"),
    [
        ("a.json", '{"n": 2, "data": [{"id": 1}, {"id": 2}]}', "set --records 'data'"),
        ("a.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9", "1 line cannot be read as a record"),
    ],
)
def test_a_sample_that_may_need_other_settings_is_named(yard, name, content, doubt):
    assert doubt in init(yard, yard.write(name, content)).stdout


def test_numbers_that_json_quotes_stay_text(yard):
    init(yard, yard.write("a.jsonl", '{"quoted": "1.5", "bare": 1.5}'))
    written = (yard.folder / "project" / "pipeline.py").read_text()
    assert "quoted: T.StringType" in written
    assert "bare: T.DoubleType" in written


def test_no_value_of_the_sample_is_written_into_source_code(yard):
    rows = ["Kari Nordmann,918273,1987-06-25"] * 9 + ["Kari Nordmann,withheld,1987-06-25"]
    init(yard, yard.write("people.csv", "\n".join(["name,salary,born", *rows])))
    written = "".join(file.read_text() for file in (yard.folder / "project").glob("*.py"))
    assert "TODO" in written
    assert [value for value in ("Kari", "918273", "1987", "withheld") if value in written] == []


@pytest.mark.parametrize("mode", [0o600, 0o440, 0o644])
def test_the_copy_has_the_permissions_of_the_sample(yard, mode):
    sample = yard.write("sales.csv", SALES)
    sample.chmod(mode)
    init(yard, sample)
    assert stat.S_IMODE((yard.folder / "project/landing/sales/sales.csv").stat().st_mode) == mode


@pytest.mark.parametrize(
    ("before", "after"), [(None, "/landing/\n/lake/\n"), ("/lake/\n.venv", "/lake/\n.venv\n/landing/\n")]
)
def test_git_ignores_the_data(yard, before, after):
    if before:
        yard.write("project/.gitignore", before)
    init(yard, yard.write("sales.csv", SALES))
    assert (yard.folder / "project" / ".gitignore").read_text() == after


def test_a_project_is_not_overwritten(yard):
    sample = yard.write("sales.csv", SALES)
    init(yard, sample)
    assert init(yard, sample).exit_code == 2


@pytest.mark.parametrize(
    ("values", "todo"),
    [
        (["25/03/85"], "century_start="),
        (["25.03.2026", "01/02/2026"], "month first"),
        (["1.9", "1.10"], "change some digits"),
        (["0.12345678901234567891", "1.5"], "change some digits"),
        (["+4700000001"], "plus sign"),
        ([*INTEGERS, "2,4"], "decimal=','"),
        ([*INTEGERS, "85123A"], "codes"),
        ([*INTEGERS, "12E3"], "codes"),
        (["2026-01-01T10:00:00.123456789"], "microseconds"),
        (["$3.00", "($4.50)"], "parentheses=True, currency=['$']"),
        (['="00123"'], "excel_text=True"),
    ],
)
def test_an_ambiguous_column_is_text(values, todo):
    drafted = draft(Counter(values))
    assert drafted.kind == T.StringType()
    assert todo in drafted.todos[0]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1.10", "25.99"], T.DecimalType(18, 2)),
        (["1.5", "12.0", "3", "1e-05"], T.DoubleType()),
        (["1 234", "5"], T.LongType()),
        ([*INTEGERS, "unknown"], T.LongType()),
        (["25/03/1985"], T.DateType()),
        (["25.3.1985 9.05"], T.TimestampType()),
        (["2026-01-01 10:00:00 UTC"], T.TimestampType()),
    ],
)
def test_a_plain_column_gets_its_type(values, kind):
    assert draft(Counter(values)).kind == kind


def spellings(chance):
    """Ways to write a value. Each gives the text, and what it means; a text that means itself has to stay text."""
    whole, cents = chance.randrange(10 ** chance.choice([1, 3, 7, 17, 21])), f"{chance.randrange(20) * 5:02}"
    time = dt.datetime(chance.randrange(1930, 2060), chance.randint(1, 12), chance.randint(1, 28), 9, 5, tzinfo=dt.UTC)
    amount = Decimal(f"{whole}.{cents}")
    codes = [f"0{whole}", f"+{whole}", f"{whole}A", f"{whole % 99}E3", f"{time:%d/%m/%y}", f"{time:%F %T}.000000001"]
    return [
        (str(whole), Decimal(whole)),
        (f"-{whole}.5", Decimal(f"-{whole}.5")),
        (str(amount), amount),
        (f"{amount:,}", amount),
        (f"{whole},{cents}", amount),
        (f"{time:%F}", time.date()),
        (f"{time:%d.%m.%Y}", time.date()),
        (f"{time:%b %d, %Y}", time.date()),
        (f"{time:%m/%d/%Y %I:%M %p}", time),
        (f"{time:%F %T} UTC", time),
        *[(code, code) for code in codes],
    ]


def is_unchanged(value, meaning):
    if isinstance(meaning, Decimal):
        shown = Decimal(str(value))
        keeps_decimals = shown.as_tuple().exponent <= meaning.as_tuple().exponent or "." not in str(meaning)
        return shown == meaning and keeps_decimals
    if isinstance(value, dt.datetime) and type(meaning) is dt.date:
        return value == dt.datetime.combine(meaning, dt.time(), dt.UTC)
    return value == meaning


def test_no_drafted_type_changes_a_value_of_its_sample(spark):
    chance, ways = random.Random(1), range(len(spellings(random.Random())))
    meanings_by_draft = {}
    for _ in range(400):
        usual, rare = chance.choice(ways), chance.choice(ways)
        column = [usual] * chance.randint(1, 6) + [rare] * chance.randint(0, 1)
        meanings = dict(spellings(chance)[way] for way in column)
        drafted = draft(Counter(list(meanings)))
        if drafted.kind != T.StringType():
            may_refuse = any("quarantine" in todo for todo in drafted.todos)
            group = meanings_by_draft.setdefault((drafted.kind, drafted.options), [])
            group += [(text, meaning, may_refuse) for text, meaning in meanings.items()]

    assert len(meanings_by_draft) > 10
    for (kind, options), group in meanings_by_draft.items():
        texts = [good_value(kind, options), *(text for text, _, _ in group)]
        invented, *values = convert(spark, texts, kind, **vars(options))
        assert invented != BAD
        for value, (text, meaning, may_refuse) in zip(values, group, strict=True):
            assert may_refuse if value == BAD else is_unchanged(value, meaning), (text, value, kind, options)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", "# made today\n1~|~bolt\nEnd", "--delimiter ~|~ --comment # --header id,name --skip-footer 1"),
        ("a.tsv", 'id\tname\tsize\n1\tbolt\t"5\n', "--quote None"),
        ("a.txt", '{"data": [{"id": 1, "name": "bolt"}]}', "--format json --records data"),
        ("a.zip", zipped({"a.ods": ods(A=[["id", "name"], [1, "bolt"]])}), ""),
    ],
    ids=range(4),
)
def test_the_readers_settings_are_options(yard, name, content, options):
    done = yard.cli("init", yard.folder / "project", "--from", yard.land(name, content), *options.split())
    assert done.exit_code == 0, done.output
    run(yard)
    assert yard.rows("silver.a", "id name") == [(1, "bolt")]


def test_a_file_that_is_held_back_names_the_option(yard):
    assert "set --header to" in init(yard, yard.write("a.csv", "1,2\n3,4\n")).stderr


def test_a_row_of_units_is_marked(yard):
    done = init(yard, yard.write("a.csv", "name,weight\n,kg\nbolt,5\n"))
    assert "weight: all its values but the first are numbers" in done.stdout
