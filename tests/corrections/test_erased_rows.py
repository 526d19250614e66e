"""An erased row stays out of the lake, under any table or file name."""

import pytest

from planted import files_with
from recovering import done

KARI = "planted-kari"


@pytest.fixture
def erase(yard):
    """Gives a function that loads a file into bronze.raw and erases rows of it."""

    def load_and_erase(content, where):
        yard.load(content)
        done(yard.recover([yard.bronze()], "erase", "bronze.raw", where=where))

    return load_and_erase


def test_after_its_file_is_renamed_and_its_table_dropped(yard, erase):
    erase("id,n\na,1\nb,2", "id = 'a'")
    (yard.folder / "landing/raw/a.csv").rename(yard.folder / "landing/raw/b.csv")
    yard.sql("DROP TABLE bronze.raw PURGE")
    assert yard.load().rows_skipped == 1
    assert yard.rows("bronze.raw", "id") == ["b"]


def test_in_another_file_of_another_table_with_its_columns_in_another_order(yard, erase):
    erase(f"Full Name,n\n{KARI},1\nb,2", f"full_name = '{KARI}'")
    yard.land("other/export.json", f'{{"n": 3, "fullName": "c"}}\n{{"n": 1, "fullName": "{KARI}"}}\n')
    yard.update(yard.bronze("other", "json"))
    assert yard.rows("bronze.other", "n") == ["3"]
    assert files_with(KARI, yard.lake) == []


def test_when_another_table_reads_its_file_in_another_way(yard, erase):
    content = f"id,n\n{KARI},1\nb,2"
    erase(content, f"id = '{KARI}'")
    yard.land("lines/copy.txt", content)
    assert yard.update(yard.bronze("lines", "text"))["bronze.lines"].rows_written == 2
    assert files_with(KARI, yard.lake) == []


def test_the_same_person_with_other_values_is_loaded(yard, erase):
    erase(f"id,n\n{KARI},1", f"id = '{KARI}'")
    assert yard.load(f"id,n\n{KARI},2", "b.csv").rows_written == 1


def test_an_equal_short_row_of_another_file_is_loaded(yard, erase):
    erase("id,answer\n7,yes", "id = '7'")
    assert yard.load("id,answer\n7,yes\n8,no", "b.csv").rows_written == 2


def test_an_erasure_by_file_leaves_equal_rows_of_other_files_alone(yard, erase):
    erase(f"id,n\n{KARI},1", "source_file_path LIKE '%a.csv'")
    assert yard.load(f"id,n\n{KARI},1\nb,2", "b.csv").rows_written == 2


def test_a_dry_run_heeds_the_record_and_adds_nothing_to_it(yard, erase):
    erase(f"id,n\n{KARI},1\nplanted-ola,2", f"id = '{KARI}'")
    text = 'import medallion_assets as ma\ndefs = ma.definitions([ma.bronze("raw", ma.Files("landing/raw"))])'
    pipeline = yard.write("pipeline.py", text)
    dry = yard.cli("run", pipeline, "--full-refresh", "bronze.raw", "--dry-run")
    assert "stay out because they were erased: 1" in " ".join(dry.output.split())

    where = ["--where", "id = 'planted-ola'", "--reason", "a test"]
    assert yard.cli("erase", pipeline, "bronze.raw", *where, "--dry-run").exit_code == 0
    yard.update(yard.bronze(), full_refresh=["bronze.raw"])
    assert yard.rows("bronze.raw", "id") == ["planted-ola"]
