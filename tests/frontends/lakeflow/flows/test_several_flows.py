"""AUTO CDC flows into one table that differ in their clauses, and flows that stand within their table's statement."""

import pytest

from medallion_quality.errors import DefinitionError

SOURCES = """
    CREATE STREAMING TABLE old AS SELECT * FROM STREAM read_files('landing/old/*.csv');
    CREATE STREAMING TABLE live AS SELECT * FROM STREAM read_files('landing/live/*.csv');
"""
LIVE = """
    CREATE STREAMING TABLE t FLOW AUTO CDC FROM STREAM live KEYS (id)
    APPLY AS DELETE WHEN op = 'D' SEQUENCE BY n COLUMNS * EXCEPT (op, n);
"""


@pytest.fixture(scope="module")
def backfilled(new_yard):
    yard = new_yard()
    yard.land("old/1.csv", "id,name,op,at\n1,a,D,1\n2,b,U,1\n3,c,U,9\n4,d,U,")
    yard.land("live/1.csv", "id,name,op,n\n3,late,U,2")
    tables = yard.sql_tables(f"""{SOURCES} {LIVE}
        CREATE FLOW backfill AS AUTO CDC ONCE INTO t FROM STREAM old KEYS (id) SEQUENCE BY at COLUMNS id, name, op;
        CREATE STREAMING TABLE inserted FLOW INSERT BY NAME SELECT id FROM STREAM live;
        CREATE MATERIALIZED VIEW one REFRESH POLICY INCREMENTAL STRICT AS SELECT 1 AS x;
        CREATE STREAMING TABLE paired AS SELECT x, id, 0 stream FROM one, STREAM live;
    """)
    yard.update(*tables)
    yard.land("live/2.csv", "id,name,op,n\n2,,D,2\n5,e,U,2")
    yard.update(*tables)
    return yard


@pytest.mark.on_spark
def test_each_flow_has_its_own_deletes_sequence_and_columns(backfilled):
    assert backfilled.rows("default.t", "id name op") == [(1, "a", "D"), (3, "c", "U"), (5, "e", None)]


def test_a_row_without_its_own_flows_sequence_is_quarantined(backfilled):
    assert backfilled.rows("default.t_quarantine", "id") == [4]


def test_an_inline_flow_inserts_each_row_once(backfilled):
    assert backfilled.rows("default.inserted", "id") == [2, 3, 5]


def test_a_stream_may_follow_a_comma(backfilled):
    assert backfilled.rows("default.paired", "x id") == [(1, 2), (1, 3), (1, 5)]


@pytest.mark.parametrize(
    ("clauses", "named"),
    [("KEYS (name) SEQUENCE BY n", "KEYS"), ("KEYS (id) SEQUENCE BY n STORED AS SCD TYPE 2", "SCD TYPE")],
)
def test_flows_that_disagree_about_the_table_are_refused(yard, clauses, named):
    with pytest.raises(DefinitionError, match=f"must have the same {named}"):
        yard.sql_tables(f"{SOURCES} {LIVE} CREATE FLOW f AS AUTO CDC ONCE INTO t FROM old {clauses}")
