import gzip
import json
from types import SimpleNamespace

import pytest

import medallion_assets as ma
from harness import silver
from recovering import total


def statuses(outcomes):
    return [outcome.status for outcome in outcomes.values()]


@pytest.fixture(scope="module")
def delivered(new_yard):
    """Three files, each with its own run. The row of the third is dropped."""
    yard = new_yard()
    gold = total(silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"), schema="n INT"))
    yard.land("raw/a.csv", "n\n1\n-1")
    yard.update(gold)
    yard.land("raw/b.csv", "n\n2")
    seen = SimpleNamespace(yard=yard, gold=gold, second=yard.update(gold))
    seen.total_after_second = yard.rows("gold.total", "n")
    yard.land("raw/c.csv", "n\n-2")
    seen.third = yard.update(gold)
    return seen


def test_only_new_rows_are_read(delivered):
    assert delivered.second["silver.clean"].rows_read == 1


def test_gold_covers_old_and_new_rows(delivered):
    assert delivered.total_after_second == [3]


def test_gold_is_unchanged_when_all_new_rows_are_dropped(delivered):
    assert statuses(delivered.third) == ["updated", "updated", "unchanged"]


def test_nothing_new_commits_nothing_and_needs_no_engine(delivered, no_engine):
    yard = delivered.yard
    before = yard.versions()
    no_engine()
    assert statuses(yard.run(delivered.gold)) == ["unchanged"] * 3
    assert yard.versions() == before


def test_a_lake_from_a_later_release_is_refused(yard):
    yard.land("raw/a.csv", "id\n1")
    yard.update(yard.bronze())
    (manifest,) = yard.lake.glob("bronze/raw/_medallion/*.state.json.gz")
    stored = json.loads(gzip.decompress(manifest.read_bytes()))
    assert stored["format"] == 3
    manifest.write_bytes(gzip.compress(json.dumps(stored | {"format": 4}).encode()))
    assert "Upgrade medallion-assets" in yard.failure(yard.bronze()).message


def test_a_lake_in_a_folder_with_odd_characters(yard):
    yard.lake = yard.folder / "sjø [1] {a} 100% #x"
    yard.land("raw/a.csv", "Blå id\n1\n-1")
    yard.run(silver(yard.bronze(), ma.expect_or_drop("større enn null", "`Blå id` != '-1'"), name="måling.blå"))
    assert yard.rows("måling.blå", "blå_id") == ["1"]
    assert yard.rows("måling.blå_quarantine", "blå_id") == ["-1"]
