"""Which table a name with a catalog means, in a pipeline and in the lake."""

import pytest

import medallion_assets as ma
from medallion_assets.model.graph import Pipeline
from medallion_resources.delta.layout.names import TableNames

LAYERS = """
    CREATE STREAMING TABLE bronze.sales.orders AS SELECT * FROM STREAM read_files('landing/*.csv');
    CREATE STREAMING TABLE silver.sales.orders (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW)
      AS SELECT * FROM STREAM bronze.sales.orders;
    CREATE MATERIALIZED VIEW gold.sales.total AS SELECT sum(n) AS n FROM silver.sales.orders;
    CREATE MATERIALIZED VIEW gold.sales.held AS SELECT count(*) AS n FROM silver.sales.orders_quarantine;
"""
# `s.a` and `s.b` were stored before the lake told catalogs apart, and `s.new` was not.
OLD_LAKE = TableNames({}, "first", {"s.a": "second", "s.b": None}, outside=["far"])


@pytest.mark.parametrize(
    ("name", "full_name"),
    [
        ("first.s.new", "s.new"),
        ("second.s.new", "second.s.new"),
        ("second.s.a", "s.a"),
        ("second.s.a_quarantine", "s.a_quarantine"),
        ("second.s.a._changes", "s.a._changes"),
        ("first.s.a", "first.s.a"),
        ("third.s.b", "s.b"),
        ("far.s.b", "far.s.b"),
    ],
)
def test_full_names(name, full_name):
    assert OLD_LAKE.full_name(name) == full_name


@pytest.mark.parametrize("table", ["s.new", "first.s.a", "second.s.new"])
@pytest.mark.parametrize("name", ["s.a", "s.b", "s.new", "first.s.a", "second.s.new"])
def test_a_name_in_a_state_means_the_same_table_when_it_is_read_back(table, name):
    assert OLD_LAKE.as_read_from(table, 0, OLD_LAKE.as_stored_in(table, name)) == name


def test_a_table_that_a_pipeline_does_not_use_gets_a_name_that_cannot_mean_its_own():
    names = TableNames({"gold.total": "prod"}, "stage")
    assert names.full_name(names.local_name("gold.total")) == "gold.total"


@pytest.fixture(scope="module")
def layers(new_yard):
    yard = new_yard()
    yard.land("a.csv", "n\n1\n2\n-1")
    done = yard.cli("run", yard.write("pipeline.sql", LAYERS), "--lake", yard.lake)
    assert done.exit_code == 0, done.output
    return yard


def test_one_name_can_be_in_a_catalog_for_each_layer(layers):
    assert layers.rows("sales.orders", "n") == [-1, 1, 2]
    assert layers.rows("silver.sales.orders", "n") == [1, 2]
    assert layers.rows("gold.sales.total", "n") == [3]


def test_a_quarantine_is_in_its_tables_catalog(layers):
    assert layers.path("silver.sales.orders_quarantine").is_relative_to(layers.lake / "_restricted/_catalogs/silver")
    assert layers.rows("gold.sales.held", "n") == [1]


def test_an_asset_key_has_the_catalog_only_where_it_is_needed(layers):
    keys = {node.table.key.to_user_string() for node in Pipeline(layers.sql_tables(LAYERS)).nodes.values()}
    assert keys == {
        "bronze/sales/orders_files",
        "bronze/sales/orders",
        "silver/sales/orders",
        "sales/total",
        "sales/held",
    }


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ("total", "sales.total"),
        ("Gold.Sales.Total", "sales.total"),
        ("silver/sales/orders", "silver.sales.orders"),
        ("silver.sales.orders_quarantine", "silver.sales.orders"),
    ],
)
def test_a_table_is_found_with_or_without_its_catalog(layers, given, found):
    assert Pipeline(layers.sql_tables(LAYERS)).find(given).name == found


@pytest.mark.parametrize(("given", "problem"), [("sales.orders", "could be"), ("other.sales.total", "has no table")])
def test_a_name_that_fits_several_tables_or_none_is_refused(layers, given, problem):
    with pytest.raises(ma.DefinitionError, match=problem):
        Pipeline(layers.sql_tables(LAYERS)).find(given)


@pytest.mark.parametrize("command", ["check", "status", "maintain"])
def test_commands_take_names_of_three_parts(layers, command):
    done = layers.cli(command, layers.folder / "pipeline.sql", "--lake", layers.lake)
    assert done.exit_code == 0, done.output


def test_the_console_lists_and_reads_all_catalogs(layers):
    listed = {row["name"] for row in layers.sql("SHOW TABLES")}
    assert {"sales.orders", "silver.sales.orders", "silver.sales.orders_quarantine", "gold.sales.total"} <= listed
    assert layers.sql("USE CATALOG Silver; SELECT count(*) AS n FROM sales.orders") == [{"n": 2}]


def test_the_first_catalog_that_the_console_writes_is_the_lake_itself(yard):
    yard.sql("DROP TABLE IF EXISTS typo.s.t; CREATE TABLE a.s.t AS SELECT 1 AS n; CREATE TABLE b.s.t (n INT)")
    yard.sql("INSERT INTO b.s.t SELECT n + 1 FROM a.s.t")
    assert yard.rows("s.t", "n") == [1]
    assert yard.rows("b.s.t", "n") == [2]


def test_use_catalog_holds_for_the_rest_of_its_file(yard):
    yard.write(
        "project/a.py",
        """
        import dlt
        dlt.table(name="main.s.before")(lambda: spark.table("s.input"))
        dlt.view(name="passing")(lambda: spark.range(1))
        spark.sql("USE CATALOG hr")
        dlt.table(name="s.after")(lambda: spark.table("s.staff").union(spark.table("passing")))
        """,
    )
    yard.write("project/b.py", 'import dlt\ndlt.table(name="s.next_file")(lambda: spark.range(1))')
    yard.write("project/c.sql", "USE CATALOG parks; CREATE VIEW s.in_sql AS SELECT * FROM passing")
    assert Pipeline(yard.lakeflow_tables()).catalogs == {
        "s.before": "main",
        "s.input": None,
        "s.after": "hr",
        "s.staff": "hr",
        "s.next_file": None,
        "s.in_sql": "parks",
    }


def test_a_function_and_a_lookup_read_the_catalogs_that_they_name(yard):
    yard.sql("CREATE TABLE a.s.t AS SELECT 1 AS n; CREATE TABLE b.s.t AS SELECT 20 AS n")
    tables = yard.lakeflow_tables(
        """
        import dlt
        spark.sql("USE CATALOG b")
        factor = spark.table("s.t").first().n
        @dlt.table(name="s.out")
        def out():
            return spark.table("s.t").union(spark.table("a.s.t").selectExpr(f"-n * {factor} AS n"))
        """
    )
    yard.update(*tables)
    assert yard.rows("b.s.out", "n") == [-20, 20]


def test_a_lookup_cannot_read_the_first_catalog_where_the_project_means_another(yard):
    yard.sql("CREATE TABLE a.s.t AS SELECT 1 AS n; CREATE TABLE b.s.t AS SELECT 20 AS n")
    code = 'import dlt\nspark.table("s.t").count()\ndlt.table(name="s.out")(lambda: spark.table("b.s.t"))'
    with pytest.raises(ma.DefinitionError, match=r"pipeline\.py:2: .* write s\.t as b\.s\.t"):
        yard.lakeflow_tables(code)


def test_a_catalog_is_no_part_of_a_definition(yard):
    code = 'import dlt\nrows = spark.table("{0}s.t")\ndlt.table(name="{0}s.out")(lambda: rows)'
    without, with_catalog = (Pipeline(yard.lakeflow_tables(code.format(each))) for each in ("", "main."))
    assert without.nodes["s.out"].fingerprint == with_catalog.nodes["s.out"].fingerprint


def test_two_projects_cannot_mean_different_tables_by_one_name(yard):
    first = yard.sql_tables("CREATE VIEW a.s.t AS SELECT 1")
    second = yard.sql_tables("CREATE VIEW b.s.u AS SELECT * FROM b.s.t")
    with pytest.raises(ma.DefinitionError, match=r"s\.t means a table of the catalog a, and also one of b"):
        Pipeline([*first, *second])


def test_two_spellings_of_one_table_are_refused(yard):
    code = """
        import medallion_assets as ma
        defs = ma.definitions([ma.gold(inputs=["Main.gold.t"], name="t")(lambda rows: rows)])
    """
    done = yard.cli("run", yard.write("pipeline.py", code))
    assert done.exit_code == 2
    assert "gold.t and main.gold.t are the same table" in done.stderr


@pytest.mark.parametrize("name", ["a/b.s.t", "_restricted.s.t", "_lake.s.t", "c.medallion.t", "a.b.c.d"])
def test_a_name_that_cannot_be_a_folder_is_refused(name):
    with pytest.raises(ma.DefinitionError, match=r"is not a table name|cannot be a catalog|holds the rule history"):
        ma.bronze(name, ma.Files("landing"))
