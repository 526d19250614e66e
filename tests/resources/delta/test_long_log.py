"""What a commit costs once a table has had many: counted in replays of the log, checkpoints and copied files."""

import json

import pyarrow as pa
import pytest
from pyspark.sql import types as T

from medallion_resources.delta.lake import Lake
from medallion_resources.delta.maintenance.tidying import tidy
from medallion_resources.delta.protocol import delta_rs
from medallion_resources.delta.protocol.checkpoints import is_checkpoint_due
from medallion_resources.delta.protocol.manifests import Manifest
from medallion_resources.delta.update import Update, Write
from medallion_resources.errors import Conflict, DamagedTable
from medallion_resources.storage.location import Location

TABLE = "s.table"
SCHEMA = T.StructType([T.StructField("n", T.LongType())])


@pytest.fixture
def lake(yard):
    return Lake(Location(str(yard.lake)))


def append(lake, *numbers):
    with Update(lake, TABLE) as update:
        update.commit(Write(TABLE, SCHEMA, update.stage_arrow(pa.table({"n": numbers}))), Manifest(1, {}))


def test_a_process_does_not_replay_the_log_after_its_own_commits(lake, monkeypatch):
    append(lake, 0)
    lake.open(TABLE)
    opened, open_table = [], delta_rs.open_delta_table
    monkeypatch.setattr(delta_rs, "open_delta_table", lambda *given: opened.append(given) or open_table(*given))
    for number in range(1, 8):
        append(lake, number)
    assert lake.open(TABLE).rows == 8
    assert opened == []


def test_a_version_stays_as_it_was_when_the_table_moves_on(lake):
    append(lake, 0)
    before = lake.open(TABLE)
    append(lake, 1)
    assert before.dataset().to_table()["n"].to_pylist() == [0]


def test_the_commits_of_another_process_are_seen_between_ones_own(lake):
    for number in range(6):
        append(lake if number % 3 else Lake(lake.root), number)
        assert lake.open(TABLE).rows == number + 1


def test_no_checkpoint_hides_an_entry_that_was_emptied_after_it_was_read(yard, lake):
    for number in range(9):
        append(lake, number)
    (yard.path(TABLE) / f"_delta_log/{3:020}.json").write_text("")
    with pytest.raises(DamagedTable, match=r"03\.json cannot be read"):
        append(lake, 9)


@pytest.mark.parametrize(
    ("actions", "interval", "next_version"),
    [(100, "10", 1009), (6400, "10", 1199), (10**6, "10", 1499), (6400, "5", 1004)],
)
def test_a_large_checkpoint_lasts_longer_unless_the_table_states_an_interval(yard, actions, interval, next_version):
    yard.write("_delta_log/_last_checkpoint", json.dumps({"version": 999, "size": actions}))
    table, properties = Location(str(yard.folder)), {"delta.checkpointInterval": interval}
    assert next(each for each in range(1000, 2000) if is_checkpoint_due(table, each, properties)) == next_version


def test_a_large_file_is_copied_only_once_as_much_has_come_after_it(lake):
    append(lake, *range(100_000))
    append(lake, -1)
    append(lake, -2)
    assert tidy(lake, TABLE, compact=True).files_compacted == 2
    append(lake, *range(150_000))
    assert tidy(lake, TABLE, compact=True).files_compacted == 3


def test_a_version_of_a_dropped_table_is_not_taken_for_that_of_a_new_table(lake):
    append(lake, 0)
    before = lake.open(TABLE)
    append(lake, 1)
    lake.drop(TABLE)
    append(lake, 7)
    with pytest.raises(Conflict, match="was dropped and made again"):
        before.delta_rs.dataset()
