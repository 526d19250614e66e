"""`medallion status` tells what the lake holds now."""

import json

import pytest

from pipeline_files import pipeline

RULES = "@ma.expect_or_drop('big', 'n >= {least}')", "@ma.expect_or_fail('positive', 'n > 0')"


def define(yard, least=3):
    return pipeline(yard, *(rule.format(least=least) for rule in RULES), schema="n INT")


def status(yard, table="silver.clean", code=0):
    result = yard.cli("status", yard.folder / "pipeline.py", "--json")
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)["tables"][table]


@pytest.fixture
def loaded(yard):
    yard.land("raw/a.csv", "n\n1\n2\n3")
    yard.cli("run", path := define(yard))
    return path


def test_landed_files_wait_and_no_engine_starts(yard, no_engine):
    no_engine()
    define(yard)
    yard.land("raw/a.csv", "n\n1")
    found = status(yard, "bronze.raw")
    assert found["state"] == "waiting"
    assert found["waiting"]["files"] == ["landing/raw/a.csv"]


def test_a_replay_moves_rows_from_held_to_released(yard, loaded):
    assert status(yard)["rules"] == {"big": {"held": 2, "released": 0, "blocked": 0, "dismissed": 0, "warned": 0}}
    yard.cli("replay", define(yard, least=2), "clean")
    found = status(yard)
    assert found["rows"] == 2
    assert found["held"] == 1
    assert found["released"] == 1
    assert found["rules"] == {"big": {"held": 1, "released": 1, "blocked": 0, "dismissed": 0, "warned": 0}}


def test_a_failure_outlasts_a_replay_and_ends_with_its_cause(yard, loaded):
    yard.land("raw/bad.csv", "n\n-1\n5")
    yard.cli("run", loaded)
    assert yard.cli("replay", define(yard, least=2), "clean").exit_code == 0
    found = status(yard, code=1)
    assert found["state"] == "failed"
    assert found["rules"]["positive"]["blocked"] == 1
    assert found["waiting"]["rows"] == 2
    assert "medallion withdraw" in yard.cli("status", loaded).stdout
    yard.cli("withdraw", loaded, "raw", "bad.csv")
    assert status(yard)["state"] == "ok"


def test_a_file_is_held_back_until_it_is_taken_away(yard):
    broken = yard.land("raw/broken.csv", b"n\n\xff")
    yard.cli("run", define(yard))
    assert [file["file"] for file in status(yard, "bronze.raw", 1)["held_files"]] == ["landing/raw/broken.csv"]
    broken.unlink()
    assert status(yard, "bronze.raw")["held_files"] == []


def test_a_mistyped_lake_is_refused(yard):
    result = yard.cli("status", define(yard), "--lake", yard.folder / "laek")
    assert result.exit_code == 2
    assert ("Check --lake" in result.stderr) is True


def test_an_edit_that_may_be_to_another_table_promises_no_rebuild(yard, loaded):
    yard.write(loaded.name, loaded.read_text() + "\nUNUSED = 1\n")
    output = " ".join(yard.cli("status", loaded).output.split())
    assert "its code was edited, and the next run checks whether that changes its rows" in output


def test_rows_that_are_older_than_a_warning_are_shown_as_uncounted(yard, loaded):
    path = pipeline(yard, "@ma.expect('odd', 'n % 2 = 1')", schema="n INT")
    yard.land("raw/b.csv", "n\n4")
    yard.cli("run", path)
    assert status(yard)["rules"]["odd"].items() >= {"warned": 1, "uncounted": 1}.items()
    assert "odd: 1 warned, 1 uncounted" in yard.cli("status", path).stdout
