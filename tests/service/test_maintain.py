import os
import time
from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain
from planted import files_with
from recovering import done


def tidy(yard, *tables):
    run = yard.context(*tables)
    return dict(maintain(run.pipeline, run.lake))


@pytest.fixture(scope="module")
def maintained(new_yard):
    """Maintenance runs while silver.clean lags behind silver.first, and again when it has caught up."""
    yard = new_yard()
    first = silver(
        yard.bronze(), ma.expect_or_drop("positive", "n > 0"), name="first", schema="n INT, p STRING", partition_by="p"
    )
    second = silver(first)
    for n in (1, 2):
        yard.land(f"raw/{n}.csv", f"n,p\n{n},a\n-{n},a")
        yard.update(second if n == 1 else first)
    old, young = (yard.path("silver.first") / name for name in ("old.parquet", "young.parquet"))
    staged = yard.restricted("silver.first") / "_staging/1/x"
    staged.parent.mkdir(parents=True)
    for file in (old, young, staged):
        file.touch()
    for file in yard.lake.glob("**/silver/**/*"):
        os.utime(file, (time.time() - 30 * 86400,) * 2 if file != young and "_delta_log" not in file.parts else None)
    seen = SimpleNamespace(yard=yard, lagging=tidy(yard, second))
    seen.exists = {"old": old.exists(), "young": young.exists(), "staged": staged.exists()}
    yard.update(second)
    seen.replaced_files = yard.delta("silver.first").file_uris()
    seen.caught_up = tidy(yard, second)
    seen.next_update = yard.update(second)
    yard.update(second, full_refresh=["silver.clean"])
    return seen


@pytest.mark.parametrize("name", ["bronze.raw", "silver.first_quarantine"])
def test_small_files_are_compacted(maintained, name):
    assert maintained.lagging[name].files_compacted == 2


def test_compaction_waits_for_a_lagging_reader(maintained):
    assert "silver.clean has not read all its rows" in maintained.lagging["silver.first"].note
    assert maintained.caught_up["silver.first"].files_compacted == 2


def test_only_old_stray_files_are_swept(maintained):
    assert maintained.exists == {"old": False, "young": True, "staged": False}


def test_files_that_were_just_replaced_are_kept(maintained):
    assert all(map(os.path.exists, maintained.replaced_files))


def test_compaction_is_not_new_input(maintained):
    assert {outcome.status for outcome in maintained.next_update.values()} == {"unchanged"}


def test_compaction_keeps_rows_and_partition_values(maintained):
    assert maintained.yard.rows("silver.clean", "n p") == [(1, "a"), (2, "a")]


def one_delivery_behind(yard, **settings):
    """The table of one pipeline, and that of another, which streams from it and has yet to read its last delivery."""
    ours, theirs = silver(yard.bronze(), name="first"), silver("silver.first", **settings)
    yard.land("raw/1.csv", "who,n\nada,1\nzelda.planted,2")
    yard.update(ours)
    yard.update(theirs)
    yard.land("raw/2.csv", "who,n\nbo,3\nzelda.planted,4")
    yard.update(ours)
    return ours, theirs


def test_compaction_waits_for_a_reader_in_another_pipeline(yard):
    ours, theirs = one_delivery_behind(yard)
    assert "silver.clean has not read all its rows" in tidy(yard, ours)["silver.first"].note
    yard.update(theirs)
    assert tidy(yard, ours)["silver.first"].files_compacted == 2


def test_the_order_of_arrival_is_kept_for_another_pipeline(yard):
    ours, theirs = one_delivery_behind(yard, keys="who", sequence_by="n")
    yard.update(theirs)
    assert "order of arrival" in tidy(yard, ours)["silver.first"].note


@pytest.mark.on_spark
@pytest.mark.parametrize("is_erased", [True, False])
def test_a_reader_that_was_not_waited_for_goes_on(yard, monkeypatch, is_erased):
    ours, theirs = one_delivery_behind(yard)
    monkeypatch.setattr("medallion_assets.update.planning.readers._PATIENCE_NANOSECONDS", 0)
    assert tidy(yard, ours)["silver.first"].files_compacted == 2
    if is_erased:
        done(yard.recover([ours], "erase", "bronze.raw", where="who = 'zelda.planted'"))
    else:
        yard.delta("silver.first").vacuum(0, dry_run=False, enforce_retention_duration=False)

    yard.update(theirs)

    assert yard.rows("silver.clean", "n") == (["1", "3"] if is_erased else ["1", "2", "3", "4"])
    assert bool(files_with("zelda.planted", yard.lake)) != is_erased


def test_a_quarantine_that_is_no_longer_used_is_maintained(yard):
    for n in (1, 2):
        yard.land(f"raw/{n}.csv", f"n\n{n}")
        yard.update(silver(yard.bronze(), ma.expect_or_drop("zero", "n = '0'")))
    assert tidy(yard, silver(yard.bronze()))["silver.clean_quarantine"].files_compacted == 2
