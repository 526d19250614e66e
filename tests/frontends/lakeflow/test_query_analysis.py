"""What is read from a query's syntax tree: its checks, the rows that they count, and whether its rows are traced."""

from pathlib import Path

import pytest

from medallion_assets.analysis.plan_tree import mark
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import TRACE, traced
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import find_references
from medallion_assets.model.source_location import SourceLocation

LOCATION = SourceLocation(Path("pipeline.sql"), 1)
RESOLVER = resolver_for({})
TABLES = {
    "mine.s": "SELECT * FROM VALUES (1, '10', 5), (2, 'x', 6), (3, 'y', 7) AS v(id, n, unit_price)",
    "mine.d": "SELECT * FROM VALUES (1, 'one'), (7, 'seven') AS v(id, name)",
}


def prepared(spark, sql):
    """The query and its inputs, of which the streams are traced."""
    template = find_references(sql, LOCATION, Naming("mine"))
    inputs = []
    for reference in template.references:
        frame = spark.sql(TABLES[reference.name])
        inputs.append(mark(traced(frame) if reference.stream else frame, reference.stream))
    return SqlQuery(template.text, LOCATION), inputs


def run(spark, sql):
    query, inputs = prepared(spark, sql)
    return query.run(spark, inputs, RESOLVER)


def checks(sql):
    return SqlQuery(find_references(sql, LOCATION, Naming("mine")).text, LOCATION).checks


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("SELECT try_cast(n AS INT), try_cast(n + 1 AS INT) m, try_to_timestamp(n, 'y') AS t FROM s", ["n", "m", "t"]),
        ("SELECT try_cast(n + 1 AS INT), try_cast(s.n AS INT) FROM s", []),
        ("SELECT try_cast(n AS INT) + 1 AS a, (try_cast(n AS INT)) b, try_cast(n AS INT)::string c FROM s", []),
        ("SELECT cast(n AS INT) AS anti, try_cast(n AS INT) AS semi FROM s", ["semi"]),
        ("SELECT try_cast('1' AS INT) AS a", []),
        ("SELECT * EXCEPT (n), try_cast(n AS INT) m FROM s", ["m"]),
        ("WITH c AS (SELECT try_cast(n AS INT) b FROM s) SELECT try_cast(b AS BYTE) a FROM c", ["b", "a"]),
    ],
)
def test_a_lenient_cast_that_is_a_whole_named_item_has_a_check(sql, columns):
    assert [check.name for check in checks(sql)] == [f"{column}_try_cast" for column in columns]


def test_a_check_quotes_the_cast_as_written():
    [check] = checks("SELECT Try_Cast( n /* text */ as decimal(3,1)) -- 1\n AS m FROM s")
    assert check.text == "Try_Cast( n /* text */ as decimal(3,1)) turns no value into NULL"


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("SELECT id IS DISTINCT FROM 1 AS b, try_cast(n AS INT) m FROM s WHERE id IS DISTINCT FROM 2", ["y"]),
        ("SELECT *, try_cast(n AS INT) m FROM s ORDER BY id", ["x", "y"]),
        ("SELECT try_cast(n AS INT) m FROM s WHERE id < 3 EXCEPT SELECT id FROM d", ["x"]),
        ("SELECT m FROM (SELECT try_cast(n AS INT) m FROM s WHERE id > 2) q WHERE m > 0", ["y"]),
        ("WITH c AS (SELECT n FROM s WHERE id = 2) SELECT try_cast(n AS INT) m -- FROM d\n FROM c", ["x"]),
    ],
)
def test_a_cast_is_probed_on_the_rows_of_its_own_select(spark, sql, values):
    [probe] = run(spark, sql).probes
    assert sorted(row.value for row in probe.rows.collect()) == values


@pytest.mark.parametrize(
    ("sql", "counts"),
    [
        ("SELECT n FROM STREAM s JOIN d USING (id)", [2]),
        ("SELECT /*+ BROADCAST(d) */ n FROM d INNER JOIN STREAM s ON s.id = d.id WHERE n <> ''", [2]),
        ("SELECT n FROM STREAM s JOIN d ON left(n, 1) = '1' AND d.id = 1 LEFT OUTER JOIN d e ON e.id = s.id", [2]),
        ("SELECT n FROM STREAM s LEFT JOIN d USING (id)", []),
        ("SELECT n FROM STREAM s, d", []),
        ("WITH a AS (WITH b AS (SELECT * FROM STREAM s) SELECT id FROM b) SELECT id FROM d JOIN a USING (id)", [2]),
        ("WITH id AS (SELECT * FROM STREAM s), b AS (SELECT 0, id FROM d) SELECT n FROM b JOIN id USING (id)", [2]),
    ],
)
def test_an_inner_join_is_probed_for_the_stream_rows_that_it_drops(spark, sql, counts):
    assert [rows.count() for rows in run(spark, sql).unmatched] == counts


@pytest.mark.parametrize(
    ("sql", "is_traced"),
    [
        ("SELECT ALL /* first */ id * 2 AS twice FROM STREAM s", True),
        ("SELECT q.* FROM (SELECT id FROM STREAM s) AS q", True),
        ("SELECT d.* FROM STREAM s JOIN d ON s.id = d.id", True),
        ("SELECT id, n, unit_price FROM STREAM s UNION ALL SELECT * FROM STREAM s", True),
        ("SELECT s.*, x FROM STREAM s LATERAL VIEW explode(split(n, ',')) e AS x", True),
        ("SELECT struct(*) AS whole FROM STREAM s", False),
        ("WITH a AS (SELECT * FROM STREAM s) SELECT x.id FROM a x JOIN a y ON x.id = y.id", False),
    ],
)
def test_rows_are_traced_where_the_extra_column_cannot_change_them(spark, sql, is_traced):
    assert (TRACE in run(spark, sql).frame.columns) == is_traced


def test_a_header_names_the_inputs_column_until_an_alias_takes_its_spelling(spark):
    sql = "WITH c AS (SELECT `Unit Price` * 2 AS `Unit Price` FROM s WHERE id = 1) SELECT `Unit Price` FROM c"
    assert [row.asDict() for row in run(spark, sql).frame.collect()] == [{"Unit Price": 10}]


def test_frame_gives_the_rows_without_a_trace(spark):
    query, inputs = prepared(spark, "SELECT * FROM STREAM s WHERE `Unit Price` = 5")
    rows = query.frame(spark, inputs, RESOLVER).collect()
    assert [row.asDict() for row in rows] == [{"id": 1, "n": "10", "unit_price": 5}]
