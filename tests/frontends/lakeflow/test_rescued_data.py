"""A read with a schema has `_rescued_data` only while a statement names it. No table loses it when that one goes."""

import pytest

pytestmark = pytest.mark.on_spark_deep

FILES = "read_files('landing/raw', format => 'csv', header => true, schema => 'id STRING, n INT')"
OTHERS = f"""
    CREATE STREAMING TABLE events AS SELECT * FROM STREAM {FILES};
    CREATE STREAMING TABLE copied AS SELECT * FROM STREAM events;
    CREATE MATERIALIZED VIEW everything AS SELECT * FROM {FILES};
    CREATE STREAMING TABLE latest;
    CREATE FLOW changes AS AUTO CDC INTO latest FROM STREAM events KEYS (id) SEQUENCE BY n;
"""
NAMING = "CREATE MATERIALIZED VIEW rescued AS SELECT id FROM events WHERE _rescued_data IS NOT NULL;"
TABLES = ["default.events", "default.copied", "default.everything", "default.latest"]


def test_removing_the_table_that_names_it_changes_no_other(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(*yard.sql_tables(OTHERS + NAMING))
    before = {name: yard.delta(name).schema() for name in TABLES}
    yard.land("raw/b.csv", "id,n\na,2")
    yard.update(*yard.sql_tables(OTHERS))
    assert {name: yard.delta(name).schema() for name in TABLES} == before
    assert [yard.rows(name, "n") for name in TABLES] == [[1, 2], [1, 2], [1, 2], [2]]
    assert yard.cli("check", yard.folder / "pipeline.sql").exit_code == 0
