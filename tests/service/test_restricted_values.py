"""A value that no table publishes is in no byte of the lake but those under `_restricted`, and in its bronze table.

Each such value is planted as `planted-<what becomes of it>`.
"""

import os
import subprocess
import time

import pandera.pyspark as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from harness import ENGINE, MEDALLION, silver
from medallion_assets.service.maintain import maintain
from planted import files_with
from recovering import done

pytestmark = pytest.mark.on_spark

HEADER = "id,ssn,note,age,height,op,day\n"
FIRST = HEADER + (
    "1,planted-hashed,planted-dropped,30,170,put,planted-day-1\n"
    "2,planted-warned,x,130,planted-unconverted,put,planted-day-1\n"
    "3,planted-rejected,x,-1,170,put,planted-day-1\n"
    "4,x,x,planted-fixed,170,put,planted-day-1\n"
    "5,planted-dismissed,x,-2,170,put,planted-day-1\n"
    "6,planted-malformed,x,1,170,put,planted-day-1,one too many\n"
)
DELETE = "1,planted-hashed,planted-deleted,31,170,delete,planted-day-2\n"
SUPERSEDED = "2,planted-late,x,40,170,put,planted-day-0\n"
WITHOUT_HEADER = "7,planted-held-back,x,1,170,put,planted-day-3\n8,x,x,1,170,put,planted-day-3\n"
FAILING = HEADER + "13,planted-failing,x,13,170,put,planted-day-3\n"

PROJECT = """
    from pyspark import pipelines as dp
    from pyspark.sql import functions as F

    towns = {row.town for row in spark.read.option("header", True).csv("/Volumes/raw/towns").collect()}

    @dp.temporary_view()
    @dp.expect_or_drop("born", "try_cast(age AS INT) >= 0")
    def landed():
        return spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load("/Volumes/raw/raw")

    @dp.table()
    @dp.expect("young", "age < 120")
    @dp.expect_or_fail("lucky", "id <> '13'")
    def hashed():
        age = F.col("age").cast("int").alias("age")
        return spark.readStream.table("landed").select("id", age, F.sha2("ssn", 256).alias("ssn"))

    @dp.materialized_view()
    def counts():
        rows = spark.read.option("header", True).csv("/Volumes/raw/raw")
        return rows.groupBy("ssn").count().select("count", F.lit(len(towns)).alias("towns"))

    dp.create_streaming_table("latest", table_properties={"delta.enableChangeDataFeed": "true"})
    dp.create_auto_cdc_flow(
        target="latest", source="landed", keys=["id"], sequence_by=F.struct("day", "ssn"),
        apply_as_deletes="op = 'delete'", column_list=["id", "op"],
    )
"""


class Person(pa.DataFrameModel):
    id: T.IntegerType
    ssn_hash: T.StringType
    age: T.IntegerType
    height: T.IntegerType = pa.Field(nullable=True, metadata=ma.column(on_violation="warn"))


def python_tables(yard):
    raw = yard.bronze()
    rules = ma.expect("young", "age < 120"), ma.expect_or_drop("born", "age >= 0"), ma.expect_or_fail("ok", "id <> 13")
    people = silver(raw, *rules, transform=lambda rows: rows.withColumn("ssn_hash", F.sha2("ssn", 256)), schema=Person)
    latest = silver(
        raw,
        name="latest",
        schema="id INT, age INT",
        keys="id",
        sequence_by=["day", "CAST(ssn AS BINARY)"],
        delete_when="op = 'delete'",
    )
    members = silver(raw, name="members", schema="id INT, age INT", keys="id", snapshot_by="day")

    @ma.gold(inputs=[raw], schema="count BIGINT")
    def per_person(rows):
        return rows.groupBy("ssn").count()

    @ma.gold(inputs=[raw])
    @ma.expect_or_drop("known", "note = 'x'")
    def per_note(rows):
        return rows.groupBy("note").count()

    @ma.gold(inputs=[people, raw])
    def joined(people, rows):
        return people.join(rows.select(F.sha2("ssn", 256).alias("ssn_hash"), "ssn"), "ssn_hash").drop("ssn")

    return [latest, members, per_person, per_note, joined]


@pytest.fixture(scope="module")
def yard(new_yard):
    """Both pipelines, after two deliveries, corrections, maintenance, a held-back file and a failing delivery."""
    yard = new_yard()
    yard.land("towns/1.csv", "town,mayor\nMoss,planted-lookup")
    yard.land("raw/1.csv", FIRST)
    tables = [*python_tables(yard), *yard.lakeflow_tables(PROJECT)]
    yard.update(*tables)
    yard.delta("silver.latest").alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    yard.land("raw/2.csv", HEADER + DELETE + SUPERSEDED)
    yard.update(*tables)
    done(yard.recover(tables, "fix", "silver.clean", where="id = '4'", assignments=["age='44'"]))
    done(yard.recover(tables, "dismiss", "silver.clean", where="id = '5'"))
    run = yard.context(*tables)
    assert not [result for _, result in maintain(run.pipeline, run.lake) if isinstance(result, str)]
    yard.land("raw/3.csv", FAILING)
    yard.land("raw/4.csv", WITHOUT_HEADER)
    outcomes = yard.update(*tables, may_fail=True)
    assert {name for name, each in outcomes.items() if each.status == "failed"} == {"silver.clean", "default.hashed"}
    assert outcomes["bronze.raw"].held_back_files
    return yard


def unrestricted_files_with(value, yard):
    return [path for path in files_with(value, yard.lake) if not path.startswith("_restricted/")]


def test_nothing_planted_is_outside_restricted_storage_but_in_the_declared_bronze_table(yard):
    assert not [path for path in unrestricted_files_with("planted-", yard) if not path.startswith("bronze/raw/")]


@pytest.mark.parametrize("value", ["planted-malformed", "planted-held-back"])
def test_what_bronze_has_not_published_is_not_in_its_folder(yard, value):
    assert not unrestricted_files_with(value, yard)


@pytest.mark.parametrize("fate", ["rejected", "fixed", "dismissed", "malformed", "failing", "lookup", "deleted", "day"])
def test_the_search_finds_the_values_in_restricted_storage(yard, fate):
    assert files_with(f"planted-{fate}", yard.lake / "_restricted")


@pytest.mark.on_spark_deep
def test_a_run_leaves_nothing_in_temporary_folders(new_yard):
    yard = new_yard()
    yard.land("towns/1.csv", "town,mayor\nMoss,planted-lookup")
    yard.land("raw/1.csv", FIRST)
    yard.write("project/pipeline.py", PROJECT)
    temporary = yard.folder / "tmp"
    temporary.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary), "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={temporary}"}
    places = ["--lake", yard.lake, "--path", f"/Volumes/raw={yard.folder / 'landing'}"]
    command = [MEDALLION, "run", yard.folder / "project", "--engine", ENGINE, *places]
    subprocess.run(command, cwd=temporary, env=environment, check=True)
    deadline = time.monotonic() + 20  # Spark's JVM outlives the command for a moment, and then removes its files.
    while any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(temporary.iterdir())


def test_a_table_of_snapshots_is_not_updated_without_its_restricted_state(new_yard):
    yard = new_yard()
    members = silver(yard.bronze(), schema="id INT", keys="id", snapshot_by="day")
    yard.land("raw/1.csv", "id,day\n1,1\n2,1")
    yard.update(members)
    for file in yard.restricted("silver.clean").glob("_medallion/*.values.json.gz"):
        file.unlink()
    yard.land("raw/2.csv", "id,day\n1,2")
    assert "cannot read the part of its state" in yard.failure(members).message
    yard.update(members, full_refresh=["silver.clean"])
    assert yard.rows("silver.clean", "id") == [1]
