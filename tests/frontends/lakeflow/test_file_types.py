"""The types that a read of files gives its columns, and what becomes of a value that does not fit."""

import datetime as dt
import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import failed, result

pytestmark = pytest.mark.on_spark_deep


def stream(options, columns="*"):
    return f"CREATE STREAMING TABLE t AS SELECT {columns} FROM STREAM read_files('landing', {options});"


def update(yard, sql, **settings):
    return yard.update(*yard.sql_tables(sql), **settings)["default.t"]


def spark_read(yard, call, **settings):
    tables = yard.lakeflow_tables(f"import dlt\ndlt.table(name='t')(lambda: spark.read.{call})")
    return yard.update(*tables, **settings)["default.t"]


def rescued(yard):
    return [text and json.loads(text) for _, text in yard.rows("default.t", "id _rescued_data")]


def test_a_later_value_that_does_not_fit_is_rescued_and_counted(yard):
    sql = stream("format => 'csv', mode => 'DROPMALFORMED'")
    yard.land("a.csv", "id,Unit Price\n1,10")
    update(yard, sql)
    yard.land("b.csv", "id,Unit Price\n2,10.5")
    outcome = update(yard, sql)
    assert yard.rows("default.t", "id unit_price") == [(1, 10), (2, None)]
    assert rescued(yard) == [None, {"Unit Price": "10.5", "_file_path": "landing/b.csv"}]
    assert failed(outcome) == {"column_types": 1}


def test_a_new_field_inside_a_column_is_rescued(yard):
    sql = stream("format => 'json'")
    yard.land("a.json", '{"id": 1, "p": {"a": 1}}')
    update(yard, sql)
    yard.land("b.json", '{"id": 2, "p": {"a": 2, "b": [3]}}')
    update(yard, sql)
    assert yard.rows("default.t", "p") == [{"a": 1}, {"a": 2}]
    assert rescued(yard) == [None, {"p": {"b": [3]}, "_file_path": "landing/b.json"}]


def test_a_field_that_the_schema_leaves_out_is_no_fault(yard):
    yard.land("a.json", '{"p": {"a": 1, "b": 2}}')
    outcome = update(yard, stream("format => 'json', schema => 'p STRUCT<a: INT>', mode => 'FAILFAST'"))
    assert yard.rows("default.t") == [{"p": {"a": 1}}]
    assert not failed(outcome)


@pytest.mark.parametrize(("mode", "rows"), [("PERMISSIVE", [(1, 1.5), (2, None)]), ("DROPMALFORMED", [(1, 1.5)])])
def test_the_mode_decides_about_a_value_that_cannot_be_rescued(yard, mode, rows):
    yard.land("a.csv", "1,1.5\n2,N/A")
    outcome = spark_read(yard, f"csv('/Volumes/raw', 'id INT, x DOUBLE', mode='{mode}')")
    assert yard.rows("default.t", "id x") == rows
    assert failed(outcome) == {"column_types": 1}
    assert "nullValue => 'N/A'" in result(outcome, "column_types").hint


def test_a_row_that_was_dropped_for_its_type_is_released_by_a_replay(yard):
    yard.land("a.csv", "1,1.5\n2,N/A")
    options = "format => 'csv', schema => 'id INT, x DOUBLE'"
    update(yard, stream(f"{options}, mode => 'DROPMALFORMED'"))
    tables = {table.name: table for table in yard.sql_tables(stream(options))}
    yard.replay(tables.pop("default.t"), *tables.values())
    assert yard.rows("default.t", "id x") == [(1, 1.5), (2, None)]


def test_a_read_that_is_no_stream_infers_from_all_files(yard):
    sql = "CREATE MATERIALIZED VIEW t AS SELECT id, sum(x) AS x FROM read_files('landing/*.csv') GROUP BY id"
    yard.land("a.csv", "id,x\n1,10")
    update(yard, sql)
    yard.land("b.csv", "id,x\n2,10.5")
    update(yard, sql)
    assert yard.rows("default.t", "id x") == [(1, 10.0), (2, 10.5)]


def test_json_is_typed_and_ordered_as_by_spark_whatever_infer_schema_says(yard):
    yard.land("day=2026-01-02/a.json", '{"n": 9, "Z": "7", "e": {"y": 1, "x": 1.5}}')
    spark_read(yard, "option('inferSchema', False).option('dateFormat', 'd.M.yyyy').json('/Volumes/raw')")
    (row,) = yard.rows("default.t")
    assert list(row.items()) == [("Z", "7"), ("e", {"x": 1.5, "y": 1}), ("n", 9), ("day", dt.date(2026, 1, 2))]
    assert list(row["e"]) == ["x", "y"]


def test_auto_loader_has_no_infer_schema(yard):
    yard.land("a.csv", "code\n1.10")
    update(yard, "CREATE STREAMING TABLE t AS SELECT * FROM cloud_files('landing', 'csv', map('inferSchema', 'true'))")
    assert yard.rows("default.t") == [{"code": "1.10", "_rescued_data": None}]


def test_parquet_keeps_its_types_whatever_infer_column_types_says(yard):
    pq.write_table(pa.table({"n": [9], "x": [-math.inf]}), yard.land("a.parquet", ""))
    update(yard, stream("format => 'parquet', inferColumnTypes => false"))
    assert yard.rows("default.t", "n x") == [(9, -math.inf)]


def test_a_table_that_has_stored_text_keeps_it_when_the_read_starts_to_infer(yard):
    yard.land("a.csv", "n\n1")
    update(yard, stream("format => 'csv', inferColumnTypes => false"))
    yard.land("b.csv", "n\n2")
    update(yard, stream("format => 'csv'"))
    assert yard.rows("default.t", "n") == ["1", "2"]


def test_dates_and_times_are_inferred_and_read_in_the_given_formats(yard):
    yard.land("a.csv", "day,at\n31.01.2026,1/2/2026 9:30")
    update(yard, stream("format => 'csv', dateFormat => 'dd.MM.yyyy', timestampFormat => 'M/d/yyyy H:mm'"))
    assert yard.rows("default.t", "day at") == [(dt.date(2026, 1, 31), dt.datetime(2026, 1, 2, 9, 30, tzinfo=dt.UTC))]


def test_a_json_number_is_a_time_also_after_2038(yard):
    yard.land("a.json", '{"at": 4102444800}')
    update(yard, stream("format => 'json', schema => 'at TIMESTAMP'"))
    assert yard.rows("default.t", "at") == [dt.datetime(2100, 1, 1, tzinfo=dt.UTC)]


def test_whatever_follows_the_first_json_value_of_a_line_is_quarantined(yard):
    yard.land("a.json", '{"a": 1} [2]')
    update(yard, stream("format => 'json'"))
    assert yard.rows("default.t_files_quarantine", "raw_text") == ["[2]"]


def test_schema_hints_type_the_fields_inside_a_column(yard):
    yard.land("a.json", '{"who": {"born": "2000-01-02", "n": 1}, "tags": [{"q": 2}]}')
    options = "format => 'json', inferColumnTypes => false, schemaHints => 'who.born DATE, tags.element.q INT'"
    update(yard, stream(options))
    assert yard.rows("default.t", "who tags") == [({"born": dt.date(2000, 1, 2), "n": "1"}, [{"q": 2}])]


def test_a_column_that_was_null_throughout_is_explained_and_typed_once_a_file_has_it(yard):
    sql = stream("format => 'json'", "id, before.id AS was")
    yard.land("a.json", '{"id": 1, "before": null}')
    assert "schemaHints" in update(yard, sql, may_fail=True).message
    yard.land("b.json", '{"id": 2, "before": {"id": 1}}')
    update(yard, sql)
    assert yard.rows("default.t", "id was") == [(1, None), (2, 1)]


def test_check_takes_a_json_string_of_digits_for_text(yard):
    yard.land("a.json", '{"code": "5651"}')
    yard.sql_tables(stream("format => 'json'", "code RLIKE '^5' AS is_five"))
    checked = yard.cli("check", yard.folder / "pipeline.sql")
    assert checked.exit_code == 0, checked.output


def test_the_hint_for_a_column_list_names_what_a_query_can_do(yard):
    outcome = update(yard, "CREATE MATERIALIZED VIEW t (day DATE) AS SELECT '31.01.2026' AS day", may_fail=True)
    assert "to_date(…, 'dd.MM.yyyy')" in outcome.message
