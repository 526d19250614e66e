import datetime as dt
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from harness import failed, silver, spark_only

pytestmark = pytest.mark.on_spark


def existing(yard, name, /, **columns):
    write_deltalake(yard.lake / name.replace(".", "/"), pa.table(columns), mode="append")


@pytest.fixture(scope="module")
def orders(new_yard):
    """A table with every clause. Its first update succeeds, and its second meets a NULL key."""
    yard = new_yard()
    existing(yard, "src.orders", id=[1, 1, 2], n=["5", "6", "-1"], day=["a/b c", None, "x"])
    tables = yard.sql_tables(
        """
        -- Blåbær; it's a comment
        CREATE OR REFRESH MATERIALIZED VIEW Main.Gold.Total AS SELECT sum(Sales.Orders.n) AS n FROM main.sales.ORDERS;
        /* ; */ create or refresh streaming table sales.orders (
          id BIGINT COMMENT 'The order; "å"' PRIMARY KEY NOT NULL,
          n DECIMAL(5, 1),
          day STRING,
          CONSTRAINT `n is positive` EXPECT (n > ${least} AND day IS DISTINCT FROM ';') ON VIOLATION DROP ROW
          CONSTRAINT small EXPECT (n < 6)
        ) PARTITIONED BY (day) CLUSTER BY (id) COMMENT 'By ${who}'
        TBLPROPERTIES ('quality' = 'silver', delta.appendOnly = false, 'delta.enableDeletionVectors' = 'true')
        AS SELECT * FROM STREAM(src.orders)
        """,
        parameters={"least": 0, "who": "O'Neil"},
    )
    first = yard.update(*tables)["sales.orders"]
    existing(yard, "src.orders", id=pa.array([None, None], pa.int64()), n=["-1", "1"], day=["x", "x"])
    return SimpleNamespace(yard=yard, first=first, second=yard.failure(*tables))


def test_constraints_become_rules(orders):
    assert failed(orders.first) == {"n is positive": 1, "small": 1, "primary_key": 1}
    assert orders.yard.rows("sales.orders", "id day") == [(1, "a/b c"), (1, None)]


def test_a_table_is_found_in_any_case_and_with_a_catalog(orders):
    assert orders.yard.rows("gold.total", "n") == [11]


def test_a_tables_clauses_are_stored(orders):
    metadata = orders.yard.delta("sales.orders").metadata()
    assert metadata.description == "By O'Neil"
    assert metadata.partition_columns == ["day"]
    assert metadata.configuration["quality"] == "silver"


def test_a_columns_clauses_are_stored(orders):
    column = orders.yard.delta("sales.orders").schema().fields[0]
    assert column.nullable is False
    assert column.metadata == {"comment": 'The order; "å"'}


def test_not_null_fails_the_update_for_rows_that_were_not_dropped(orders):
    assert "id NOT NULL: 1 of 1 rows" in orders.second.message


def test_ctes_joins_unions_and_flows_fill_one_table_incrementally(yard):
    existing(yard, "default.a", id=["a1", "a2", "a3"], n=["1", "x", "1"], site=["s", "s", "gone"])
    existing(yard, "default.b", key=["b1", "b2"], m=["2", "y"])
    existing(yard, "default.c", n=[3], id=["c1"])
    existing(yard, "default.sites", site=["s"], name=["Pond"])
    tables = yard.sql_tables(
        """
        CREATE FLOW more AS INSERT INTO seen BY NAME SELECT int(n) AS n, id FROM STREAM c;
        -- COMMAND ----------
        CREATE STREAMING LIVE TABLE seen (CONSTRAINT counted EXPECT (n IS NOT NULL) ON VIOLATION DROP ROW) AS
        WITH named AS (SELECT x.*, s.name FROM STREAM(LIVE.a) x JOIN LIVE.sites s ON x.site = s.site)
        SELECT id, try_cast(n AS INT) n, name FROM named
        UNION ALL SELECT key, try_cast(m AS INT), NULL FROM STREAM b
        -- COMMAND ----------
        CREATE LIVE TABLE ids AS SELECT DISTINCT id FROM live.seen WHERE id IN (SELECT id FROM a)
        """
    )
    assert failed(yard.update(*tables)["default.seen"]) == {
        "counted": 2,
        "n_try_cast": 1,
        "m_try_cast": 1,
        "join_matched": 1,
    }
    existing(yard, "default.c", n=[4], id=["c2"])
    assert yard.update(*tables)["default.seen"].rows_read == 1
    assert yard.rows("default.seen", "id n name") == [
        ("a1", 1, "Pond"),
        ("b1", 2, None),
        ("c1", 3, None),
        ("c2", 4, None),
    ]
    assert yard.rows("default.seen_quarantine", "id n key m") == [
        ("a2", "x", None, None),
        ("a3", "1", None, None),
        (None, None, "b2", "y"),
    ]
    assert yard.rows("default.ids", "id") == ["a1"]


def test_a_views_expectations_belong_to_each_reader(yard):
    existing(yard, "mine.src", id=["a", "b", "c"], n=["1", "x", "2"])
    tables = yard.sql_tables(
        """
        CREATE TEMPORARY VIEW good (CONSTRAINT typed EXPECT (n IS NOT NULL) ON VIOLATION DROP ROW)
        AS SELECT id, try_cast(n AS INT) AS n FROM STREAM src;
        CREATE STREAMING TABLE kept (CONSTRAINT typed EXPECT (m > 10) ON VIOLATION DROP ROW)
        AS SELECT n * 10 AS m FROM STREAM good;
        CREATE OR REPLACE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM good;
        CREATE MATERIALIZED VIEW kept_quarantine AS SELECT 1 AS mine
        """,
        schema="mine",
    )
    outcomes = yard.update(*tables)
    assert failed(outcomes["mine.kept"]) == {"good_typed": 1, "typed": 1, "n_try_cast": 1}
    assert yard.rows("mine.kept", "m") == [20]
    assert yard.rows("mine.total", "n") == [3]
    assert yard.rows("mine.kept_quarantine_auto", "id n _broken_rules") == [
        ("a", "1", ["typed"]),
        ("b", "x", ["good_typed"]),
    ]
    assert yard.rows("mine.total_quarantine", "id n") == [("b", "x")]
    assert yard.rows("mine.kept_quarantine") == [{"mine": 1}]
    assert not yard.exists("mine.good")


def test_read_files_infers_types_once_and_rescues_later_misfits(yard):
    tables = yard.sql_tables(
        """
        CREATE STREAMING TABLE t (CONSTRAINT dated EXPECT (`Last Update` IS NOT NULL AND _rescued_data IS NULL)) AS
        SELECT *, _metadata.file_name AS source_file_path, `Unit Price` * 2 AS twice
        FROM STREAM read_files('landing/raw', format => 'csv', nullValue => 'NA', schemaHints => 'big DECIMAL(4, 1)');
        CREATE MATERIALIZED VIEW later AS SELECT max(`Last Update`) AS `Last Update` FROM t
        """
    )
    header = "n,zip,Unit Price,Last Update,big,word\n"
    yard.land("raw/a.csv", header + "1,0150,1.5,2026-01-02,1, x \nNA,1000,2,2026-01-03,2,y\n")
    yard.update(*tables)
    yard.land("raw/b.csv", header + "many,0150,1,2026-01-04,3,z\n")
    assert failed(yard.update(*tables)["default.t"]) == {"column_types": 1, "dated": 1}
    first = {"n": 1, "zip": 150, "unit_price": 1.5, "last_update": dt.date(2026, 1, 2), "big": 1, "word": " x "}
    assert yard.rows("default.t")[0] == first | {"_rescued_data": None, "source_file_path": "a.csv", "twice": 3.0}
    assert yard.rows("default.t", "last_update _rescued_data")[2][1] == '{"n":"many","_file_path":"landing/raw/b.csv"}'
    assert yard.rows("default.later") == [{"last_update": dt.date(2026, 1, 4)}]


@pytest.mark.parametrize(
    ("source", "content", "expected"),
    [
        ("cloud_files('landing/raw', 'csv', map('delimiter', ';'))", "n;t\n1;a,b", {"n": "1", "t": "a,b"}),
        ("cloud_files('landing/raw', 'csv', map('cloudFiles.inferColumnTypes', 'true'))", "n\n1", {"n": 1}),
        (
            "STREAM read_files('landing/raw/*.csv', header => false, schema => 'N INT, t STRING')",
            "1,a",
            {"N": 1, "t": "a"},
        ),
        (
            "STREAM(read_files('landing/raw', format => 'csv', sep => '\\t', skipRows => 1, encoding => 'latin1', "
            "multiLine => true, inferColumnTypes => false))",
            b"x\nn\tt\n1\t\xf8",
            {"n": "1", "t": "ø"},
        ),
        (
            "STREAM read_files('landing/raw', format => 'json')",
            '{"n": 1, "zip": "1000", "at": {"x": [1.5]}}',
            {"n": 1, "zip": "1000", "at": {"x": [1.5]}},
        ),
    ],
    ids=range(5),
)
def test_file_options(yard, source, content, expected):
    yard.land("raw/a.csv", content)
    yard.update(*yard.sql_tables(f"CREATE STREAMING TABLE t AS SELECT * FROM {source}"))
    assert yard.rows("default.t") == [expected if "schema =>" in source else expected | {"_rescued_data": None}]


@pytest.mark.parametrize(
    ("option", "content", "rows"),
    [
        ("schemaEvolutionMode => 'addNewColumns'", "n,m\n2,3", [{"n": 1, "m": None}, {"n": 2, "m": 3}]),
        ("schemaEvolutionMode => 'none'", "n,m\n2,3", [{"n": 1}, {"n": 2}]),
        ("schemaEvolutionMode => 'failOnNewColumns'", "n,m\n2,3", None),
        ("mode => 'FAILFAST', schemaEvolutionMode => 'none'", "n\nx", None),
    ],
)
def test_later_files(yard, option, content, rows):
    tables = yard.sql_tables(f"CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing/*.csv', {option})")
    yard.land("a.csv", "n\n1")
    yard.update(*tables)
    yard.land("b.csv", content)
    assert any(o.status == "failed" for o in yard.update(*tables, may_fail=True).values()) == (rows is None)
    rescued = {} if "'none'" in option else {"_rescued_data": None}
    assert yard.rows("default.t") == [row | rescued for row in rows or [{"n": 1}]]


def test_files_read_without_stream_mirror_the_folder_and_keep_parquets_types(yard):
    tables = yard.sql_tables(
        "CREATE MATERIALIZED VIEW t AS SELECT f.*, _metadata.file_path p FROM read_files('landing/*.parquet') f"
    )
    for code in ("1", "22"):
        pq.write_table(pa.table({"code": [code], "x": [1.0]}), yard.land("a.parquet", ""))
        yard.update(*tables)
    assert yard.rows("default.t") == [{"code": "22", "x": 1.0, "_rescued_data": None, "p": "landing/a.parquet"}]


@pytest.mark.parametrize(
    ("statement", "columns", "rows"),
    [
        (
            "CREATE FLOW f AS AUTO CDC INTO t FROM stream(v) KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq "
            "COLUMNS * EXCEPT (op, seq) STORED AS SCD TYPE 2 TRACK HISTORY ON * EXCEPT (note)",
            "id n note __START_AT __END_AT",
            [("a", 1, "y", 1, 3), ("a", 2, "z", 3, None), ("b", 1, "x", 1, 2)],
        ),
        (
            "APPLY CHANGES INTO live.t FROM STREAM v KEYS (id) SEQUENCE BY STRUCT(seq, note) COLUMNS id, n",
            "id n",
            [("a", 2), ("b", None)],
        ),
    ],
    ids=["auto cdc", "apply changes"],
)
def test_change_flows(yard, statement, columns, rows):
    existing(
        yard, "default.src", id=[*"aaabb"], seq=[3, 1, 2, 1, 2], n=[2, 1, 1, 1, None], note=[*"zxyxx"], op=[*"UUUUD"]
    )
    view = "CREATE TEMPORARY VIEW v AS SELECT * FROM STREAM src"
    yard.update(*yard.sql_tables(f"{view}; CREATE OR REFRESH STREAMING TABLE t; {statement}"))
    assert yard.rows("default.t", columns) == rows
    assert list(yard.rows("default.t")[0]) == columns.split()


@pytest.fixture(scope="module")
def mixed(new_yard):
    """A SQL table with a CAST between two Python tables. Its second file does not fit the CAST."""
    yard = new_yard()
    yard.land("raw/a.csv", "n\n1")
    tables = yard.sql_tables("CREATE STREAMING TABLE silver.typed AS SELECT CAST(n AS INT) AS n FROM STREAM bronze.raw")
    pipeline = yard.bronze(), tables, silver("silver.typed")
    yard.update(*pipeline)
    rows = yard.rows("silver.clean")
    yard.land("raw/b.csv", "n\nfifty")
    return SimpleNamespace(rows=rows, failure=yard.failure(*pipeline))


def test_sql_and_python_read_each_other(mixed):
    assert mixed.rows == [{"n": 1}]


def test_a_failed_cast_names_the_value_and_the_remedy(mixed):
    assert "'fifty'" in mixed.failure.message
    assert "try_cast" in mixed.failure.message


@spark_only
def test_expressions_reach_spark_as_written(yard):
    existing(yard, "default.a", s=["a'b"], x=[1], y=[-2])
    query = r"""SELECT /*+ COALESCE(1) */ * EXCEPT (s, x), s = "a'b" AS q, r'\d' AS p, x::string AS c FROM STREAM a"""
    yard.update(*yard.sql_tables(f"CREATE STREAMING TABLE t AS {query}"))
    assert yard.rows("default.t") == [{"y": -2, "q": True, "p": r"\d", "c": "1"}]


STREAMING = "CREATE STREAMING TABLE t"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SET TIME ZONE 'UTC'", "SET TIME ZONE is not supported"),
        ("CREATE TABLE t (a INT)", "CREATE TABLE is not supported"),
        (f"{STREAMING} (a INT GENERATED ALWAYS AS (1))", "GENERATED ALWAYS"),
        (f"{STREAMING} (a VARIANT)", "The type VARIANT"),
        (f"{STREAMING} SCHEDULE EVERY 1 HOUR AS SELECT * FROM STREAM a", "SCHEDULE"),
        (f"{STREAMING} AS SELECT * FROM a", "reads no STREAM"),
        (f"{STREAMING}", "no flow fills it"),
        (f"{STREAMING} AS SELECT * FROM STREAM read_kinesis(a => 1)", r"read_kinesis\(\)"),
        (f"{STREAMING} AS SELECT * FROM read_kafka(subscribe => 'a')", "only as a stream"),
        (f"{STREAMING} AS SELECT AI_CLASSIFY(t, array('a')) FROM STREAM a", r"ai_classify\(\) can be run only on"),
        (f"{STREAMING} AS SELECT * FROM cloud_files('dbfs:/mnt/orders', 'csv')", "--path dbfs:/mnt/orders="),
        (f"{STREAMING} AS SELECT * FROM STREAM read_files('/Volumes/a/b/*.csv')", "--path /Volumes/a/b="),
        (f"{STREAMING} AS SELECT * FROM STREAM xml.`landing/a`", "'xml' is not supported"),
        (
            f"{STREAMING} AS SELECT * FROM STREAM read_files('a.csv', dateFormat => 'd')",
            "dateFormat => 'd' lacks a year",
        ),
        (f"{STREAMING} AS SELECT _metadata.owner FROM STREAM read_files('a.csv')", "_metadata.owner"),
        (f"{STREAMING} AS SELECT * FROM STREAM x.s.a JOIN y.s.a JOIN s.a", "s.a could be in the catalog x or y"),
        (f"{STREAMING} AS SELECT '${{p}}' FROM STREAM a", r"\$\{p\} has no value"),
        (f"{STREAMING} AS SELECT 'a FROM STREAM a", "never closed"),
        (f"{STREAMING} AS SELECT a b c FROM STREAM a", "cannot be parsed"),
        (f"{STREAMING} (CONSTRAINT c EXPECT (a) ON VIOLATION SKIP)", "expected DROP ROW or FAIL UPDATE"),
        ("CREATE FLOW f AS INSERT INTO u BY NAME SELECT * FROM STREAM a", "not a STREAMING TABLE"),
        ("CREATE MATERIALIZED VIEW m AS SELECT * FROM STREAM a", "cannot read a STREAM"),
        ("CREATE MATERIALIZED VIEW m AS SELECT * FROM `../a`", "not a table name"),
    ],
)
def test_what_is_not_supported_is_refused_with_file_and_line(yard, no_engine, sql, message):
    no_engine()
    with pytest.raises(ma.DefinitionError, match=f"pipeline.sql:3: .*{message}"):
        yard.sql_tables(f"CREATE LIVE TABLE fine AS SELECT 1; -- ${{unused}}\n\n{sql}")


@pytest.fixture(scope="module")
def tutorial(new_yard):
    yard = new_yard()
    yard.land("x/a.csv", "First Name,amt,d\nAnn,10,2024-01-01")
    yard.land("y/a.csv", "First Name,amt,d\nAnn,19.99,2024-01-02 10:30:00")
    tables = yard.sql_tables(
        """
        CREATE STREAMING TABLE t AS SELECT *, input_file_name() AS f FROM STREAM read_files('landing/x/*.csv');
        CREATE FLOW b AS INSERT INTO t BY NAME SELECT * FROM STREAM read_files('landing/y/*.csv');
        CREATE STREAMING TABLE latest;
        APPLY CHANGES INTO latest FROM STREAM t KEYS (`First Name`) SEQUENCE BY d COLUMNS * EXCEPT (_rescued_data, d, f)
        """
    )
    yard.update(*tables)
    return yard


def test_flows_of_different_types_are_widened(tutorial):
    assert [(amt, d.hour, f) for amt, d, f in tutorial.rows("default.t", "amt d f")] == [
        (10, 0, "landing/x/a.csv"),
        (19.99, 10, None),
    ]


def test_a_key_may_be_spelled_as_in_the_files_header(tutorial):
    assert tutorial.sql("SELECT `First Name`, amt FROM latest") == [{"first_name": "Ann", "amt": 19.99}]


def test_a_table_property_forbids_a_full_refresh(yard):
    sql = "CREATE STREAMING TABLE t TBLPROPERTIES (pipelines.reset.allowed = false) AS SELECT * FROM STREAM a"
    assert not yard.sql_tables(sql)[0].allow_full_refresh
