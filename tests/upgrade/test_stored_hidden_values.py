"""Maintenance replaces the files in which release 0.2.0 hid values that their table does not publish.

That release wrote the archive, through `write_hidden_values_lake.sh`.
"""

import runpy
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from medallion_assets.service.maintain import maintain
from planted import files_with

HERE = Path(__file__).parent
# The text of an age that did not convert, and the microseconds of a time of which only the date is published.
HIDDEN = {"silver.visits": "planted-secret", "gold.daily": "1767253391000000"}
HEADER = "id,ward,age,seen\n"


def unpacked(yard):
    shutil.copytree(HERE / "hidden_values", yard.folder, dirs_exist_ok=True)
    with tarfile.open(HERE / "hidden_values_format_2.tar.xz") as archive:
        archive.extractall(yard.folder, filter="data")
    return runpy.run_path(str(yard.folder / "pipeline.py"))


def tidy(yard, tables):
    run = yard.context(*tables)
    return dict(maintain(run.pipeline, run.lake))


def current_files_with_value(yard, table):
    found = files_with(HIDDEN[table], yard.lake / table.replace(".", "/"), "*.parquet")
    return {Path(uri).name for uri in yard.delta(table).file_uris()} & set(found)


@pytest.fixture(scope="module")
def maintained(new_yard):
    yard = new_yard()
    tables = unpacked(yard)["tables"]
    seen = SimpleNamespace(yard=yard, tables=tables)
    seen.files_before = {table: current_files_with_value(yard, table) for table in HIDDEN}
    seen.rows_before = {table: yard.rows(table) for table in HIDDEN}
    tidy(yard, tables)
    seen.files_after = {table: current_files_with_value(yard, table) for table in HIDDEN}
    seen.rows_after = {table: yard.rows(table) for table in HIDDEN}
    yard.land("visits/3.csv", f"{HEADER}4,b,40,2026-01-05T00:00:00Z")
    seen.next_update = yard.update(*tables)
    return seen


@pytest.mark.parametrize("table", HIDDEN)
def test_the_value_goes_and_the_rows_stay(maintained, table):
    assert maintained.files_before[table]
    assert not maintained.files_after[table]
    assert maintained.rows_after[table] == maintained.rows_before[table]


def test_the_next_update_reads_only_new_rows(maintained):
    assert maintained.next_update["silver.first_visits"].rows_read == 1
    assert maintained.yard.rows("gold.daily", "count") == [1] * 5


def test_the_order_of_arrival_stays(maintained):
    maintained.yard.update(*maintained.tables, full_refresh=["silver.first_visits"])
    assert maintained.yard.rows("silver.first_visits_quarantine", "id age") == [(1, 10)]


def test_files_stay_while_a_reader_is_behind_and_the_note_says_so(yard):
    pipeline = unpacked(yard)
    yard.land("visits/3.csv", f"{HEADER}4,b,40,2026-01-05T00:00:00Z")
    yard.update(pipeline["visits"])
    assert "still hide values" in tidy(yard, pipeline["tables"])["silver.visits"].note
    yard.update(*pipeline["tables"])
    tidy(yard, pipeline["tables"])
    assert not current_files_with_value(yard, "silver.visits")
