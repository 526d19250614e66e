"""What is on the disk when a commit is made, and when it returns."""

import os
from pathlib import Path

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain


@pytest.fixture
def synced(yard, monkeypatch):
    """Each synced path, with the log entries that existed when it first was."""
    first, fsync = {}, os.fsync

    def recorded(descriptor):
        for path in (yard.lake, *yard.lake.rglob("*")):
            if path.stat().st_ino == os.fstat(descriptor).st_ino:
                first.setdefault(path, set(yard.lake.rglob("_delta_log/*.json")))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", recorded)
    return first


def table(yard):
    return silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"), schema="n INT", description="Numbers")


def entry_that_names(file):
    return min(entry for entry in file.parent.glob("_delta_log/*.json") if file.name in entry.read_text())


def test_rows_manifests_and_folders_are_synced_before_the_commit_that_decides(yard, synced):
    yard.land("raw/a.csv", "n\n1\n-1")
    yard.update(table(yard))
    own, held = yard.path("silver.clean"), yard.path("silver.clean_quarantine")
    (state,) = own.glob("_medallion/*.state.json.gz")
    pending = yard.restricted("silver.clean") / "_medallion" / state.name.replace(".state.", ".owed.")
    needed = [*own.glob("*.parquet"), *held.glob("*.parquet"), state, pending, state.parent, own, held, own.parent]
    needed += [pending.parent, pending.parent.parent, held.parent]
    commit = own / "_delta_log" / f"{0:020}.json"
    assert [path for path in needed if commit in synced[path]] == []


def test_every_file_of_every_log_is_synced(yard, synced):
    for n in range(11):
        yard.load(f"n\n{n}", f"{n}.csv")
    yard.update(table(yard))
    yard.sql("ALTER TABLE silver.clean ADD CONSTRAINT small CHECK (n < 100)")
    files = {*yard.lake.rglob("_delta_log"), *yard.lake.rglob("_delta_log/*")}
    assert any("checkpoint.parquet" in file.name for file in files)
    assert files - synced.keys() == set()


def test_a_compacted_file_is_synced_before_its_commit_and_that_after_it(yard, synced):
    for n in range(2):
        yard.load(f"n\n{n}", f"{n}.csv")
    run = yard.context(yard.bronze())
    list(maintain(run.pipeline, run.lake))
    (file,) = map(Path, yard.delta("bronze.raw").file_uris())
    assert entry_that_names(file) not in synced[file]
    assert entry_that_names(file) in synced
