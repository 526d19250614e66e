"""A function as the source of `create_auto_cdc_from_snapshot_flow`."""

import datetime as dt

import pytest

PIPELINE = """
    from pyspark import pipelines as dp
    from pyspark.sql import functions as F

    def next_file(last):
        later = [n for n in (int(each.name[:-4]) for each in dbutils.fs.ls("/Volumes/raw/s")) if n > (last or 0)]
        if later:
            return spark.read.csv(f"/Volumes/raw/s/{min(later)}.csv", "id INT, name STRING", header=True), min(later)

    dp.create_streaming_table("of_files")
    dp.create_auto_cdc_from_snapshot_flow("of_files", next_file, ["id"], stored_as_scd_type=2)

    @dp.table
    def days():
        return spark.readStream.schema("id INT, day DATE").csv("/Volumes/raw/days", header=True)

    def next_day(last):
        rows = spark.read.table("days")
        day = (rows.filter(F.col("day") > last) if last else rows).agg(F.min("day")).collect()[0][0]
        return day and (rows.filter(F.col("day") == day).drop("day"), day)

    dp.create_streaming_table("of_table")
    dp.apply_changes_from_snapshot(target="of_table", source=next_day, keys=["id"], stored_as_scd_type=2)
"""


@pytest.fixture(scope="module")
def taken(new_yard):
    yard = new_yard()
    yard.land("s/9.csv", "id,name\n1,a\n2,b")
    yard.land("s/10.csv", "id,name\n1,A\n2,b\n,nobody")
    yard.land("days/a.csv", "id,day\n1,2026-01-01\n2,2026-01-02")
    yard.tables = yard.lakeflow_tables(PIPELINE)
    yard.update(*yard.tables)
    yard.land("s/11.csv", "id,name\n1,A\n3,c")
    yard.land("days/b.csv", "id,day\n3,2026-01-03")
    yard.outcomes = yard.update(*yard.tables)
    return yard


@pytest.mark.on_spark
def test_each_snapshot_is_taken_once_and_in_order(taken):
    versions = [(1, "A", 10, None), (1, "a", 9, 10), (2, "b", 9, 11), (3, "c", 11, None)]
    assert taken.rows("default.of_files", "id name __START_AT __END_AT") == versions
    assert taken.outcomes["default.of_files"].rows_read == 2
    assert taken.rows("default.of_files_quarantine", "name") == ["nobody"]


@pytest.mark.on_spark
def test_the_function_may_read_a_table_and_have_dates_as_versions(taken):
    ends = [(1, dt.date(2026, 1, 2)), (2, dt.date(2026, 1, 3)), (3, None)]
    assert taken.rows("default.of_table", "id __END_AT") == ends


def test_a_run_without_a_new_snapshot_commits_nothing(taken):
    versions = taken.versions()
    taken.update(*taken.tables)
    assert taken.versions() == versions


def test_a_new_row_in_its_table_that_is_no_new_snapshot_changes_no_row(taken):
    rows = taken.rows("default.of_table")
    taken.land("days/c.csv", "id,day\n9,2025-01-01")
    taken.update(*taken.tables)
    assert taken.rows("default.of_table") == rows


def test_a_version_that_does_not_rise_is_refused(yard):
    tables = yard.lakeflow_tables("""
        import dlt
        dlt.create_streaming_table("t")
        dlt.apply_changes_from_snapshot("t", lambda last: (spark.range(1), 1), ["id"])
    """)
    assert "was given the version 1, and returned 1" in yard.failure(*tables).message


def test_a_view_that_has_lost_all_rows_deletes_no_key_and_the_run_says_so(yard):
    tables = yard.lakeflow_tables("""
        import dlt

        @dlt.view
        def export():
            return spark.read.csv("/Volumes/raw/s", header=True)

        dlt.create_streaming_table("t")
        dlt.create_auto_cdc_from_snapshot_flow("t", "export", ["id"], stored_as_scd_type=1)
    """)
    for text in ("id\n1", "id"):
        yard.land("s/a.csv", text)
        outcomes = yard.update(*tables)
    assert yard.rows("default.t", "id") == ["1"]
    assert "The snapshot deletes no key, because it has no valid rows." in outcomes["default.t"].notes
