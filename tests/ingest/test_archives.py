"""Packed files, files that are not text, and input that expands past its limit."""

import bz2
import gzip
import random
import time

import pyarrow as pa
import pytest

import medallion_assets as ma
from harness import failed, held
from workbooks import xlsx, zipped

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_is_read_to_its_last_part(yard, suffix):
    yard.load(PACKERS[suffix](b"id\n1\n") + PACKERS[suffix](b"2\n"), f"a.csv.{suffix}")
    assert yard.rows("bronze.raw", "id") == ["1", "2"]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_that_is_cut_off_is_held_back(yard, suffix):
    assert "cannot be read" in held(yard.load(PACKERS[suffix](b"id\n" + b"12\n" * 999)[:-6], f"a.csv.{suffix}"))


def test_each_member_of_a_zip_is_a_file(yard):
    members = {
        "a.csv": "id\n1",
        "day=3/b.csv.gz": gzip.compress(b"id\n2"),
        "__MACOSX/._a.csv": "x",
        "c.csv": b"id\n\xff",
    }
    assert "all.zip/c.csv is held back" in held(yard.load(zipped(members), "all.zip"))
    assert yard.rows("bronze.raw", "id day") == [("1", None), ("2", "3")]
    assert failed(yard.load(zipped(members | {"c.csv": "id,day\n3,4"}), "all.zip")) == {}
    assert yard.rows("bronze.raw", "id") == ["1", "2", "3"]


@pytest.mark.parametrize("pattern", ["*.zip/*.csv", "all.zip/*.csv"])
def test_a_pattern_picks_among_members(yard, pattern):
    yard.land("all.zip", zipped({"a.csv": "id\n1", "README.txt": "Read me"}))
    outcome = yard.update(ma.bronze("raw", ma.Files(yard.folder / "landing" / pattern)))["bronze.raw"]
    assert yard.rows("bronze.raw", "id") == ["1"]
    assert failed(outcome) == {}


def test_an_empty_zip_is_passed_over(yard):
    yard.land("raw/empty.zip", zipped({}))
    assert failed(yard.load(zipped({"../a.csv": "id\n1"}), "a.zip")) == {}
    assert yard.rows("bronze.raw", "id") == ["1"]


def test_a_workbook_in_a_zip(yard):
    yard.load(zipped({"a.xlsx": xlsx(A=[["id"], [1]])}), "a.zip", "xlsx")
    assert yard.rows("bronze.raw", "id") == ["1"]


@pytest.mark.parametrize(("file", "left"), [("all.zip", []), ("all.zip/a.csv", ["2"])])
def test_a_zip_or_one_member_can_be_withdrawn(yard, file, left):
    yard.load(zipped({"a.csv": "id\n1", "b.csv": "id\n2"}), "all.zip")
    yard.withdraw(yard.bronze(), file)
    assert yard.load().status == "unchanged"
    assert yard.rows("bronze.raw", "id") == left


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\n", "not text, but a PDF"),
        ("a.xlsx", xlsx(A=[["id"]]), "format='xlsx'"),
        ("a.csv", gzip.compress(b"id\n1"), "End its name in .gz"),
        ("a.bin", random.Random(1).randbytes(5000), "it is not text"),
        ("a.zip", zipped({"a.csv": "id\n1"})[:-30], "cannot be unpacked"),
    ],
    ids=range(5),
)
def test_what_is_not_text_is_held_back_for_that_reason(yard, name, content, cause, encoding):
    assert cause in held(yard.load(content, name, encoding=encoding))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.csv.zst"])
def test_a_gibibyte_of_blank_lines_is_refused_within_seconds(yard, name):
    pack = PACKERS[name.rpartition(".")[2]]
    content, start = pack(b"id\n1\n") + pack(b"\n" * 2**24) * 64, time.monotonic()
    assert "unpacks past the limit" in held(yard.load(content, name))
    assert time.monotonic() - start < 15


def test_quotes_that_never_close_take_linear_time(yard):
    start = time.monotonic()
    outcome = yard.load("a,b,c\n" + 'x","y","z\n' * 50_000, skip_rows=0)
    assert outcome.rows_read == 50_000
    assert time.monotonic() - start < 15
