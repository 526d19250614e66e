"""Lakeflow's Python, as Databricks' guides write it."""

import json
import subprocess
import sys
import textwrap

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from harness import failed, spark_only

pytestmark = pytest.mark.on_spark

HEAD = """
import dlt
from pyspark import pipelines as dp
from pyspark.sql import functions as F

def landed(folder="a", format="csv"):
    reader = spark.readStream.format("cloudFiles").option("cloudFiles.format", format)
    return reader.option("cloudFiles.inferColumnTypes", True).load(f"/Volumes/raw/{folder}")
"""


def tables_of(yard, text, **settings):
    return yard.lakeflow_tables(HEAD + textwrap.dedent(text), **settings)


@pytest.fixture(scope="module")
def orders(new_yard):
    """A project with most constructs, after two deliveries."""
    yard = new_yard()
    yard.write("project/utilities/rules.py", "from pyspark.sql.functions import col\nPOSITIVE = col('n') > 0")
    text = """
        from utilities.rules import POSITIVE
        from pyspark.sql.functions import input_file_name

        @dlt.table(comment="As landed", table_properties={"quality": "bronze"})
        def raw():
            rows = landed()
            assert not rows.columns or rows.columns == ["Order Id", "n", "Seq", "op", "_rescued_data"]
            return rows.select("*", F.col("_metadata.file_name").alias("name")).withColumn("path", input_file_name())

        @dp.expect("small", "n < 5")
        @dp.table(name="main.shop.clean", partition_cols=["op"], cluster_by=["n"])
        @dp.expect_all_or_drop({"positive": POSITIVE & F.col("op").isin("U", "D")})
        def any_name():
            rows = spark.readStream.table("raw").withWatermark("Seq", "1 hour")
            return rows.select(rows["Order Id"].alias("id"), rows.n, rows.Seq, "op")

        @dlt.view
        def changes():
            return dlt.read_stream("shop.clean")

        for kind in (1, "2"):
            dlt.create_streaming_table(f"scd{kind}")
            dlt.apply_changes(
                target=f"scd{kind}", source="changes", keys=[F.col("id")], sequence_by=F.struct("Seq", "n"),
                apply_as_deletes=F.expr("op = 'D'"), except_column_list=["op"], stored_as_scd_type=kind,
            )

        names = spark.createDataFrame([(1, "one"), (2, "two")], "id INT, word STRING")

        known = {"known": "word IS NOT NULL"}
        dp.create_streaming_table("named", schema="id BIGINT, word STRING", expect_all_or_drop=known)

        @dp.append_flow(target="named")
        def joined():
            return spark.readStream.table("shop.clean").join(names, "id", "left")

        @dp.append_flow(target="named", once=True)
        def backfill():
            return spark.range(1).selectExpr("id", "'zero' AS word")

        @dp.materialized_view
        def total():
            dlt.read("scd1").createOrReplaceTempView("latest")
            return spark.sql(f"SELECT sum(n) * {spark.conf.get('factor')} AS n FROM latest JOIN LIVE.named USING (id)")

        @dp.table
        def firsts():
            return landed().dropDuplicates(["Order Id"]).select("n")

        @dp.table
        def counts():
            return spark.readStream.table("raw").groupBy("op").count()
    """
    yard.land("a/1.csv", "Order Id,n,Seq,op\n1,9,1,U\n2,-1,1,U\n3,1,1,U")
    yard.update(*tables_of(yard, text, parameters={"factor": 10}))
    yard.land("a/2.csv", "Order Id,n,Seq,op\n1,2,2,U\n3,1,2,D")
    yard.outcomes = yard.update(*tables_of(yard, text, parameters={"factor": 10}))
    yard.text = text
    return yard


def test_a_function_that_reads_a_stream_gets_only_new_rows(orders):
    assert [orders.outcomes[name].rows_read for name in ("default.raw", "shop.clean", "default.named")] == [2, 2, 2]


def test_metadata_names_the_file_and_is_no_column(orders):
    row = orders.rows("default.raw")[0]
    assert list(row) == ["order_id", "n", "Seq", "op", "_rescued_data", "name", "path"]
    assert row["name"] == "2.csv"
    assert row["path"] == str(orders.folder / "landing/a/2.csv")


def test_quarantine_holds_the_source_row(orders):
    assert orders.rows("shop.clean_quarantine", "n name _broken_rules") == [(-1, "1.csv", ["positive"])]


def test_expectations_work_above_and_below_the_tables_decorator(orders):
    assert [result.name for result in orders.outcomes["shop.clean"].results[:2]] == ["small", "positive"]


def test_change_flows_made_in_a_loop(orders):
    assert orders.rows("default.scd1", "id n") == [(1, 2)]
    assert orders.rows("default.scd2", "id n") == [(1, 2), (1, 9), (3, 1)]


def test_flows_fill_one_table_and_may_use_a_frame_of_the_file(orders):
    assert orders.rows("default.named", "word") == ["one", "one", "zero"]
    assert orders.rows("default.named_quarantine", "id") == [3, 3]


def test_sql_reads_tables_temporary_views_and_parameters(orders):
    assert orders.rows("default.total", "n") == [40]


def test_of_duplicates_the_first_to_arrive_stays(orders):
    assert orders.rows("default.firsts", "n") == [-1, 1, 9]


def test_an_aggregate_of_a_stream_covers_all_its_rows(orders):
    assert orders.rows("default.counts", "op count") == [("D", 1), ("U", 4)]


def test_loading_and_an_idle_run_start_no_engine(orders, no_engine):
    no_engine()
    outcomes = orders.update(*tables_of(orders, orders.text, parameters={"factor": 10}))
    assert {outcome.status for outcome in outcomes.values()} == {"unchanged"}


def test_a_parameter_or_a_helper_changes_only_the_tables_that_use_it(yard):
    def digests(factor, word):
        yard.write("project/helper.py", f"def word():\n    return {word!r}")
        text = """
            import helper
            dlt.table(name="a")(lambda: spark.range(int(spark.conf.get("factor"))))
            dlt.table(name="b")(lambda: spark.range(1).select(F.lit(helper.word())))
        """
        return [table.flows[0].query.fingerprint() for table in tables_of(yard, text, parameters={"factor": factor})]

    (a, b), (a_2, b_2), (a_3, b_3) = digests(1, "x"), digests(2, "x"), digests(1, "y")
    assert a != a_2
    assert b == b_2
    assert a == a_3
    assert b != b_3


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", "[spark.conf.get('n') for _ in spark.table('e').columns] and None or spark.table('e')"),
        ("", "reduce(DataFrame.unionByName, [spark.table('e')] * 2).limit(int(spark.conf.get('n')))"),
        ("spark.table('e').filter('id = {n}').createOrReplaceTempView('v')", "spark.sql('SELECT id FROM v')"),
        ("spark.createDataFrame([({n},)], 'id INT').createOrReplaceTempView('v')", "spark.table('v')"),
        ("rows = spark.createDataFrame(data=[({n},)], schema='id INT')", "rows"),
        ("rows = spark.range(start={n})", "rows"),
        ("columns = [F.upper(F.udf(lambda _: '{n}')('id')).alias('v')]", "spark.table('e').select(*columns)"),
        ("rows = spark.table('e').select(F.udf(lambda _: '{n}')('id'))", "rows"),
        ("rows = spark.table('e').mapInPandas(lambda rows: rows[:{n}], 'id INT')", "rows"),
    ],
)
def test_a_change_is_noticed_however_it_reaches_the_function(yard, top, body):
    def fingerprint(n):
        imports = "from functools import reduce\nfrom pyspark.sql import DataFrame"
        text = f"{imports}\n{top.format(n=n)}\ndlt.table(name='t')(lambda: {body})"
        (table,) = tables_of(yard, text, parameters={} if top else {"n": n})
        return table.flows[0].query.fingerprint()

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)
    assert not fingerprint(1).unknown_dependency


def test_steps_are_seen_after_a_look_at_the_columns_or_a_call_on_the_class(yard):
    yard.land("a/1.csv", "id,n\n1,5\n1,6\n2,7")
    text = """
        from functools import reduce
        from pyspark.sql import DataFrame

        dlt.table(name="raw")(landed)

        @dlt.table
        def firsts() -> DataFrame | None:
            rows = dlt.read_stream("raw")
            return rows.dropDuplicates(["id"]) if isinstance(rows, DataFrame) and "id" in rows.columns else rows

        @dlt.table
        def sums():
            rows = reduce(DataFrame.unionByName, [dlt.read_stream("raw"), dlt.read_stream("raw")])
            sums = rows.groupBy(rows.columns[0]).agg(F.sum("n").cast(rows.schema["n"].dataType).alias("total"))
            return sums.join(dlt.read("firsts"), "id")
    """
    yard.update(*tables_of(yard, text))
    assert yard.rows("default.sums", "id n total") == [(1, 5, 22), (2, 7, 14)]


@spark_only
def test_check_does_not_fail_a_function_for_the_rows_that_it_lacks(yard):
    yard.land("a/1.csv", "id\n1")
    text = """
        dlt.table(name="raw")(landed)
        dlt.table(name="share")(lambda: dlt.read("raw").select((F.lit(1) / dlt.read("raw").count()).alias("share")))
    """
    tables_of(yard, text)
    checked = yard.cli("check", yard.folder / "project", "--path", f"/Volumes/raw={yard.folder / 'landing'}")
    assert checked.exit_code == 0, checked.output


def test_a_fresh_process_loads_a_project_without_java_and_leaves_its_imports_alone(yard):
    tables_of(yard, "LIMIT = F.col('n') < 5\ndlt.table(name='t')(lambda: landed().filter(LIMIT))")
    script = """
        import sys, pyspark, medallion_assets as ma
        assert ma.load_lakeflow("project", paths={"/Volumes/raw": "landing"})
        from pyspark import pipelines
        assert "dlt" not in sys.modules
        assert not hasattr(pipelines, "expect")
        assert pyspark.SparkContext._gateway is None
    """
    subprocess.run([sys.executable, yard.write("main.py", script)], check=True)


@spark_only
def test_udfs_of_the_projects_own_modules_serve_python_and_sql(yard):
    yard.write("project/utilities/text.py", "def shout(text):\n    return text.upper()")
    yard.write("project/more.sql", "CREATE LIVE TABLE u AS SELECT shout(word) || t.loud AS loud FROM t")
    text = """
        import pandas as pd
        from utilities import text
        spark.udf.register("shout", lambda word: text.shout(word))

        @F.udf("string")
        def twice(word):
            return text.shout(word) * 2

        @F.pandas_udf("size: int")
        def measured(words: pd.Series) -> pd.DataFrame:
            return pd.DataFrame({"size": words.str.len()})

        @dlt.table
        def t():
            return landed().withColumn("loud", twice("word")).withColumn("size", measured("word").size)
    """
    yard.land("a/1.csv", "word\nhi")
    yard.update(*tables_of(yard, text))
    assert yard.rows("default.t", "size") == [2]
    assert yard.rows("default.u", "loud") == ["HIHIHI"]


def test_batch_reads_of_files_and_delta_paths(yard):
    yard.land("a.csv", "Name,n\nx,1")
    yard.land("b.json", '{"n": 1}')
    write_deltalake(yard.folder / "landing/c", pa.table({"n": [1]}))
    text = """
        dlt.table(name="text")(lambda: spark.read.csv("/Volumes/raw/a.csv", header=True))
        dlt.table(name="typed")(lambda: spark.read.csv("dbfs:/Volumes/raw/a.csv", "a STRING, b INT", header=False))
        dlt.table(name="json")(lambda: spark.read.json("/Volumes/raw/b.json").select("*", "_metadata"))
        dlt.table(name="delta")(lambda: spark.read.format("delta").load("/Volumes/raw/c"))
    """
    yard.update(*tables_of(yard, text))
    assert yard.rows("default.text") == [{"Name": "x", "n": "1"}]
    assert yard.rows("default.typed", "b") == [1, None]
    assert [(row["n"], row["_metadata"]["file_name"]) for row in yard.rows("default.json")] == [(1, "b.json")]
    assert yard.rows("default.delta") == [{"n": 1}]


def test_tables_can_be_declared_by_widgets_and_listings(yard):
    yard.land("one/1.csv", "n\n1")
    yard.land("two/1.csv", "n\n2")
    text = """
        dbutils.widgets.text("prefix", "p")
        for entry in dbutils.fs.ls("/Volumes/raw"):
            name = entry.name.strip("/")
            dlt.table(name=f"{dbutils.widgets.get('prefix')}_{name}")(lambda name=name: landed(name))
    """
    assert [table.name for table in tables_of(yard, text)] == ["default.p_one", "default.p_two"]
    assert tables_of(yard, text, parameters={"prefix": "q"})[0].name == "default.q_one"


def test_expectations_can_be_kept_in_a_table_and_are_cached(yard, no_engine):
    write_deltalake(
        yard.lake / "config/rules", pa.table({"name": ["a", "b"], "sql": ["n > 1", "n > 5"], "tag": ["x", "y"]})
    )
    yard.land("a/1.csv", "n\n1\n2")
    text = """
        def rules(tag):
            return {row["name"]: row.sql for row in spark.table("config.rules").filter(F.col("tag") == tag).collect()}

        dlt.table(name="t")(dlt.expect_all_or_drop(rules("x"))(dlt.expect_all(rules("y"))(landed)))
    """
    assert failed(yard.update(*tables_of(yard, text))["default.t"]) == {"a": 1, "b": 2}
    write_deltalake(yard.lake / "config/rules", pa.table({"name": ["c"], "sql": ["true"], "tag": ["x"]}), mode="append")
    tables_of(yard, text)
    no_engine()
    assert sorted(rule.name for rule in tables_of(yard, text)[0].rules) == ["a", "b", "c"]


def test_a_function_may_look_at_rows_before_it_reads_on(yard):
    write_deltalake(yard.lake / "src/a", pa.table({"n": [1, 2]}))
    write_deltalake(yard.lake / "src/b", pa.table({"n": [1, 2, 3]}))
    text = """
        @dlt.table
        def t():
            most = spark.table("src.a").agg(F.max("n")).collect()[0][0]
            return spark.table("src.b").filter(F.col("n") > most - 1)
    """
    yard.update(*tables_of(yard, text))
    assert yard.rows("default.t", "n") == [2, 3]


def test_notebooks_and_files_that_are_no_part_of_it(yard):
    def notebook(name, language, *cells):
        cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
        metadata = {"application/vnd.databricks.v1+notebook": {"language": language}}
        yard.write(f"project/{name}.ipynb", json.dumps({"cells": cells, "metadata": metadata}))

    notebook(
        "a", "python", "%pip install x", "import dlt", "%sql\nSELECT 1", "@dlt.table\ndef a():\n  return spark.range(2)"
    )
    notebook(
        "b", "sql", "%md\n# Title", "CREATE LIVE TABLE b AS SELECT * FROM a -- all", "CREATE LIVE TABLE c AS SELECT 1"
    )
    yard.write("project/generate.py", "raise SystemExit")
    yard.write("project/hub.py", "import dlt\ndlt.pipeline().run([])")
    yard.write("project/factory/make.py", "import dlt\ndef make(name):\n  dlt.table(name=name)(lambda: dlt.read('a'))")
    yard.write("project/uses.py", "from factory.make import make\nmake('d')")
    tables = yard.lakeflow_tables()
    assert sorted(table.name[-1] for table in tables) == ["a", "b", "c", "d"]
    yard.update(*[table for table in tables if table.name != "default.c"])
    assert yard.rows("default.b", "id") == yard.rows("default.d", "id") == [0, 1]


def test_check_lists_every_problem_with_its_line(yard):
    yard.write(
        "project/a.py",
        """\
        import dlt, mlflow
        import dlt
        events = spark.readStream.format("kinesis").load()
        dlt.create_sink("out", "kafka")
        dlt.table(name="a")(lambda: events)
        dlt.table(name="b")(lambda: spark.range(1).selectExpr("ai_gen('x')"))
        dlt.table(name="c")(lambda: spark.read.csv("/Volumes/main/raw"))
        dlt.table(name="d")(lambda: dlt.read_stream("b").union(dlt.read_stream("c")).dropDuplicates(["n"]))
        dlt.table(name="e")(lambda: spark.range(1).select("nope"))
        """,
    )
    yard.write(
        "project/b.sql", "CREATE LIVE TABLE f AS SELECT * FROM read_kinesis();\nCREATE LIVE TABLE g AS SELECT ${x}"
    )
    done = yard.cli("check", yard.folder / "project")
    assert done.exit_code == 2
    for problem in [
        "a.py:1: mlflow",
        "a.py:3: The source 'kinesis'",
        "a.py:4: dlt.create_sink",
        "a.py:6: ai_gen()",
        "a.py:7: /Volumes/main/raw is on Databricks",
        "a.py:8: default.d drops duplicates after a union",
        "default.e (a.py:9)",
        "b.sql:1: read_kinesis()",
        "b.sql:2: the parameter ${x}",
    ]:
        assert problem in done.stderr
    assert "NameError" not in done.stderr


def test_a_read_that_depends_on_rows_is_named(yard):
    write_deltalake(yard.lake / "src/a", pa.table({"n": [1]}))
    text = "dlt.table(name='t')(lambda: spark.table('src.b') if spark.table('src.a').dtypes else spark.range(1))"
    assert "Read it at the start of the function" in yard.failure(*tables_of(yard, text)).message


@pytest.mark.parametrize(
    ("column", "sql"),
    [
        ("(F.col('a b') != 1) | ~F.col('s.x').isNull()", "(NOT (`a b` = 1)) OR (NOT (s.x IS NULL))"),
        ("F.col('n').between(-1, 2)", "(n >= (-1)) AND (n <= 2)"),
        ("F.length(F.col('t').cast('string')).isin(1, 2)", "length(CAST(t AS string)) IN (1, 2)"),
        (
            "F.when(F.col('t').rlike(\"it's\"), True).otherwise(F.expr('a OR b'))",
            "CASE WHEN t RLIKE 'it\\u0027s' THEN TRUE ELSE (a OR b) END",
        ),
    ],
)
def test_a_column_becomes_sql(yard, column, sql):
    (table,) = tables_of(yard, f"dlt.table(name='t')(dlt.expect('c', {column})(landed))")
    assert table.rules[0].condition == sql


def test_an_unknown_argument_is_refused(yard):
    with pytest.raises(ma.DefinitionError, match=r"pipeline.py:\d+: The argument row_filter is not supported"):
        tables_of(yard, "dlt.table(name='t', row_filter='x')(landed)")
