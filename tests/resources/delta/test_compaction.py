import json

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain


def compacted(yard, table):
    run = yard.context(table)
    return dict(maintain(run.pipeline, run.lake))[table.name].files_compacted


def test_nested_and_added_columns_keep_their_values(yard):
    schema = "n INT NOT NULL, s STRUCT<a: ARRAY<DATE>>, m MAP<STRING, DECIMAL(38,18)>, t TIMESTAMP, u TIMESTAMP_NTZ"
    row = {"s": {"a": ["1500-01-01"]}, "m": {"k": "1.5"}, "t": "2026-01-02T03:04:05Z", "u": "2026-01-02 03:04:05"}
    for n, more in enumerate(["", ", added STRING"]):
        yard.land(f"raw/{n}.json", json.dumps(row | {"n": n, "added": "x"}))
        yard.update(table := silver(yard.bronze(format="json"), schema=schema + more), timezone="Asia/Tokyo")
    stored_rows = yard.rows("silver.clean")
    queried_rows = yard.sql("SELECT * FROM silver.clean ORDER BY n")
    assert compacted(yard, table) == 2
    assert yard.rows("silver.clean") == stored_rows
    assert yard.sql("SELECT * FROM silver.clean ORDER BY n") == queried_rows


def test_an_append_only_table_is_compacted(yard):
    table = silver(yard.bronze(), properties={"delta.appendOnly": "true"})
    for n in range(2):
        yard.land(f"raw/{n}.csv", f"n\n{n}")
        yard.update(table)
    assert compacted(yard, table) == 2


def test_files_of_the_target_size_are_left_alone(yard):
    table = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"), properties={"delta.targetFileSize": "100"})
    for n in range(2):
        yard.land(f"raw/{n}.csv", f"n\n{n}")
        yard.update(table)
    assert compacted(yard, table) == 0
