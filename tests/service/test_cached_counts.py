"""The counts of held and warned rows, which each update caches so that no reader has to read its files."""

import threading

import medallion_assets as ma
from harness import silver
from medallion_assets.catalog.sidecars import QUARANTINE_COUNTS, WARNING_COUNTS
from medallion_assets.service.continuous.loop import run_continuously
from medallion_assets.service.maintain import maintain
from medallion_assets.service.runner import Runner


def test_a_continuous_run_caches_the_counts_without_dagster(yard):
    clean = silver(yard.bronze(), ma.expect("odd", "n % 2 = 1"), ma.expect_or_drop("big", "n > 1"), schema="n INT")
    yard.land("raw/a.csv", "n\n0\n2\n3")
    run, stop = yard.context(clean), threading.Event()
    for _ in run_continuously(run, list(run.pipeline.nodes), stop):
        stop.set()
    assert QUARANTINE_COUNTS.read(run.lake, "silver.clean_quarantine").held == 1
    files = {file.path for file in run.lake.open("silver.clean").files}
    assert WARNING_COUNTS.read(run.lake, "silver.clean").by_file.keys() == files


def test_the_refresh_that_dagster_calls_caches_the_counts(yard):
    clean = silver(yard.bronze(), ma.expect_or_drop("big", "n > 1"), schema="n INT")
    yard.land("raw/a.csv", "n\n0\n2")
    run = yard.context(clean)
    for node in run.pipeline.nodes.values():
        Runner(run).refresh(node, is_in_run=lambda _: True)
    assert QUARANTINE_COUNTS.read(run.lake, "silver.clean_quarantine").held == 1


def test_maintenance_caches_the_counts_of_the_files_that_it_has_compacted(yard):
    clean = silver(yard.bronze(), ma.expect("odd", "n % 2 = 1"), ma.expect_or_drop("big", "n > 1"), schema="n INT")
    for number in (2, 3):
        yard.land(f"raw/{number}.csv", f"n\n0\n{number}")
        yard.update(clean)
    run = yard.context(clean)
    list(maintain(run.pipeline, run.lake))
    (quarantine_file,) = run.lake.open("silver.clean_quarantine").files
    assert QUARANTINE_COUNTS.read(run.lake, "silver.clean_quarantine").files == [quarantine_file.path]
    (table_file,) = run.lake.open("silver.clean").files
    assert WARNING_COUNTS.read(run.lake, "silver.clean").by_file.keys() == {table_file.path}
