"""`medallion run --continuous`: the options that it refuses, and the lines that it prints."""

from dataclasses import replace

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.cli.serving.update_lines import UpdateLines
from medallion_assets.model.outcome import HeldBackFile, Outcome


@pytest.mark.parametrize("option", ["--dry-run", "--json", "--job=nightly", "--full-refresh=raw", "--skip-task=mail"])
def test_an_option_for_a_single_run_is_refused(yard, option):
    done = yard.cli("run", yard.folder / "pipeline.py", "--continuous", option)
    assert done.exit_code == 2
    assert done.stderr.startswith(option.partition("=")[0])


def texts(*outcomes):
    lines = UpdateLines()
    return [line.text for outcome in outcomes for line in lines.of(outcome, 0.25)]


def test_a_table_says_once_that_it_has_stopped_and_once_that_it_has_resumed():
    failures = [Outcome("silver.a", "failed", message=f"part-{n}.parquet cannot be read") for n in (1, 2)]
    assert texts(*failures, Outcome("silver.a", "updated", rows_written=1200, rows_quarantined=3)) == [
        "silver.a has stopped. It is tried again, with growing pauses.\npart-1.parquet cannot be read",
        "silver.a has resumed.",
        "silver.a: 1,200 rows written, 3 quarantined in 0.25 s",
    ]


def test_an_edited_definition_is_explained_once_and_is_no_failed_rule(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.update(silver(yard.bronze()))
    edited, outcomes = silver(yard.bronze(), ma.expect_or_drop("known", "id <> 'bad'")), []
    for number in (2, 3):
        yard.land(f"raw/{number}.csv", f"id\n{number}\n")
        outcomes.append(yard.update(edited)["silver.clean"])

    first_update, explanation, second_update = texts(*outcomes)
    assert first_update == second_update == "silver.clean: 1 row written in 0.25 s"
    assert explanation.startswith("silver.clean: Older rows were validated before a change to its")


def test_a_held_back_file_is_named_once():
    outcome = Outcome("bronze.a", "unchanged", held_back_files=[HeldBackFile("a.csv", "it is empty", "a.csv", "")])
    assert texts(outcome, replace(outcome, status="updated", rows_written=1)) == [
        "bronze.a holds back a.csv: it is empty.",
        "bronze.a: 1 row written in 0.25 s",
    ]
