"""A streaming table whose query needs more than the new rows is the materialized view of that query."""

import pytest

pytestmark = pytest.mark.on_spark_deep

SOURCES = """
    CREATE STREAMING TABLE a AS SELECT * FROM STREAM read_files('landing/a/*.csv');
    CREATE STREAMING TABLE b AS SELECT * FROM STREAM read_files('landing/b/*.csv');
    CREATE STREAMING TABLE latest;
    APPLY CHANGES INTO latest FROM STREAM a KEYS (id) SEQUENCE BY n;
    CREATE LIVE TABLE whole AS SELECT * FROM a;
    CREATE TEMPORARY VIEW counted AS SELECT id, count(*) AS n FROM STREAM a GROUP BY id;
"""
QUERIES = {
    "sums": "SELECT id, sum(n) AS n FROM STREAM a WATERMARK at DELAY OF INTERVAL 1 SECOND x GROUP BY id",
    "pairs": "SELECT id, a.n + b.n AS n FROM STREAM a JOIN STREAM b USING (id)",
    "of_keyed": "SELECT id, n FROM STREAM latest",
    "of_view": "SELECT id, n FROM STREAM counted",
    "ids": "SELECT DISTINCT id, 0 AS n FROM STREAM a",
    "further": "SELECT id, n FROM STREAM sums",
}


@pytest.fixture(scope="module")
def streamed(new_yard):
    """Rows of the key 1 come in two runs, the second with an earlier time, and its match in the other stream last."""
    yard = new_yard()
    statements = [f"CREATE STREAMING TABLE {name} AS {query}" for name, query in QUERIES.items()]
    statements += ["CREATE STREAMING TABLE keyed", "APPLY CHANGES INTO keyed FROM STREAM whole KEYS (id) SEQUENCE BY n"]
    tables = yard.sql_tables(SOURCES + ";".join(statements))
    yard.land("a/1.csv", "id,n,at\n1,1,2026-05-01 10:00:00")
    yard.land("b/1.csv", "id,n\n7,10")
    yard.update(*tables)
    yard.land("a/2.csv", "id,n,at\n1,2,2020-01-01 10:00:00")
    yard.land("b/2.csv", "id,n\n1,10")
    yard.update(*tables)
    return yard


@pytest.mark.parametrize(
    ("table", "values"),
    [
        ("sums", [3]),
        ("pairs", [11, 12]),
        ("of_keyed", [2]),
        ("of_view", [2]),
        ("ids", [0]),
        ("further", [3]),
        ("keyed", [2]),
    ],
)
def test_it_has_the_result_of_all_rows(streamed, table, values):
    assert streamed.rows(f"default.{table}", "n") == values


@pytest.mark.parametrize(
    ("query", "because"),
    [
        ("SELECT mean(n) FROM STREAM a", "it aggregates a stream"),
        ("WITH c AS (SELECT * FROM STREAM a) SELECT rank() OVER (ORDER BY n) FROM c", "it windows a stream"),
        ("SELECT * FROM whole LEFT JOIN STREAM b USING (id)", "it looks for matches in a stream"),
        ("SELECT id FROM STREAM a UNION SELECT id FROM STREAM b", "it de-duplicates a stream"),
        (
            "SELECT * FROM STREAM a JOIN a AS earlier USING (id)",
            "it reads default.a both as a stream and as a static input",
        ),
        ("SELECT * FROM STREAM latest", "it streams from default.latest, which is keyed"),
        ("SELECT *, (SELECT max(n) FROM whole) AS most, array_max(array(n)) FROM STREAM b", None),
        ("SELECT * FROM STREAM b LEFT JOIN (SELECT id, sum(n) FROM whole GROUP BY id) USING (id)", None),
        ("SELECT id FROM STREAM a UNION ALL SELECT id FROM STREAM b", None),
    ],
)
def test_the_reason_is_told_without_an_engine(yard, no_engine, query, because):
    no_engine()
    table = yard.sql_tables(f"{SOURCES} CREATE STREAMING TABLE t AS {query}")[-1]
    assert getattr(table.kind, "because", None) == because
