import datetime as dt
import json
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.transaction import RemoveAction

from harness import silver
from medallion_resources.delta.entries import logged_path
from medallion_resources.storage.location import Location

pytestmark = pytest.mark.on_spark


def append(yard, name, *numbers, **settings):
    write_deltalake(
        yard.lake / name.replace(".", "/"), pa.table({"n": list(map(str, numbers))}), **{"mode": "append"} | settings
    )


def compact(yard, name, vacuum=False):
    yard.delta(name).optimize.compact()
    if vacuum:
        yard.delta(name).vacuum(0, dry_run=False, enforce_retention_duration=False)


def clean_log(yard, name):
    (table := yard.delta(name)).create_checkpoint()
    for entry in (yard.lake / name.replace(".", "/") / "_delta_log").glob("*.json"):
        if int(entry.stem) < table.version():
            entry.unlink()


def test_bronze_may_be_compacted_vacuumed_and_cleaned_under_a_lagging_reader(yard):
    table = silver(silver(yard.bronze(), name="first"))
    for n in range(5):
        yard.land(f"raw/{n}.csv", f"n\n{n}")
        yard.update(table if n < 2 else yard.bronze())
    compact(yard, "bronze.raw", vacuum=True)
    compact(yard, "silver.first", vacuum=True)
    for name in ("bronze.raw", "silver.first", "silver.clean"):
        clean_log(yard, name)
    assert yard.update(table)["silver.first"].rows_read == 3
    clean_log(yard, "silver.first")
    assert {outcome.status for outcome in yard.update(table).values()} == {"unchanged"}
    assert yard.rows("silver.clean", "n") == list("01234")


def test_an_existing_table_may_be_appended_to_compacted_and_cleaned(yard):
    table = silver("ext.t")
    append(yard, "ext.t", 1)
    yard.update(table)
    append(yard, "ext.t", 2)
    compact(yard, "ext.t")
    append(yard, "ext.t", 3)
    yard.update(table)
    append(yard, "ext.t", 4)
    append(yard, "ext.t", 5)
    clean_log(yard, "ext.t")
    yard.update(table)
    assert yard.rows("silver.clean", "n") == list("12345")


@pytest.mark.parametrize(
    "change",
    [
        lambda yard: yard.delta("ext.t").delete("n = '1'"),
        lambda yard: yard.delta("ext.t").update({"n": "'9'"}),
        lambda yard: append(yard, "ext.t", 2, mode="overwrite"),
        lambda yard: (shutil.rmtree(yard.lake / "ext/t"), append(yard, "ext.t", 2)),
        lambda yard: (append(yard, "ext.t", 2), compact(yard, "ext.t", vacuum=True)),
    ],
    ids=["delete", "update", "overwrite", "re-create", "vacuum unread"],
)
def test_a_reader_stops_where_it_cannot_know_what_is_new(yard, change):
    append(yard, "ext.t", 1)
    yard.update(table := silver("ext.t"))
    change(yard)
    assert "--full-refresh silver.clean" in yard.failure(table).message
    assert yard.rows("silver.clean", "n") == ["1"]


def test_partition_values_and_added_columns_are_read(yard):
    row = {"n": 1, "s": "a/b %20ø", "d": dt.date(2026, 1, 2), "t": dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC)}
    rows = [row, {"n": 2, "s": None, "d": None, "t": None}]
    write_deltalake(yard.lake / "ext/t", pa.Table.from_pylist(rows), partition_by=["s", "d", "t"])
    tables = silver("ext.t"), silver("ext.t", name="whole", incremental=False)
    yard.update(*tables, timezone="Asia/Tokyo")
    write_deltalake(
        yard.lake / "ext/t", pa.Table.from_pylist([row | {"n": 3, "more": 1}]), mode="append", schema_mode="merge"
    )
    yard.update(*tables, timezone="Asia/Tokyo")
    assert yard.rows("silver.clean") == yard.rows("silver.whole") == yard.rows("ext.t")


@pytest.mark.parametrize(
    "configuration", [{"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}]
)
def test_a_source_may_have_the_features_that_databricks_turns_on(yard, configuration):
    append(yard, "ext.t", 1, configuration=configuration)
    yard.update(silver("ext.t"))
    assert yard.rows("silver.clean", "n") == ["1"]


@pytest.mark.parametrize(
    ("table", "protocol", "feature"),
    [
        ("ext/t", {"minReaderVersion": 3, "readerFeatures": ["variantShredding"]}, "variantShredding"),
        ("silver/clean", {"minReaderVersion": 1}, "rowTracking"),
    ],
)
def test_a_protocol_that_asks_more_than_we_do_is_refused_by_name(yard, table, protocol, feature):
    append(yard, "ext.t", 1)
    yard.update(silver("ext.t"))
    append(yard, "ext.t", 2)
    action = {"protocol": protocol | {"minWriterVersion": 7, "writerFeatures": [feature]}}
    yard.write(f"lake/{table}/_delta_log/{yard.versions()[table] + 1:020}.json", json.dumps(action))
    assert feature.lower() in yard.failure(silver("ext.t")).message.lower()


def test_a_write_that_the_table_forbids_is_refused_by_name(yard):
    append(yard, "ext.t", 1)
    yard.update(table := silver("ext.t", incremental=False, properties={"delta.appendOnly": "true"}))
    append(yard, "ext.t", 2)
    assert "delta.appendOnly" in yard.failure(table).message


def test_a_table_that_someone_else_filled_is_not_taken_over(yard):
    append(yard, "ext.t", 1)
    append(yard, "silver.clean", 2)
    assert "rows that no pipeline wrote" in yard.failure(silver("ext.t", incremental=False)).message


def test_a_path_is_spelled_as_delta_rs_spells_it_and_an_entry_is_written_once(yard):
    append(yard, "ext.t", 1)
    path, table = "".join(map(chr, range(32, 127))) + "ø", yard.delta("ext.t")
    table.create_write_transaction([RemoveAction(path, True, 1, 1, {})], "append", table.schema())
    assert f'"path":"{logged_path(path)}"' in (yard.lake / f"ext/t/_delta_log/{1:020}.json").read_text()

    (yard.folder / "a #ø").mkdir()
    entry = Location(str(yard.folder / "a #ø/0.json"))
    entry.write_new(b"first")
    with pytest.raises(FileExistsError):
        entry.write_new(b"second")
    assert entry.read() == b"first"
