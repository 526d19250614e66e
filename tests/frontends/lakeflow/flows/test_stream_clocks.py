"""A streaming table that is recomputed keeps the time at which each row was first loaded."""

import pytest

pytestmark = pytest.mark.on_spark

SQL = """
    CREATE STREAMING TABLE raw AS SELECT * FROM STREAM read_files('/Volumes/raw/raw/*.csv');
    CREATE STREAMING TABLE ids AS SELECT DISTINCT id, current_timestamp() AS at FROM STREAM raw;
    CREATE STREAMING TABLE unioned AS WITH c AS (SELECT id, now() AS at FROM STREAM raw)
    SELECT * FROM c UNION SELECT id, now() FROM STREAM raw;
    CREATE STREAMING TABLE counted AS SELECT id, count(*) AS n, now() AS at FROM STREAM raw GROUP BY id;
    CREATE STREAMING TABLE mixed AS
    SELECT id, count(CASE WHEN current_date() > DATE '2020-01-01' THEN id END) AS n FROM STREAM raw GROUP BY id;
"""
PYTHON = """
    import dlt
    from pyspark.sql import functions as F

    @dlt.view
    @dlt.expect_or_drop("has_id", "id IS NOT NULL")
    def stamped():
        return dlt.read_stream("raw").withColumn("at", F.current_timestamp())

    @dlt.table
    def firsts():
        return dlt.read_stream("stamped").dropDuplicates(["id"])
"""


@pytest.fixture(scope="module")
def loaded(new_yard):
    """The id 1 comes in both loads, 2 only in the first, and 3 only in the second."""
    yard = new_yard()
    yard.write("project/pipeline.sql", SQL)
    yard.tables = yard.lakeflow_tables(PYTHON)
    yard.land("raw/1.csv", "id,name\n1,a\n2,b")
    yard.update(*yard.tables)
    yard.first = {name: dict(yard.rows(f"default.{name}", "id at")) for name in ("ids", "unioned", "counted", "firsts")}
    yard.land("raw/2.csv", "id,name\n1,c\n3,d")
    yard.outcomes = yard.update(*yard.tables)
    return yard


@pytest.mark.parametrize(
    ("table", "kept"), [("ids", [1, 2]), ("unioned", [1, 2]), ("firsts", [1, 2]), ("counted", [2])]
)
def test_only_a_new_or_changed_row_gets_a_new_time(loaded, table, kept):
    rows, first_time = loaded.rows(f"default.{table}", "id at"), loaded.first[table][1]
    assert [id for id, _ in rows] == [1, 2, 3]
    assert [id for id, at in rows if at == first_time] == kept
    assert not loaded.outcomes[f"default.{table}"].notes


def test_a_value_of_both_the_clock_and_the_rows_is_computed_again_and_the_run_says_so(loaded):
    assert loaded.rows("default.mixed", "id n") == [(1, 2), (2, 1), (3, 1)]
    assert "uses the clock" in loaded.outcomes["default.mixed"].notes[0]


def test_a_run_without_new_rows_changes_nothing(loaded):
    assert {outcome.status for outcome in loaded.update(*loaded.tables).values()} == {"unchanged"}
