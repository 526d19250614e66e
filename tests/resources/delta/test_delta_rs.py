"""What the adapter relies on in delta-rs's low-level interface. A failure here means that an upgrade has changed it."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from pyspark.sql import types as T

from medallion_resources.delta.protocol.delta_rs import DeltaRsTable, create_from_files
from medallion_resources.delta.protocol.file_changes import read_file_changes
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.storage.location import Location

SCHEMA = T.StructType([T.StructField("n", T.LongType())]).jsonValue()


def written(location, name, numbers):
    pq.write_table(pa.table({"n": numbers}), (location / name).address)
    file = StagedFile.at(location / name)
    return file.add_action(name, {}, file.statistics(["n"]))


def create(location):
    add = [written(location, "first.parquet", [1, 2])]
    transaction = Transaction("application", 7)
    create_from_files(location, SCHEMA, add, partition_by=[], description=None, properties={}, transaction=transaction)


def commit(table, add, remove=(), **given):
    usual = {"changes_rows": True, "overwrite_with_schema": None, "transaction": None}
    table.commit_files(add, remove, partition_by=[], **usual | given)


def paths(location):
    return sorted(DeltaRsTable(location).add_actions()["path"].to_pylist())


@pytest.fixture
def location(tmp_path):
    location = Location(str(tmp_path))
    create(location)
    return location


def test_a_file_is_listed_with_the_size_time_and_statistics_that_it_was_added_with(location):
    add = written(location, "second.parquet", [3, 5]) | {"modification_time": 1234}
    commit(DeltaRsTable(location), [add])
    listed = {file["path"]: file for file in DeltaRsTable(location).add_actions().to_pylist()}["second.parquet"]
    assert listed["size_bytes"] == add["size"]
    assert listed["modification_time"] == 1234
    assert listed["num_records"] == 2
    assert listed["min"] == {"n": 3}
    assert listed["max"] == {"n": 5}
    assert listed["null_count"] == {"n": 0}


def test_an_application_transaction_is_committed_with_the_files(location):
    assert DeltaRsTable(location).transaction_version("application") == 7
    commit(
        DeltaRsTable(location), [written(location, "second.parquet", [3])], transaction=Transaction("application", 8)
    )
    assert DeltaRsTable(location).transaction_version("application") == 8


@pytest.mark.parametrize("changes_rows", [True, False])
def test_a_removal_is_logged_as_it_was_given(location, changes_rows):
    first = DataFile("first.parquet", size=99, rows=2, modified=0)
    commit(DeltaRsTable(location), [written(location, "second.parquet", [1, 2])], [first], changes_rows=changes_rows)
    (changes,) = read_file_changes(location, [1])
    (removal,) = changes.removed
    assert removal.changes_rows is changes_rows
    assert removal.size == 99
    assert paths(location) == ["second.parquet"]


def test_an_overwrite_replaces_the_files_and_the_schema(location):
    wider = T.StructType.fromJson(SCHEMA).add("more", T.StringType()).jsonValue()
    commit(DeltaRsTable(location), [written(location, "second.parquet", [3])], overwrite_with_schema=wider)
    assert paths(location) == ["second.parquet"]
    assert DeltaRsTable(location).schema() == wider


def test_a_commit_is_not_retried_after_another_writers(location):
    behind = DeltaRsTable(location)
    commit(DeltaRsTable(location), [written(location, "second.parquet", [3])])
    with pytest.raises(CommitFailedError):
        commit(behind, [written(location, "third.parquet", [4])])
    assert paths(location) == ["first.parquet", "second.parquet"]


def test_a_table_is_not_created_twice(location):
    with pytest.raises(DeltaError):
        create(location)
