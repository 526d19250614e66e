"""The service runs tables in order by itself. Dagster only has to call it and record what it reports."""

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Runner


@pytest.fixture
def run(yard):
    strict = silver(yard.bronze(), ma.expect_or_fail("positive", "CAST(n AS INT) > 0"), name="strict")
    return yard.context(silver(strict, name="last"))


def refresh(runner, run, **options):
    return {node.name: outcome for node, outcome in runner.run_in_order(Recovery.refreshing(run.pipeline, **options))}


def test_each_table_is_updated_after_its_input_and_an_observer_follows(yard, run):
    yard.land("raw/a.csv", "n\n1")
    seen = []
    refresh(Runner(run, observer=lambda node, outcome: seen.append((node.name, outcome and outcome.status))), run)
    order = ["bronze.raw", "silver.strict", "silver.last"]
    assert seen == [(name, status) for name in order for status in (None, "updated")]
    assert yard.rows("silver.last", "n") == ["1"]


def test_a_failed_table_holds_back_its_readers_in_later_runs_too(yard, run):
    yard.land("raw/a.csv", "n\n-1")
    assert refresh(Runner(run), run)["silver.last"].is_held_back
    later = refresh(Runner(run), run, selected=["silver.last"])
    assert list(later) == ["silver.last"]
    assert later["silver.last"].message == "waiting for silver.strict, which has failed"


def test_a_dry_run_counts_rows_and_leaves_nothing(yard, run):
    yard.land("raw/a.csv", "n\n1")
    assert refresh(Runner(run), run, dry_run=True)["silver.last"].rows_written == 1
    assert not yard.lake.exists()


def test_a_dry_run_that_is_given_up_deletes_its_copy(yard, run):
    yard.land("raw/a.csv", "n\n1")
    outcomes = Runner(run).run_in_order(Recovery.refreshing(run.pipeline, dry_run=True))
    next(outcomes)
    outcomes.close()
    assert not yard.lake.exists()
