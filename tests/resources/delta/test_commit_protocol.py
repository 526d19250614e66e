"""The commit of a table and its companions, without an engine: a crash or a rival before every storage step."""

import contextlib
import json

import pyarrow as pa
import pytest
from pyspark.sql import types as T

from faults import crash_states, raced_states
from harness import Yard
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.manifests import Manifest
from medallion_resources.delta.update import Update, Write, finish_pending_commits, has_pending_commits
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

TABLE, COMPANIONS = "s.table", ["s.table_quarantine", "s.history"]
# For each kind of write: how many updates come before it.
WRITES = {"create": 0, "append": 1, "replace": 1, "remove files": 1, "add a column": 1, "after older states": 3}


def lake_of(yard):
    return Lake(Location(str(yard.lake)))


def update_once(yard, write="append"):
    """Add the next number to the table and to each companion. Which that is, only the stored state says."""
    with Update(lake_of(yard), TABLE) as update:
        number = update.before.manifest.content["last"] + 1 if update.before else 1
        columns = ["n", "more"] if write == "add a column" else ["n"]
        schema = T.StructType([T.StructField(name, T.LongType()) for name in columns])

        def staged(numbers):
            return update.stage_arrow(pa.table({name: list(numbers) for name in columns}))

        if write == "replace":
            own = Write(TABLE, schema, staged(range(1, number + 1)), replace=True)
        elif write == "remove files":
            own = Write(TABLE, schema, staged(range(1, number + 1)), remove=update.before.files)
        else:
            own = Write(TABLE, schema, staged([number]))
        companions = [Write(name, schema, staged([number])) for name in COMPANIONS]
        update.commit(own, Manifest(1, {"last": number}), companions)


def update_until_first(yard, write):
    with contextlib.suppress(Conflict):
        return update_once(yard, write)
    return update_once(yard, write)


def before(tmp_path, write):
    yard = Yard(tmp_path / "start")
    yard.folder.mkdir()
    for _ in range(WRITES[write]):
        update_once(yard)
    return yard


def files_ever_added(yard, name):
    entries = (yard.lake / name.replace(".", "/") / "_delta_log").glob("*.json")
    actions = [json.loads(line) for entry in entries for line in entry.read_text().splitlines()]
    return [action["add"]["path"] for action in actions if "add" in action]


def assert_each_table_has(yard, last):
    for name in (TABLE, *COMPANIONS):
        assert yard.rows(name, "n") == list(range(1, last + 1)), name
        # A file that is added twice counts once, but only until the table is compacted between the two commits.
        added = files_ever_added(yard, name)
        assert len(added) == len(set(added)), name
    table = lake_of(yard).open(TABLE)
    assert table.manifest.content == {"last": last}
    assert not has_pending_commits(table)


@pytest.mark.parametrize("write", WRITES)
def test_after_a_crash_the_update_is_in_every_table_or_in_none(tmp_path, write):
    earlier, committed = WRITES[write], set()
    for yard in crash_states(before(tmp_path, write), lambda yard: update_once(yard, write), every_step=True):
        table = finish_pending_commits(lake_of(yard), TABLE)
        last = table.manifest.content["last"] if table else 0
        committed.add(last - earlier)
        update_once(yard)
        assert_each_table_has(yard, last + 1)
    assert committed == {0, 1}


@pytest.mark.parametrize("write", WRITES)
def test_an_update_and_its_rivals_each_count_once(tmp_path, write):
    def two_rivals(yard):
        update_once(yard)
        update_once(yard)

    start = before(tmp_path, write)
    for yard in raced_states(start, lambda yard: update_until_first(yard, write), two_rivals, every_step=True):
        assert_each_table_has(yard, WRITES[write] + 3)
