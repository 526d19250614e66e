"""A ledger that is long enough to be stored in segments."""

import gzip
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

import medallion_assets as ma
from faults import crash_states, raced_states
from harness import Yard, held
from medallion_assets.catalog.layout.ledger_segments import split_ledger, with_segments
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.state import state_of
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Runner
from medallion_resources.delta.protocol.manifests import Segment
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.storage.location import Location


def load(yard, numbers):
    for number in numbers:
        yard.land(f"raw/{number}.csv", f"n\n{number}\n")
    return yard.load()


def loaded(yard, table="bronze.raw"):
    return sorted(map(int, yard.rows(table, "n")))


def segment_files(yard):
    return sorted(yard.lake.glob("bronze/raw/_medallion/*.segment.json.gz"))


def stored_again(loads, segments, update):
    """The ledger as it is read back, its segments then, and the number of deliveries that were written."""
    split = split_ledger(loads, segments)
    segments = [each for each in segments if each.update in split.kept]
    written = len(split.loads.deliveries)
    if split.new:
        segments.append(Segment(update, split.new, (0, 0)))
        written += len(split.new.content.get("deliveries", ()))
    return with_segments(split.loads, segments), segments, written


def delivery(batch):
    return Delivery(batch, f"{batch}.csv", f"in/{batch}.csv", 1, "1:1:1", "digest", batch, 1)


def test_two_thousand_loads_write_few_entries_each_also_if_old_files_keep_moving():
    loads, segments, written = Loads(), [], 0
    for batch in range(1, 2001):
        deliveries = [*loads.deliveries, delivery(batch)]
        deliveries[batch // 2] = replace(deliveries[batch // 2], key=f"archive/{batch}.csv")
        loads, segments, count = stored_again(Loads(deliveries=deliveries), segments, batch)
        assert loads.deliveries == deliveries
        written += count
    assert written / 2000 < 20
    assert len(segments) <= 7


def test_the_files_that_a_source_leaves_out_are_written_once():
    existing = {f"{number}.csv": number for number in range(1000)}
    loads, segments = Loads(existing_files=existing), []
    for batch in range(1, 100):
        loads, segments, _ = stored_again(
            replace(loads, deliveries=[*loads.deliveries, delivery(batch)]), segments, batch
        )
    assert loads.existing_files == existing
    assert segments[0].update == 1


def test_a_load_neither_writes_nor_reads_the_earlier_deliveries(yard, monkeypatch):
    load(yard, range(40))
    load(yard, [40])
    segments, opened, open_file = segment_files(yard), [], Location.open
    monkeypatch.setattr(Location, "open", lambda file: opened.append(file.name) or open_file(file))
    load(yard, [41])
    assert {name for name in opened if "segment" in name or name.endswith(".csv")} == {"41.csv"}
    assert segment_files(yard) == segments
    state = max(yard.lake.glob("bronze/raw/_medallion/*.state.json.gz"))
    assert len(json.loads(gzip.decompress(state.read_bytes()))["content"]["loads"]["deliveries"]) == 2


def test_a_merged_segment_is_deleted_once_the_state_before_does_not_need_it(yard):
    load(yard, range(20))
    load(yard, range(20, 40))
    assert len(segment_files(yard)) == 2
    load(yard, [40])
    assert len(segment_files(yard)) == 1
    assert yard.load().status == "unchanged"


def test_a_file_that_is_changed_with_its_size_and_time_kept_is_noticed(yard):
    load(yard, range(20))
    assert yard.load().status == "unchanged"
    file = yard.folder / "landing/raw/3.csv"
    before = file.stat()
    file.write_text("n\nx\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "3.csv is held back: it has changed" in held(yard.load())


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"torn")], ids=["missing", "torn"])
def test_a_damaged_segment_is_named_although_the_process_has_read_it(yard, harm):
    load(yard, range(20))
    yard.load()
    (segment,) = segment_files(yard)
    harm(segment)
    assert f"bronze.raw is damaged: {segment}" in load(yard, [20]).message


def test_a_withdrawn_file_leaves_its_segment_and_can_come_back(yard):
    load(yard, range(20))
    yard.withdraw(yard.bronze(), "3.csv")
    assert yard.load().status == "unchanged"
    assert 3 not in [int(each.key[:-4]) for each in ledger(yard)]
    yard.withdraw(yard.bronze(), "3.csv", undo=True)
    assert loaded(yard) == list(range(20))
    assert len(ledger(yard)) == 20


def ledger(yard):
    return state_of(yard.context(yard.bronze()).lake.open("bronze.raw")).loads.deliveries


@pytest.mark.parametrize("dry_run", [False, True])
def test_an_erasure_and_its_dry_run_keep_the_ledger(yard, dry_run):
    load(yard, range(20))
    erasure = Recovery("erase", ["bronze.raw"], where="n = '3'", reason="asked", dry_run=dry_run)
    ((_, outcome),) = Runner(yard.context(yard.bronze())).run_in_order(erasure)
    assert outcome.status == "updated", outcome.message
    assert load(yard, [20]).rows_written == 1
    assert loaded(yard) == [number for number in range(21) if dry_run or number != 3]


def test_a_renamed_table_keeps_its_ledger(yard):
    load(yard, range(20))
    yard.land("raw/20.csv", "n\n20\n")
    renamed = ma.bronze("landed", ma.Files(yard.folder / "landing/raw"), renamed_from="raw")
    assert yard.update(renamed)["bronze.landed"].rows_written == 1
    assert loaded(yard, "bronze.landed") == list(range(21))


@pytest.fixture
def about_to_merge(tmp_path):
    yard = Yard(tmp_path / "start")
    load(yard, range(16))
    for number in range(16, 32):
        yard.land(f"raw/{number}.csv", f"n\n{number}\n")
    return yard


def assert_each_file_is_loaded_once(yard):
    assert load(yard, [32]).status == "updated"
    assert loaded(yard) == list(range(33))
    load(yard, [33])
    load(yard, [34])  # A run that lost the race may have had a higher id than the one that won.
    assert len(segment_files(yard)) == 1


def test_a_crash_at_any_step_of_a_merge_loses_no_delivery_and_leaves_no_segment(about_to_merge):
    for yard in crash_states(about_to_merge, Yard.load):
        yard.load()
        assert_each_file_is_loaded_once(yard)


def test_two_runs_that_merge_together_load_each_file_once(about_to_merge):
    for yard in raced_states(about_to_merge, Yard.load, Yard.load):
        assert_each_file_is_loaded_once(yard)
