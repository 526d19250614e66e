"""PySpark's private parts for plans, Columns and UDFs. A failure here means that an upgrade has changed one."""

import datetime
import json
import os
import subprocess
import sys

import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality import connect_columns, connect_internals, pyspark_internals
from medallion_quality.connect_internals import proto


@pytest.fixture
def classic(spark):
    if os.environ.get("MEDALLION_ENGINE", "spark") != "spark":
        pytest.skip("It needs classic Spark.")
    return spark


@pytest.fixture
def connect(spark):
    if os.environ.get("MEDALLION_ENGINE", "spark") == "spark":
        pytest.skip("It needs Spark Connect or Sail.")
    return spark


@pytest.fixture
def no_session():
    with connect_internals.without_session({"int": T.IntegerType()}.__getitem__):
        yield


def run_alone(script):
    """Run a script in a new process, in which PySpark has no session and has not been patched."""
    environment = {name: value for name, value in os.environ.items() if name != "SPARK_CONNECT_MODE_ENABLED"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)


@pytest.mark.on_spark
def test_a_classic_session_and_its_frames_are_recognised(classic):
    assert pyspark_internals.is_classic(classic)
    assert pyspark_internals.is_classic(classic.range(1))


def test_a_connect_session_and_its_frames_are_not_classic(connect):
    assert not pyspark_internals.is_classic(connect)
    assert not pyspark_internals.is_classic(connect.range(1))


@pytest.mark.on_spark
def test_a_classic_plan_can_be_printed_and_written_as_json(classic):
    plan = pyspark_internals.ClassicPlan(classic.range(3).filter("id > 1"))
    assert plan.printed().startswith("Filter (id#")
    assert json.loads(plan.as_json())[0]["class"] == "org.apache.spark.sql.catalyst.plans.logical.Filter"


@pytest.mark.on_spark
def test_a_frame_can_be_copied_as_a_subclass(spark):
    frame = spark.range(3)
    subclass = type("Subclass", (type(frame),), {})
    copy = pyspark_internals.copy_as(frame, subclass)
    assert type(copy) is subclass
    assert copy.filter("id > 0").count() == 2


@pytest.mark.on_spark
def test_a_grouping_leads_back_to_its_frame(spark):
    frame = spark.range(3)
    grouped = frame.groupBy("id")
    assert type(grouped) is pyspark_internals.grouped_data_class(type(frame).__module__)
    assert pyspark_internals.frame_behind(grouped) is frame


def test_a_udf_that_is_defined_without_a_session_can_be_called_under_spark_connect():
    run_alone("""
import sys
from pyspark.sql import functions as F, types as T
from medallion_quality import pyspark_internals

read_type = {"int": T.IntegerType()}.__getitem__
pyspark_internals.read_udf_types_without_session(read_type)
pyspark_internals.allow_classic_udfs_on_connect()

@F.udf("int")
def doubled(n):
    return 2 * n

assert doubled.returnType == T.IntegerType()
assert "pyspark.sql.connect" not in sys.modules

from medallion_quality import connect_columns, connect_internals

with connect_internals.without_session(read_type):
    column = doubled("n")
assert str(column) == "Column<'doubled(n)'>"
assert connect_columns.udfs_in(column) == [(doubled.func, T.IntegerType())]
""")


def test_the_code_of_a_module_can_be_sent_with_udfs():
    run_alone("""
import colorsys
from pyspark.serializers import CloudPickleSerializer
from medallion_quality import pyspark_internals

by_name = CloudPickleSerializer().dumps(colorsys.rgb_to_hsv)
pyspark_internals.send_code_with_udfs(colorsys)
with_code = CloudPickleSerializer().dumps(colorsys.rgb_to_hsv)
assert b"maxc" not in by_name  # A local variable of that function.
assert b"maxc" in with_code
""")


def test_the_pickler_has_reducers_for_what_pickle_refuses():
    make, arguments = pyspark_internals.pickle_reducer(property)(property(len))
    assert make(*arguments).fget is len
    assert pyspark_internals.pickle_reducer(datetime.date) is None


def test_a_plan_holds_the_id_of_the_frame_that_it_reads(connect):
    rows = connect.range(3)
    relation = connect_internals.relation_of(connect, rows.filter("id > 0"))
    assert relation.filter.input.common.plan_id == connect_internals.plan_id(rows)


def test_a_changed_plan_can_be_analysed_and_run(connect):
    relation = connect_internals.relation_of(connect, connect.range(3))
    relation.range.end = 5
    assert connect_internals.schema_of(connect, relation).simpleString() == "struct<id:bigint>"
    assert connect_internals.frame_of(connect, relation).count() == 5


def test_a_type_in_a_plan_can_be_read():
    assert connect_internals.data_type_of(proto.DataType(long=proto.DataType.Long())) == T.LongType()


def test_a_hook_sees_queries_and_commands_only_within_its_block(connect):
    seen = []

    class Hook:
        def on_execute_plan(self, request):
            seen.append(request.plan.WhichOneof("op_type"))
            return request

    with connect_internals.hooked(connect, Hook()):
        connect.range(1).collect()
        connect.range(1).createOrReplaceTempView("seen_by_hook")
    connect.range(1).collect()
    connect.catalog.dropTempView("seen_by_hook")
    assert seen == ["root", "command"]


def test_the_udfs_within_a_column_are_found(no_session):
    def doubled(n):
        return 2 * n

    column = F.abs(F.udf(doubled, "int")("n")) + 1
    assert isinstance(column, connect_columns.ConnectColumn)
    assert connect_columns.udfs_in(column) == [(doubled, T.IntegerType())]


def test_a_subclass_of_column_can_stand_for_null(no_session):
    subclass = type("Subclass", (connect_columns.ConnectColumn,), {})
    column = connect_columns.null_column(subclass)
    assert type(column) is subclass
    assert connect_columns.column_as_sql(column, "It") == "NULL"


@pytest.mark.parametrize(
    ("build", "sql"),
    [
        (lambda: F.col("a.b c"), "a.`b c`"),
        (lambda: F.expr("a + 1") * 2, "(a + 1) * 2"),
        (lambda: F.lit(datetime.date(2026, 3, 15)), "DATE '2026-03-15'"),
        (lambda: F.lit(datetime.timedelta(seconds=1)), "INTERVAL 1000000 MICROSECONDS"),
        (lambda: F.col("a").alias("b"), "a"),
        (lambda: F.col("a").cast("int"), "CAST(a AS int)"),
        (lambda: F.col("a").try_cast(T.LongType()), "TRY_CAST(a AS BIGINT)"),
        (lambda: F.col("a")[0], "a[0]"),
        (lambda: F.when(F.col("a") == 1, 2).otherwise(3), "CASE WHEN a = 1 THEN 2 ELSE 3 END"),
        (lambda: ~F.col("a").isNull() & F.col("b").isNotNull(), "(NOT (a IS NULL)) AND (b IS NOT NULL)"),
        (lambda: -F.col("a"), "- a"),
        (lambda: F.col("a").isin(1, 2), "a IN (1, 2)"),
        (lambda: F.upper("a"), "upper(a)"),
    ],
)
def test_each_kind_of_node_in_a_column_can_be_read(no_session, build, sql):
    assert connect_columns.column_as_sql(build(), "It") == sql
