"""IGNORE NULL UPDATES and APPLY AS TRUNCATE give one result, in whatever order the changes land."""

import pytest

from harness import failed

pytestmark = pytest.mark.on_spark


def apply_changes(yard, clauses, files):
    tables = yard.sql_tables(f"""
        CREATE STREAMING TABLE t;
        APPLY CHANGES INTO t
        FROM STREAM read_files('landing/raw/*.csv', schemaHints => 'id INT, seq INT, a INT, b INT')
        KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS id, a, b {clauses}
    """)
    for number, rows in enumerate(files):
        yard.land(f"raw/{number}.csv", "\n".join(["id,seq,op,a,b", *rows.split()]))
        outcome = yard.update(*tables)["default.t"]
        assert failed(outcome) == {}


PARTIAL = ["1,1,U,10,20 2,1,U,10,20 2,2,D,5,5", "1,2,U,,21 2,3,U,,22"]
TRUNCATED = ["1,1,U,1,1 2,4,U,2,2", ",3,T,,", "3,2,U,3,3 4,5,U,4,4"]


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
@pytest.mark.on_spark_deep
def test_a_null_leaves_the_value_that_the_key_has_had_since_its_last_delete(yard, step):
    apply_changes(yard, "IGNORE NULL UPDATES", PARTIAL[::step])
    assert yard.rows("default.t", "id a b") == [(1, 10, 21), (2, None, 22)]


def test_each_version_in_a_history_has_the_values_that_it_left(yard):
    apply_changes(yard, "IGNORE NULL UPDATES STORED AS SCD TYPE 2", PARTIAL[::-1])
    versions = [(1, 10, 20, 2), (1, 10, 21, None), (2, 10, 20, 2), (2, None, 22, None)]
    assert yard.rows("default.t", "id a b __END_AT") == versions


def test_nulls_can_be_ignored_in_some_columns_only(yard):
    apply_changes(yard, "IGNORE NULL UPDATES ON * EXCEPT (a)", ["1,1,U,10,20 1,2,U,,"])
    assert yard.rows("default.t", "a b") == [(None, 20)]


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
@pytest.mark.on_spark_deep
def test_a_truncation_deletes_all_that_comes_before_it_in_the_sequence(yard, step):
    apply_changes(yard, "APPLY AS TRUNCATE WHEN op = 'T'", TRUNCATED[::step])
    assert yard.rows("default.t", "id") == [2, 4]


def test_a_rule_of_the_source_view_that_is_null_for_a_delete_does_not_stop_it(yard):
    yard.land("raw/a.csv", "id,n,op,qty\n1,1,U,5\n2,1,U,5\n3,1,U,\n1,2,D,\n2,2,D,-1")
    tables = yard.sql_tables("""
        CREATE TEMPORARY VIEW checked (CONSTRAINT some EXPECT (qty > 0) ON VIOLATION DROP ROW)
        AS SELECT * FROM STREAM read_files('landing/raw', format => 'csv');
        CREATE STREAMING TABLE silver.latest;
        CREATE FLOW changes AS AUTO CDC INTO silver.latest FROM STREAM(checked)
        KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY n;""")
    yard.update(*tables)
    assert yard.rows("silver.latest", "id") == [2]
    assert yard.rows("silver.latest_quarantine", "id") == ["2", "3"]
