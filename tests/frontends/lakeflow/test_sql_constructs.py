"""Lakeflow SQL beyond CREATE: settings, files by path, JSON paths, keys and the columns that files bring."""

import json

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from harness import failed, spark_only

pytestmark = pytest.mark.on_spark


def rows_of(yard, sql, columns=None, **settings):
    yard.update(*yard.sql_tables(sql, **settings))
    return yard.rows("default.t", columns)


@pytest.mark.parametrize(
    ("source", "row"), [("json.`landing/a.json`", {"n": 1}), ("csv.`landing/a.csv`", {"c0": "1", "c1": "x"})]
)
def test_files_can_be_named_by_their_format(yard, source, row):
    yard.land("a.json", '{"n": 1}')
    yard.land("a.csv", "1,x")
    assert rows_of(yard, f"CREATE MATERIALIZED VIEW t AS SELECT * FROM {source}") == [row]


def test_a_delta_table_is_streamed_from_its_path(yard):
    sql = "CREATE STREAMING TABLE t AS SELECT * FROM STREAM delta.`elsewhere/events`"
    for n in (1, 2):
        write_deltalake(yard.folder / "elsewhere/events", pa.table({"n": [n]}), mode="append")
        assert yard.update(*yard.sql_tables(sql))["default.t"].rows_read == 1
    assert yard.rows("default.t", "n") == [1, 2]


@pytest.mark.parametrize(("parameters", "value"), [({}, "a/b"), ({"root": "mine"}, "mine/b")])
def test_set_gives_a_value_unless_a_parameter_does(yard, parameters, value):
    sql = "SET root = 'a'; SET deep.path=${root}/b; CREATE LIVE TABLE t AS SELECT '${deep.path}' AS p"
    assert rows_of(yard, sql, "p", parameters=parameters) == [value]


def test_use_holds_for_the_rest_of_its_file_and_a_view_is_found_from_any_schema(yard):
    yard.write("sql/a.sql", "USE CATALOG c; USE SCHEMA s; CREATE VIEW stored AS SELECT * FROM passing")
    yard.write("sql/b.sql", "CREATE TEMPORARY VIEW passing AS SELECT 1 AS n; CREATE VIEW t AS SELECT * FROM s.stored")
    yard.update(*ma.load_sql(yard.folder / "sql"))
    assert yard.rows("s.stored", "n") == yard.rows("default.t", "n") == [1]


CAST = "CREATE STREAMING TABLE {} AS SELECT CAST(year AS INT) AS y FROM STREAM cloud_files('landing', 'csv');"


@spark_only
def test_ansi_mode_is_off_only_for_the_tables_after_its_set(yard):
    yard.land("a.csv", "year\n2015.0")
    message = yard.failure(
        *yard.sql_tables(CAST.format("before") + "SET spark.sql.ansi.enabled = false;" + CAST.format("t"))
    ).message
    assert yard.rows("default.t", "y") == [2015]
    assert message.startswith("default.before")
    assert "It was in CAST(year AS INT)." in message
    assert "spark.sql.ansi.enabled=false" in message
    assert yard.context().engine.spark.conf.get("spark.sql.ansi.enabled") == "true"


@spark_only
def test_json_paths(yard):
    document = json.dumps({"Owner": {"name": "Ann", "pets": [{"age": 3}]}, "a b": None, "$x": 1.5})
    paths = "s.j:owner:NAME AS a, j:owner.pets[0].age::int AS b, j:['$x'] AS c, j:['owner'] AS d, j:`a b` AS e"
    sql = f"CREATE LIVE TABLE t AS SELECT {paths}, CAST(NULL AS STRUCT<n:INT>) AS f FROM (SELECT '{document}' AS j) s"
    assert rows_of(yard, sql, "a b c d e f") == [("Ann", 3, "1.5", None, None, None)]


def test_a_foreign_key_warns(yard):
    tables = yard.sql_tables("""
        CREATE LIVE TABLE sites (id INT PRIMARY KEY, parent INT REFERENCES sites) AS SELECT 1 AS id, 5 AS parent;
        CREATE LIVE TABLE t (site INT FOREIGN KEY REFERENCES main.default.sites,
          CONSTRAINT far FOREIGN KEY (site) REFERENCES other.t (id))
        AS SELECT explode(array(1, 2)) AS site
    """)
    assert failed(yard.update(*tables)["default.t"]) == {"site_foreign_key": 1}
    assert yard.rows("default.t", "site") == [1, 2]


def test_metadata_has_a_files_size(yard):
    yard.land("a.json", '{"n": 1}\n{"n": 2}')
    fields = "_metadata.file_size AS size, _metadata.row_index AS index"
    sql = f"CREATE STREAMING TABLE t AS SELECT n, {fields} FROM cloud_files('landing', 'json')"
    assert rows_of(yard, sql) == [{"n": "1", "size": 17, "index": 0}, {"n": "2", "size": 17, "index": 1}]


def test_new_columns_are_rescued(yard):
    sql = (
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing/*.csv', schemaEvolutionMode => 'rescue')"
    )
    yard.land("a.csv", "n\n1")
    rows_of(yard, sql)
    yard.land("b.csv", "n,New One\n2,x\n3,")
    rescued = '{"New One":"x","_file_path":"landing/b.csv"}'
    assert rows_of(yard, sql, "n _rescued_data") == [(1, None), (2, rescued), (3, None)]


def test_types_come_from_all_files_of_the_first_load(yard):
    yard.land("a.csv", "n\n10")
    yard.land("b.csv", "n\n9.5")
    assert rows_of(yard, "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing/*.csv')", "n") == [
        10,
        9.5,
    ]


def test_an_expectation_may_use_the_querys_alias(yard):
    sql = """CREATE LIVE TABLE t (CONSTRAINT c EXPECT (e.city != 'x') ON VIOLATION DROP ROW)
        AS SELECT e.city FROM (SELECT explode(array('x', 'y')) AS city) e"""
    assert rows_of(yard, sql, "city") == ["y"]


def test_check_goes_as_far_as_it_can_before_any_file_has_landed(yard):
    path = yard.write(
        "pipeline.sql", "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('none', format => 'csv')"
    )
    done = yard.cli("check", path)
    assert done.exit_code == 0
    assert "checked in part" in done.stdout


def test_a_name_that_delta_does_not_allow_is_stored_cleaned_and_read_as_it_was_given(yard):
    tables = yard.sql_tables("""
        CREATE LIVE TABLE t (CONSTRAINT c EXPECT (`Order Id` > 0)) AS SELECT 7 AS `Order Id`, 1 AS `count(1)`;
        CREATE LIVE TABLE u AS SELECT `count(1)` + `Order Id` AS n FROM t
    """)
    yard.update(
        *tables, ma.gold(inputs=["default.t"], name="mine")(lambda rows: rows.select(rows["Order Id"].alias("n")))
    )
    assert yard.rows("default.t") == [{"order_id": 7, "count_1": 1}]
    assert yard.rows("default.u", "n") == [8]
    assert yard.rows("gold.mine", "n") == [7]
    assert yard.cli("check", yard.folder / "pipeline.sql").exit_code == 0
