"""Streams that read a table's commits: `readChangeFeed`, `startingVersion` and `skipChangeCommits`."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from medallion_quality.errors import DefinitionError

OF_ANOTHER_TOOL = """
    from pyspark import pipelines as dp

    def people(**options):
        return spark.readStream.options(**options).table("crm.people")

    dp.table(name="feed")(lambda: people(readChangeFeed=True))
    dp.table(name="from_start")(lambda: people(readChangeFeed=True, startingVersion=0))
    dp.table(name="from_now")(lambda: people(readChangeFeed=True, startingVersion="latest"))
    dp.table(name="from_2020")(lambda: people(readChangeFeed=True, startingTimestamp="2020-01-01"))
    dp.table(name="appended")(lambda: people(skipChangeCommits=True))
    dp.view(name="changes")(lambda: people(readChangeFeed=True))
    dp.create_streaming_table("history")
    FEED = ["_change_type", "_commit_version", "_commit_timestamp"]
    dp.create_auto_cdc_flow(
        "history", "changes", ["id"], "_commit_version", stored_as_scd_type=2,
        apply_as_deletes="_change_type IN ('delete', 'update_preimage')",
        except_column_list=FEED, track_history_except_column_list=FEED,
    )
"""
OF_THE_PIPELINE = """
    CREATE STREAMING TABLE latest FLOW AUTO CDC FROM STREAM read_files('landing/raw/*.csv') KEYS (id) SEQUENCE BY n;
    CREATE STREAMING TABLE feed AS SELECT * FROM STREAM latest WITH (readChangeFeed = true, startingVersion = 0);
    CREATE STREAMING TABLE appended AS SELECT * FROM STREAM latest WITH (SKIPCHANGECOMMITS);
"""


@pytest.fixture(scope="module")
def followed(new_yard):
    """Versions 0 and 1 come before the first run. Then 2 updates, 3 deletes a whole file, and 4 appends."""
    yard = new_yard()
    path = yard.lake / "crm" / "people"

    def append(id, name, **settings):
        write_deltalake(path, pa.table({"id": [id], "name": [name]}), mode="append", partition_by="id", **settings)

    append(1, "a", configuration={"delta.enableChangeDataFeed": "true"})
    append(2, "b")
    tables = yard.lakeflow_tables(OF_ANOTHER_TOOL)
    yard.update(*tables)
    DeltaTable(path).update({"name": "'A'"}, predicate="id = 1")
    DeltaTable(path).delete("id = 2")
    append(3, "c")
    yard.outcomes = yard.update(*tables)
    yard.update(*tables)
    return yard


LATER = [(1, "A", "update_postimage", 2), (1, "a", "update_preimage", 2), (2, "b", "delete", 3), (3, "c", "insert", 4)]


@pytest.mark.on_spark
@pytest.mark.parametrize(
    ("table", "earlier"),
    [
        ("feed", [(1, "a", "insert", 1), (2, "b", "insert", 1)]),
        ("from_start", [(1, "a", "insert", 0), (2, "b", "insert", 1)]),
        ("from_2020", [(1, "a", "insert", 0), (2, "b", "insert", 1)]),
        ("from_now", []),
    ],
)
def test_a_feed_has_each_change_once_from_its_start_on(followed, table, earlier):
    assert followed.rows(f"default.{table}", "id name _change_type _commit_version") == sorted(earlier + LATER)


def test_a_feed_gives_auto_cdc_the_history_of_its_table(followed):
    versions = [(1, "A", 2, None), (1, "a", 1, 2), (2, "b", 1, 3), (3, "c", 4, None)]
    assert followed.rows("default.history", "id name __START_AT __END_AT") == versions


def test_commits_that_change_rows_can_be_passed_over_and_are_counted(followed):
    assert followed.rows("default.appended", "name") == ["a", "b", "c"]
    assert "were passed over: 2" in followed.outcomes["default.appended"].notes[0]


def test_an_erasure_reaches_what_was_made_from_the_commits_of_a_keyed_table(yard):
    tables = yard.sql_tables(OF_THE_PIPELINE)
    for number, rows in enumerate(["1,1,kari\n2,1,ola", "1,2,karin"]):
        yard.land(f"raw/{number}.csv", f"id,n,name\n{rows}")
        yard.update(*tables)
    changes = [("kari", "insert"), ("kari", "update_preimage"), ("karin", "update_postimage"), ("ola", "insert")]
    assert yard.rows("default.feed", "name _change_type") == changes
    assert yard.rows("default.appended", "name") == ["kari", "ola"]

    erase = ["erase", yard.folder / "pipeline.sql", "latest", "--where", "id = '1'", "--reason", "asked"]
    assert yard.cli(*erase, "--lake", yard.lake).exit_code == 1
    assert yard.cli(*erase, "--lake", yard.lake, "--rebuild").exit_code == 0
    assert yard.rows("default.feed", "name") == ["ola"]
    assert yard.rows("default.appended", "name") == ["ola"]
    assert not [file for file in yard.lake.rglob("*.parquet") if b"kari" in file.read_bytes()]


@pytest.mark.parametrize("option", ["readChangeFeed", "skipChangeCommits"])
def test_an_option_about_commits_is_refused_where_all_rows_are_read(yard, option):
    with pytest.raises(DefinitionError, match=f"{option} is not supported for default.t"):
        yard.sql_tables(f"CREATE STREAMING TABLE t AS SELECT count(*) AS n FROM STREAM crm.people WITH ({option})")


def test_a_view_may_have_the_name_of_the_table_whose_feed_it_reads(yard):
    write_deltalake(
        yard.lake / "crm/people", pa.table({"id": [1]}), configuration={"delta.enableChangeDataFeed": "true"}
    )
    statements = """
        CREATE TEMPORARY VIEW people AS SELECT * FROM STREAM crm.people WITH (readChangeFeed = true);
        CREATE STREAMING TABLE t AS SELECT people.id, _change_type FROM STREAM people;"""
    yard.update(*yard.sql_tables(statements, schema="crm"))
    assert yard.rows("crm.t", "id _change_type") == [(1, "insert")]
