"""`check` says what `run` would about a table that is stored already."""

import shutil

import pytest

PIPELINE = """
import medallion_assets as ma
raw = ma.bronze("raw", ma.Files("landing/raw"))
defs = ma.definitions([ma.silver(inputs=[raw], name="clean", {})(lambda rows: rows)])
"""


@pytest.fixture(scope="module")
def stored(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "id,n,m\na,1,2")
    assert yard.cli("run", yard.write("pipeline.py", PIPELINE.format("schema='id STRING, n INT'"))).exit_code == 0
    return yard


def edited(stored, yard, settings):
    shutil.copytree(stored.folder, yard.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    return yard.write("pipeline.py", PIPELINE.format(settings))


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("schema='id STRING, m INT'", "--full-refresh silver.clean"),
        ("schema='id STRING, n FLOAT'", "--full-refresh silver.clean"),
        ("schema='id STRING, n INT', keys='id', sequence_by='n'", "--full-refresh silver.clean"),
        ("schema='id STRING, n INT', partition_by='id'", "DROP TABLE silver.clean PURGE"),
    ],
    ids=["renamed", "retyped", "keys", "partitions"],
)
def test_a_change_that_the_rows_cannot_follow_gets_the_message_of_a_run(stored, yard, settings, remedy):
    pipeline = edited(stored, yard, settings)
    checked = yard.cli("check", pipeline)
    assert checked.exit_code == 2
    assert remedy in checked.stderr
    assert checked.stderr.strip() in yard.cli("run", pipeline).stderr


@pytest.mark.parametrize("settings", ["schema='id STRING, n INT, m INT'", "schema='m INT', incremental=False"])
def test_a_change_that_a_run_accepts_is_ok(stored, yard, settings):
    assert "silver.clean: ok" in yard.cli("check", edited(stored, yard, settings)).stdout
