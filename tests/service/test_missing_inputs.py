"""A table that waits for an input which nothing is going to make."""

import json

import pyarrow as pa

HEAD = """
import dagster as dg
import medallion_assets as ma

raw = ma.bronze("raw", ma.Files("landing/raw", "csv"))

def copy_of(source, name="copy"):
    return ma.gold(inputs=[source], name=name)(lambda rows: rows)

"""


def command(yard, verb, text, *options, file="pipeline.py"):
    return yard.cli(verb, yard.write(file, HEAD + text), "--lake", yard.lake, *options)


def test_a_mistyped_input_is_named_with_its_place_and_the_nearest_table(yard):
    yard.land("raw/a.csv", "n\n1")
    result = command(yard, "run", "defs = ma.definitions([raw, copy_of('bronze.rwa')])")
    assert result.exit_code == 1
    assert "gold.copy: waiting for bronze.rwa, which does not exist and which no pipeline defines" in result.stdout
    assert f"no Delta table at {yard.lake}/bronze/rwa. Did you mean 'bronze.raw'?" in result.stdout
    assert yard.rows("bronze.raw", "n") == ["1"]


def test_status_shows_the_missing_input_until_another_tool_writes_it(yard):
    text = "defs = ma.definitions([raw, copy_of('crm.people')])"
    yard.land("raw/a.csv", "n\n1")
    command(yard, "run", text)
    status = command(yard, "status", text, "--json")
    assert status.exit_code == 1
    assert json.loads(status.stdout)["tables"]["gold.copy"]["state"] == "input missing"
    yard.context().lake.create("crm.people", pa.table({"n": [1]}))
    assert command(yard, "status", text).exit_code == 0
    assert command(yard, "run", text).exit_code == 0


def test_a_table_whose_bronze_has_no_files_only_waits(yard):
    (yard.folder / "landing/raw").mkdir(parents=True)
    assert command(yard, "run", "defs = ma.definitions([copy_of(raw)])").exit_code == 0


def test_a_table_that_another_pipeline_of_the_lake_defines_is_waited_for(yard):
    (yard.folder / "landing/raw").mkdir(parents=True)
    command(yard, "run", "defs = ma.definitions([raw], name='ingest')", file="ingest.py")
    text = "defs = ma.definitions([copy_of('bronze.raw')], name='report')"
    assert command(yard, "run", text).exit_code == 0
    assert command(yard, "check", text).exit_code == 0


def test_a_table_that_a_users_own_asset_makes_is_waited_for(yard):
    text = """
@dg.asset(key=["crm", "people"])
def people(): ...

defs = dg.Definitions.merge(ma.definitions([copy_of("crm.people")]), dg.Definitions(assets=[people]))
"""
    assert command(yard, "run", text, "--select", "copy").exit_code == 0


def test_a_mistyped_place_of_a_catalog_is_named(yard):
    text = "defs = ma.definitions([copy_of('prod.sales.orders')])"
    result = command(yard, "run", text, "--catalog", f"prod={yard.folder}/prdo")
    assert result.exit_code == 1
    assert f"{yard.folder}/prdo, is empty or does not exist. Check --catalog." in result.stdout


def test_a_table_that_a_pipeline_of_another_lake_defines_is_waited_for(yard):
    (yard.folder / "landing/raw").mkdir(parents=True)
    yard.cli("run", yard.write("ingest.py", HEAD + "defs = ma.definitions([raw])"), "--lake", yard.folder / "prod")
    text = "defs = ma.definitions([copy_of('prod.bronze.raw')])"
    assert command(yard, "run", text, "--catalog", f"prod={yard.folder}/prod").exit_code == 0


def test_a_table_that_another_pipeline_of_the_bundle_defines_is_waited_for(yard):
    bundle = """
        bundle: {name: shop}
        resources:
          pipelines:
            ingest: {schema: raw, libraries: [{file: {path: ingest.sql}}]}
            report: {schema: gold, libraries: [{file: {path: report.sql}}]}
    """
    arguments = ["run", yard.write("databricks.yml", bundle), "--lake", yard.lake, "--pipeline", "report"]
    yard.write("ingest.sql", "CREATE MATERIALIZED VIEW orders AS SELECT 1 AS n")
    yard.write("report.sql", "CREATE MATERIALIZED VIEW total AS SELECT * FROM raw.orders")
    assert yard.cli(*arguments).exit_code == 0
    yard.write("report.sql", "CREATE MATERIALIZED VIEW total AS SELECT * FROM raw.ordres")
    assert yard.cli(*arguments).exit_code == 1
