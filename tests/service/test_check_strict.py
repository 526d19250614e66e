"""`check --strict`, and the columns file with which it works on a clean checkout."""

import shutil

import pyarrow as pa
import pytest

from harness import ROOT
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.location import Location
from pipeline_files import HEAD, pipeline

RAW = "bronze.raw:\n  Amount: STRING\n"
CUSTOMERS = "CREATE MATERIALIZED VIEW towns AS SELECT address.town FROM main.crm.customers"


def check(yard, target, *options):
    return yard.cli("check", target, "--strict", *options)


def listing(yard):
    return (yard.folder / "source_columns.yaml").read_text().partition("\n\n")[2]


def clean_checkout(yard):
    for folder in ("landing", "lake"):
        shutil.rmtree(yard.folder / folder, ignore_errors=True)


def test_a_misspelled_column_is_found_with_no_data(yard):
    yard.write("source_columns.yaml", RAW)
    done = yard.cli("check", pipeline(yard, "@ma.expect('positive', 'amonut > 0')"))
    assert done.exit_code == 2
    assert "Did you mean 'amount'?" in done.stderr


def test_strict_names_a_source_without_columns_and_the_table_behind_it(yard):
    done = check(yard, pipeline(yard))
    assert done.exit_code == 2
    assert "bronze.raw: there are no files yet in landing/raw. List its columns in source_columns.yaml" in done.stderr
    assert "silver.clean: the columns of bronze.raw are not known yet" in done.stderr


def test_strict_does_not_take_a_bug_for_a_need_of_rows(yard):
    yard.write("source_columns.yaml", RAW)
    message = " ".join(check(yard, pipeline(yard, body="return raw.withColumn('x')")).stderr.split())
    assert "its function fails on empty inputs (pipeline.py:5: TypeError" in message
    assert "Correct it." in message


def test_the_file_has_headers_and_no_values_and_leads_back_to_the_same_columns(yard):
    yard.land("raw/a.csv", "Order ID,id,ID,,no,no,a__2\nsecret,1,2,3,4,5,6")
    target = pipeline(yard, body="return raw.select('order_id', 'id', 'id__2', 'column__4', 'no', 'no__2', 'a_2')")
    assert yard.cli("columns", target).exit_code == 0
    names = ["Order ID", "id", "ID", "column__4", "'no'", "no__2", "a_2"]
    assert listing(yard) == "bronze.raw:\n" + "".join(f"  {name}: STRING\n" for name in names)
    clean_checkout(yard)
    assert check(yard, target).exit_code == 0


def test_a_difference_from_the_data_warns_and_fails_only_strict(yard):
    yard.write("source_columns.yaml", RAW)
    yard.land("raw/a.csv", "total\n1")
    lenient = yard.cli("check", pipeline(yard, body="return raw.select('total')"))
    assert lenient.exit_code == 0
    assert "differs from the data: the data also has total; the data lacks amount" in lenient.stdout
    assert "Update it with `medallion columns`" in check(yard, yard.folder / "pipeline.py").stderr


def test_the_entries_of_sources_without_data_are_kept(yard):
    yard.write("source_columns.yaml", "bronze.other:\n  n: STRING\n")
    yard.land("raw/a.csv", "Amount\n1")
    yard.cli("columns", pipeline(yard))
    assert listing(yard) == f"bronze.other:\n  n: STRING\n\n{RAW}"


def test_columns_fails_for_a_source_that_has_neither_data_nor_an_entry(yard):
    done = yard.cli("columns", pipeline(yard))
    assert done.exit_code == 1
    assert "bronze.raw: unknown: there are no files yet" in done.stdout


def test_columns_does_not_list_a_first_row_in_place_of_a_sensitive_header(yard):
    yard.land("raw/a.csv", "Kari,kari@example.com\nOla,ola@example.com")
    source = HEAD.replace("'))", "'), sensitive=['email'])") + "defs = ma.definitions([raw])"
    done = yard.cli("columns", yard.write("pipeline.py", source))
    assert done.exit_code == 1
    assert "it has no column for the sensitive email" in done.stdout
    assert not (yard.folder / "source_columns.yaml").exists()


def test_a_landing_folder_that_has_gone_is_a_warning(yard):
    yard.land("raw/a.csv", "Amount\n1")
    yard.cli("run", pipeline(yard))
    assert "warning" not in check(yard, pipeline(yard)).stdout
    shutil.rmtree(yard.folder / "landing")
    assert "the folder landing/raw does not exist" in check(yard, pipeline(yard)).stdout


def test_a_run_does_not_open_the_file(yard):
    yard.write("source_columns.yaml", "[not: what it should be")
    yard.land("raw/a.csv", "Amount\n1")
    assert yard.cli("run", pipeline(yard)).exit_code == 0


def test_a_bundle_does_not_include_the_file_by_a_pattern(yard):
    yard.write("source_columns.yaml", RAW)
    yard.write("t.sql", "CREATE MATERIALIZED VIEW t AS SELECT 1 AS n")
    yard.write("p.yaml", "resources: {pipelines: {p: {libraries: [{file: {path: t.sql}}]}}}")
    done = check(yard, yard.write("databricks.yml", "bundle: {name: b}\ninclude: ['*.yaml']"))
    assert done.exit_code == 0
    assert "source_columns.yaml" not in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bronze.raw: [a, b]", "source_columns.yaml:1: bronze.raw needs its columns below it"),
        ("bronze.raw:\n  a: STRNG", "source_columns.yaml:2: the column 'a' has 'STRNG' as its type"),
        ("bronze.raw:\n  a:", "source_columns.yaml:2: the column 'a' has '' as its type"),
        ("bronze.raw:\n  a: STRING\n  a: STRING", "source_columns.yaml:3: 'a' is listed twice"),
        ("bronze.raw:\n  a: INT", "a bronze table holds text"),
    ],
)
def test_a_mistake_in_the_file_is_named(yard, text, message):
    yard.write("source_columns.yaml", text)
    done = yard.cli("check", pipeline(yard))
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_lakeflow_read_keeps_its_inferred_types_and_folder_columns(yard):
    yard.land("raw/day=2026-01-01/a.json", '{"n": 1, "who": {"first name": "Ada"}}')
    query = "SELECT n, who.`first name` AS name, day FROM STREAM read_files('landing/raw', format => 'json')"
    target = yard.write("p.sql", f"CREATE STREAMING TABLE people AS {query}")
    yard.cli("columns", target, "--schema", "dev")
    assert "  n: BIGINT\n  who: 'STRUCT<`first name`: STRING>'\n  day: DATE FROM FOLDER\n" in listing(yard)
    clean_checkout(yard)
    assert check(yard, target, "--schema", "prod").exit_code == 0


def test_an_external_input_is_listed_with_its_catalog_and_types(yard):
    Lake(Location(str(yard.lake))).create("crm.customers", pa.table({"id": [1], "address": [{"town": "Oslo"}]}))
    target = yard.write("p.sql", CUSTOMERS)
    yard.cli("columns", target)
    assert listing(yard) == "main.crm.customers:\n  id: BIGINT\n  address: 'STRUCT<`town`: STRING>'\n"
    clean_checkout(yard)
    assert check(yard, target).exit_code == 0


def test_a_missing_input_is_named_with_its_catalog(yard):
    text = "@ma.gold(inputs=['main.crm.customers'])\ndef copy(rows):\n    return rows\ndefs = ma.definitions([copy])"
    target = yard.write("pipeline.py", HEAD + text)
    assert "main.crm.customers is read, but neither defined" in yard.cli("check", target).stderr
    assert "waiting for main.crm.customers," in yard.cli("run", target).stdout


def test_a_listed_input_is_still_missing_from_a_lake_that_has_tables(yard):
    yard.write("source_columns.yaml", "crm.customers:\n  id: BIGINT\n")
    text = "@ma.gold(inputs=['crm.customers'])\ndef copy(rows):\n    return rows\ndefs = ma.definitions([copy])"
    target = yard.write("pipeline.py", HEAD + text)
    assert check(yard, target).exit_code == 0
    Lake(Location(str(yard.lake))).create("crm.other", pa.table({"id": [1]}))
    assert "crm.customers is read, but neither defined" in check(yard, target).stderr


def test_a_function_that_needs_rows_fails_strict_until_it_is_allowed_and_listed(yard):
    text = """
@ma.gold(inputs=[raw])
def top(raw):
    return raw.filter(raw.amount == raw.collect()[0].amount)
@ma.gold(inputs=[top])
def behind(top):
    return top.select("amount")
defs = ma.definitions([behind])
"""
    target = yard.write("pipeline.py", HEAD + text)
    yard.write("source_columns.yaml", RAW)
    assert "give --allow gold.top" in check(yard, target).stderr
    assert "gold.behind: the columns of gold.top are not known" in check(yard, target, "--allow", "top").stderr
    yard.write("source_columns.yaml", RAW + "gold.top:\n  amount: STRING\n")
    assert check(yard, target, "--allow", "top").exit_code == 0


@pytest.mark.parametrize("layer", ["gold", "silver"])
def test_a_function_that_branches_on_rows_is_only_checked_in_part(yard, layer):
    text = f"""
rates = ma.bronze("rates", ma.Files("landing/rates"))
@ma.{layer}(inputs=[raw, rates])
def priced(raw, rates):
    return raw.select("nope") if rates.count() else raw
defs = ma.definitions([priced])
"""
    yard.write("source_columns.yaml", RAW + "bronze.rates:\n  rate: STRING\n")
    assert f"{layer}.priced: its function calls count" in check(yard, yard.write("pipeline.py", HEAD + text)).stderr


def test_a_view_that_nothing_reads_fails_strict(yard):
    target = yard.write("p.sql", "CREATE TEMPORARY VIEW v AS SELECT nope; CREATE MATERIALIZED VIEW t AS SELECT 1 AS n")
    assert "default.v: no table reads this view" in check(yard, target).stderr


def test_a_file_that_would_be_held_back_fails_strict_although_the_source_is_listed(yard):
    yard.write("source_columns.yaml", RAW)
    yard.land("raw/a.csv", b"Bel\xf8p\n1")
    assert "Correct or remove that file" in check(yard, pipeline(yard)).stderr


def test_a_task_that_cannot_run_fails_strict_until_it_is_skipped(yard):
    yard.write("t.sql", "CREATE MATERIALIZED VIEW t AS SELECT 1 AS n")
    bundle = """
        bundle: {name: b}
        resources:
          pipelines: {p: {libraries: [{file: {path: t.sql}}]}}
          jobs:
            nightly:
              tasks:
                - {task_key: update, pipeline_task: {pipeline_id: "${resources.pipelines.p.id}"}}
                - {task_key: mail, notebook_task: {notebook_path: mail.py}}
    """
    target = yard.write("databricks.yml", bundle)
    assert "Give --skip-task nightly.mail" in check(yard, target).stderr
    assert check(yard, target, "--skip-task", "mail").exit_code == 0


@pytest.mark.parametrize(
    ("example", "target", "options"),
    [
        ("toads", "pipeline.py", []),
        ("toads_sql", "", []),
        ("toads_bundle", "", ["--target", "prod", "--path", "/Volumes/main/toads/landing=landing"]),
        ("flights", "pipeline.py", []),
    ],
)
def test_the_examples_pass_on_a_clean_checkout(yard, example, target, options):
    without_data = shutil.ignore_patterns("lake", "landing")
    shutil.copytree(ROOT / "examples" / example, yard.folder, dirs_exist_ok=True, ignore=without_data)
    done = check(yard, yard.folder / target, *options)
    assert done.exit_code == 0, done.output


def test_the_freshness_column_of_a_bronze_table_is_checked(yard):
    yard.write("source_columns.yaml", RAW)
    table = "ma.bronze('raw', ma.Files('landing'), freshness=dt.timedelta(1), freshness_column='nope')"
    text = f"import datetime as dt\nimport medallion_assets as ma\ndefs = ma.definitions([{table}])"
    assert "uses the unknown column 'nope'" in check(yard, yard.write("pipeline.py", text)).stderr
