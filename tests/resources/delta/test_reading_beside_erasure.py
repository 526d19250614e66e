"""Reading a table while another run rewrites its log and deletes its old files, as an erasure does."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyspark.sql import types as T

from medallion_resources.delta.lake import Lake
from medallion_resources.delta.maintenance.scrubbing import Leftovers
from medallion_resources.delta.protocol.manifests import Manifest
from medallion_resources.delta.update import Update, Write
from medallion_resources.storage.location import Location

TABLE = "s.table"
SCHEMA = T.StructType([T.StructField("n", T.LongType())])


def erase(root, times=1):
    """Replace the table's one row, and scrub the table."""
    lake = Lake(root)
    for number in range(times):
        leftovers = Leftovers.of(lake, TABLE)
        with Update(lake, TABLE) as update:
            files = update.stage_arrow(pa.table({"n": [number]}))
            update.commit(Write(TABLE, SCHEMA, files, replace=True), Manifest(1, {}))
        leftovers.scrub()


@pytest.fixture
def lake(yard):
    erase(Location(str(yard.lake)))
    return Lake(Location(str(yard.lake)))


def test_a_table_opens_at_every_moment(lake):
    rows = set()
    with ThreadPoolExecutor() as threads:
        erasing = threads.submit(erase, lake.root, times=15)
        while not erasing.done():
            lake.forget_opened_tables()
            rows.add(lake.open(TABLE).rows)
    erasing.result()
    assert rows == {1}


def test_an_open_version_outlasts_the_checkpoint_that_it_was_read_from(lake):
    table, update = lake.open(TABLE), Lake(lake.root).open(TABLE).update
    erase(lake.root)
    assert table.update == update


def test_a_read_starts_again_if_its_files_are_deleted(lake):
    versions = []

    def read():
        versions.append(lake.open(TABLE))
        if len(versions) == 1:
            erase(lake.root, times=2)
        return versions[-1].dataset().to_table().to_pylist()

    assert lake.reading_latest(read) == [{"n": 1}]
