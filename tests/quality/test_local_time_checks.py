"""What a pipeline does with local times that the clocks skip or repeat."""

import datetime as dt

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import failed, result, silver

pytestmark = pytest.mark.on_spark

NEW_YORK = "America/New_York"
FIRST, SECOND = dt.datetime(2026, 11, 1, 5, 30, tzinfo=dt.UTC), dt.datetime(2026, 11, 1, 6, 30, tzinfo=dt.UTC)


def with_setting(**options):
    class Event(pa.DataFrameModel):
        id: T.IntegerType
        at: T.TimestampType = pa.Field(metadata=ma.column(**options))

    return Event


def test_a_skipped_time_is_quarantined_with_the_cause_and_a_repeated_one_is_counted(yard):
    yard.land("raw/a.csv", "id,at\n1,2026-03-08 02:30:00\n2,2026-11-01 01:30:00\n")
    outcome = yard.update(silver(yard.bronze(), schema=with_setting()), timezone=NEW_YORK)["silver.clean"]

    assert yard.rows("silver.clean", "id at") == [(2, FIRST)]
    assert yard.rows("silver.clean_quarantine", "id _broken_rules") == [("1", ["at_type", "local_times_exist"])]
    assert "does not exist in America/New_York" in result(outcome, "at_type").hint
    assert result(outcome, "local_times_unambiguous").failed == 1


def test_a_column_that_chooses_the_second_instant_gets_no_warning(yard):
    yard.land("raw/a.csv", "id,at\n2,2026-11-01 01:30:00\n")
    table = silver(yard.bronze(), schema=with_setting(ambiguous="second", timezone=NEW_YORK))
    outcome = yard.update(table)["silver.clean"]

    assert yard.rows("silver.clean", "at") == [SECOND]
    assert failed(outcome) == {}


def test_read_files_counts_a_repeated_time(yard):
    yard.land("raw/a.csv", "id,at\n1,2026-03-08 02:30:00\n2,2026-11-01 01:30:00\n")
    tables = yard.sql_tables(
        "CREATE OR REFRESH STREAMING TABLE events AS SELECT id, at "
        "FROM STREAM read_files('landing/raw', format => 'csv', header => true, schema => 'id INT, at TIMESTAMP');"
    )
    outcome = yard.update(*tables, timezone=NEW_YORK)["default.events"]

    moved_forward = dt.datetime(2026, 3, 8, 7, 30, tzinfo=dt.UTC)
    assert yard.rows("default.events", "id at") == [(1, moved_forward), (2, FIRST)]
    assert result(outcome, "local_times_exist").failed == 1
    assert result(outcome, "local_times_unambiguous").failed == 1


def test_a_pipeline_in_utc_has_no_such_checks(yard):
    table = silver(yard.bronze(), schema=with_setting(), keys="id", sequence_by="at")
    checks = yard.context(table).pipeline.nodes["silver.clean"].checks
    assert not {"local_times_exist", "local_times_unambiguous", "sequence_unambiguous"} & set(checks)


@pytest.mark.parametrize("schema", ["id INT, at TIMESTAMP", None], ids=["TIMESTAMP", "text"])
@pytest.mark.on_spark_deep
def test_a_later_change_that_loses_to_the_repeated_hour_is_reported(yard, schema):
    table = silver(yard.bronze(), schema=schema, keys="id", sequence_by="at")
    yard.land("raw/a.csv", "id,at\n1,2026-11-01 01:50:00\n2,2026-11-01 01:10:00\n3,2026-11-02 01:50:00\n")
    before = yard.update(table, timezone=NEW_YORK)["silver.clean"]
    yard.land("raw/b.csv", "id,at\n1,2026-11-01 01:10:00\n2,2026-11-01 01:50:00\n3,2026-11-02 01:10:00\n")
    after = yard.update(table, timezone=NEW_YORK)["silver.clean"]

    assert result(before, "sequence_unambiguous").failed == 0
    assert result(after, "sequence_unambiguous").failed == 1
    assert "Sequence by a time with its offset" in result(after, "sequence_unambiguous").note
