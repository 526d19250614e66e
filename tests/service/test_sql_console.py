import shutil

import pytest

import medallion_assets as ma
from harness import silver

pytestmark = pytest.mark.on_spark


@pytest.fixture(scope="module")
def filled(new_yard):
    yard = new_yard()
    yard.sql("CREATE TABLE t (id INT NOT NULL, n DECIMAL(20, 2), s VARCHAR(3), CONSTRAINT pk PRIMARY KEY (id))")
    yard.sql("INSERT INTO t VALUES (1, 1.5, 'a;b'), ('100', NULL, NULL); INSERT INTO t (id) SELECT max(id) + 1 FROM t")
    return yard


@pytest.fixture
def filled_copy(filled, yard):
    """For the tests that change the lake."""
    shutil.copytree(filled.lake, yard.lake)
    return yard


def test_inserted_values_take_their_columns_types(filled):
    assert filled.sql("SELECT * FROM lake.default.T ORDER BY id") == [
        {"id": 1, "n": 1.5, "s": "a;b"},
        {"id": 100, "n": None, "s": None},
        {"id": 101, "n": None, "s": None},
    ]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("INSERT INTO t VALUES (2, 1, 'a'), ('fifty', 1, 'a')", "'fifty'"),
        ("INSERT INTO t (id, extra) VALUES (2, 1)", "no column 'extra'"),
        ("INSERT INTO t VALUES (2, 1)", "takes 3 columns"),
        ("INSERT INTO t VALUES (2, 1, 'a'), (NULL, 1, 'a')", "id NOT NULL"),
        ("INSERT INTO t VALUES (2, 1, 'long')", "s_length"),
        ("CREATE TABLE t (a INT)", "exists already"),
        ("SELECT * FROM tt", "Did you mean 'default.t'?"),
    ],
)
def test_a_statement_that_does_not_fit_is_refused_and_changes_nothing(filled, statement, cause):
    before = filled.versions()
    assert cause in filled.sql(statement, status=1)
    assert filled.versions() == before


def test_a_primary_key_is_recorded(filled):
    assert filled.delta("default.t").metadata().configuration["medallion.primaryKey.pk"] == "id"


def test_update_is_not_supported(filled):
    assert "UPDATE t is not supported" in filled.sql("UPDATE t SET id = 1", status=2)


def test_text_and_null_may_be_inserted_as_dates(yard):
    assert yard.sql("CREATE TABLE d (d DATE); INSERT INTO d VALUES ('2024-01-01'), (NULL); DROP TABLE d") == []
    assert yard.sql("SHOW TABLES") == []


def test_a_replaced_table_loses_its_columns_and_constraints(filled_copy):
    statements = "CREATE OR REPLACE TABLE t AS SELECT * FROM VALUES ('long') AS v(s); SELECT * FROM t"
    assert filled_copy.sql(statements) == [{"s": "long"}]


def test_a_dropped_table_is_gone(filled_copy):
    assert filled_copy.sql("DROP TABLE t; DROP TABLE IF EXISTS t; SHOW TABLES") == []


@pytest.fixture(scope="module")
def piped(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "n,s\n1,a\n-1,b")
    yard.update(silver(yard.bronze(), ma.expect_or_drop("positive", "N > 0"), schema="N INT, s STRING"))
    return yard


def test_a_star_on_bronze_gives_the_files_columns_and_where_each_row_came_from(piped):
    assert list(piped.sql("SELECT * FROM bronze.raw")[0]) == [
        "n",
        "s",
        "source_file_path",
        "source_file_modified_at",
        "ingested_at",
    ]


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO silver.clean VALUES (1, 'a')",
        "DROP TABLE silver.clean_quarantine",
        "CREATE OR REPLACE TABLE bronze.raw (a INT)",
    ],
)
def test_a_pipelines_tables_cannot_be_changed(piped, statement):
    assert "kept by a pipeline" in piped.sql(statement, status=1)
