"""The rows that a dry run of an erasure shows on the command line."""

import json

import pytest

PIPELINE = """
import medallion_assets as ma

raw = ma.bronze("raw", ma.Files("landing/raw"))

@ma.silver(inputs=[raw], schema="id STRING, email STRING", sensitive=["email"])
def clean(rows):
    return rows

defs = ma.definitions([clean])
"""


@pytest.fixture(scope="module")
def dry_run(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "id,email\n7,kari@example.com\n8,ola@example.com\n7,kari@example.com,extra")
    path = yard.write("pipeline.py", PIPELINE)
    assert yard.cli("run", path).exit_code == 0
    where = "id = '7' OR raw_text LIKE '7,%'"
    return lambda *more: yard.cli("erase", path, "raw", "--where", where, "--reason", "r", "--dry-run", *more).stdout


def test_it_shows_the_matching_rows_masked_and_marks_each_line(dry_run):
    shown = dry_run()
    assert '{"id": "7", "email": "***"}' in shown
    assert '{"raw_text": "***"}' in shown
    assert "kari@" not in shown
    assert "Dry run: bronze.raw: rows erased: 2" in shown


def test_it_shows_sensitive_values_to_a_user_who_asks(dry_run):
    rows = json.loads(dry_run("--show-sensitive", "--json"))["tables"]["bronze.raw"]["matching_rows"]
    assert rows[0]["values"] == {"id": "7", "email": "kari@example.com"}
