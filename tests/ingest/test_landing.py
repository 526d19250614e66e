import os
import shutil
from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import Yard, failed, result
from medallion_resources.sources.files import loading, parquet_sink
from medallion_resources.sources.formats import text


def update(yard, **source):
    return yard.update(yard.bronze(**source), may_fail=True)["bronze.raw"]


def test_columns_are_matched_by_name_and_drift_is_named(yard):
    yard.land("raw/a.csv", "id,lo,hi,Last Update\n1,10,20,x")
    yard.land("raw/b.csv", "id,hi,lo,Last_Update\n2,40,30,y")
    assert failed(update(yard)) == {}
    yard.land("raw/c.csv", "id,lo,Høy (m),last update\n3,50,60,z")
    assert "c.csv has other columns (new: høy_m; missing: hi)" in result(update(yard), "columns_unchanged").note
    assert yard.rows("bronze.raw", "id lo hi høy_m last_update") == [
        ("1", "10", "20", None, "x"),
        ("2", "30", "40", None, "y"),
        ("3", "50", None, "60", "z"),
    ]


@pytest.mark.parametrize("task_bytes", [1, 2**20])
def test_colliding_headers_lose_nothing_and_keep_their_columns(yard, monkeypatch, task_bytes):
    monkeypatch.setattr(loading, "_TASK_BYTES", task_bytes)
    yard.land("raw/a.csv", "_id,id,,ingested_at,%,id\n1,2,3,4,5,6")
    yard.land("raw/b.csv", "_id,x\n7,8")
    update(yard)
    assert yard.rows("bronze.raw", "id id__2 id__3 column__3 ingested_at__2 column__1") == [
        ("2", "1", "6", "3", "4", "5"),
        (None, "7", None, None, None, None),
    ]


@pytest.fixture(scope="module")
def shuffled(new_yard):
    """After a first load, a file comes with an old time. The first is touched, and then archived and succeeded."""
    yard = new_yard()
    first = yard.land("raw/b.csv", "id\n1")
    update(yard)
    os.utime(yard.land("raw/a.csv", "id\n2"), (1e9, 1e9))
    seen = SimpleNamespace(yard=yard, old_time=update(yard))
    seen.versions_before_touch = yard.versions()
    first.touch()
    seen.touched = update(yard)
    seen.versions_after_touch = yard.versions()
    (first.parent / "archive").mkdir()
    first.rename(first.parent / "archive" / "b.csv")
    yard.land("raw/b.csv", "id\n3")
    seen.archived = update(yard)
    return seen


def test_a_new_file_with_an_old_time_is_loaded(shuffled):
    assert shuffled.old_time.rows_written == 1


def test_a_touched_file_commits_nothing(shuffled):
    assert shuffled.touched.status == "unchanged"
    assert shuffled.versions_after_touch == shuffled.versions_before_touch


def test_a_new_file_may_take_the_name_of_an_archived_one(shuffled):
    assert failed(shuffled.archived) == {}


def test_a_copy_of_the_project_loads_no_file_again(shuffled, tmp_path):
    clone = Yard(shutil.copytree(shuffled.yard.folder, tmp_path / "new", copy_function=shutil.copy))
    assert update(clone).status == "unchanged"
    assert clone.rows("bronze.raw", "id") == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("on_change", "content", "rows", "held"),
    [
        ("hold", "id\n2\n", ["1"], True),
        ("ignore", "id\n2\n", ["1"], False),
        ("append", "id\n2\n", ["1", "2"], False),
        ("append", "id\n1\n2\n", ["1", "2"], False),
        ("reload", "id\n2\n", ["2"], False),
    ],
)
def test_a_loaded_file_that_changes(yard, on_change, content, rows, held):
    path = yard.land("raw/a.csv", "id\n1\n")
    update(yard, on_change=on_change)
    stat = path.stat()
    path.write_text(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    for _ in range(2):
        assert (
            "a.csv is held back: it has changed" in result(update(yard, on_change=on_change), "files_loaded").note
        ) == held
        assert yard.rows("bronze.raw", "id") == rows


def test_a_source_without_files_says_so(yard):
    assert update(yard).message.startswith("no files yet")


def test_hidden_temporary_and_empty_files_are_passed_over(yard):
    for name in (".x", "_SUCCESS", "a.tmp", "a.csv.part", "~$x.xlsx", ".git/a.csv", "_temporary/a.csv"):
        yard.land(f"raw/{name}", "id\n0")
    yard.land("raw/empty.csv", "")
    yard.land("raw/blank.csv", "\n\n")
    assert failed(update(yard)) == {}
    yard.land("raw/empty.csv", "id\n1")
    yard.land("raw/_2026.csv", "id\n2")
    update(yard)
    assert yard.rows("bronze.raw", "id") == ["1", "2"]


@pytest.mark.parametrize(
    ("path", "rows"), [("**/*.csv", ["1", "2"]), ("a.CSV", ["1"]), ("*.{csv,txt}", ["1", "3"]), ("x [1]", ["2"])]
)
def test_a_glob_a_file_or_a_folder(yard, path, rows):
    for n, name in enumerate(("a.CSV", "x [1]/b.csv", "c.txt"), 1):
        yard.land(name, f"id\n{n}")
    yard.update(ma.bronze("raw", ma.Files(yard.folder / "landing" / path)))
    assert yard.rows("bronze.raw", "id") == rows


def test_a_file_that_is_hashed_while_it_is_read_is_known_again(yard, monkeypatch):
    monkeypatch.setattr(loading, "BLOCK_CHARACTERS", 1)
    file = yard.land("raw/a.csv", "id\n1")
    update(yard)
    os.utime(file, (1, 1))
    assert update(yard).status == "unchanged"
    assert failed(update(yard)) == {}
    file.write_text("id\n2")
    os.utime(file, (2, 2))
    assert failed(update(yard)) == {"files_loaded": 1}


def test_a_file_that_fails_late_is_held_back_whole_and_tried_again(yard, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(parquet_sink, "_GROUP_BYTES", 1000)
    yard.land("raw/a.csv", b"id\n" + b"1\n" * 20_000 + b"\xf8\n")
    yard.land("raw/b.csv", "id\n2")
    assert failed(update(yard)) == {"files_loaded": 1}
    assert yard.rows("bronze.raw", "id") == ["2"]
    assert update(yard, encoding="cp1252").rows_written == 20_001


@pytest.mark.parametrize(("content", "cause"), [("id,new\n2,x", "new: new"), ("id\n2,x\n3", "too many fields")])
def test_a_strict_source_fails_and_writes_nothing(yard, content, cause):
    yard.land("raw/a.csv", "id\n1")
    update(yard, strict=True)
    yard.land("raw/b.csv", content)
    outcome = update(yard, strict=True)
    assert outcome.status == "failed"
    assert cause in outcome.message
    assert yard.rows("bronze.raw", "id") == ["1"]


def test_many_small_files_make_one_parquet_file(yard):
    for n in range(200):
        yard.land(f"raw/{n}.csv", f"id\n{n}")
    assert update(yard).rows_written == 200
    assert len(yard.delta("bronze.raw").file_uris()) == 1
