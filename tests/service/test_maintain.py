import os
import time
from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain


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
