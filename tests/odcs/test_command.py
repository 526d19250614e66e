"""`medallion contract --format odcs`."""

import os
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT, deep_only
from pipeline_files import pipeline


def written(result):
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout)["schema"][0]


def test_a_declared_contract_needs_no_lake_and_no_engine(yard, no_engine):
    table = written(yard.cli("contract", pipeline(yard, schema="n INT NOT NULL COMMENT 'Toads'"), "clean"))
    expected = {"name": "n", "logicalType": "integer", "physicalType": "INT", "required": True, "description": "Toads"}
    assert table["properties"][0].items() >= expected.items()
    assert not yard.lake.exists()


def test_a_table_without_a_contract_has_to_be_in_the_lake(yard):
    result = yard.cli("contract", pipeline(yard), "clean")
    assert result.exit_code == 2
    assert "declares no columns" in result.stderr


def test_a_table_without_a_contract_has_its_stored_columns(yard):
    yard.land("raw/a.csv", "n\n1")
    file = pipeline(yard, body="return raw.selectExpr('CAST(n AS BIGINT) AS n')")
    yard.cli("run", file)
    assert [each["physicalType"] for each in written(yard.cli("contract", file, "clean"))["properties"]] == ["BIGINT"]


def with_source(yard, *lines):
    head = ["import medallion_assets as ma", "raw = ma.bronze('raw', ma.Files('landing', format='csv'))"]
    yard.write(
        "pipeline.py", "\n".join([*head, *lines, "def clean(rows): return rows", "defs = ma.definitions([clean])"])
    )
    return yard.folder / "pipeline.py"


def test_a_sensitive_column_is_classified(yard):
    file = with_source(yard, "@ma.silver(inputs=[raw], schema='n INT, mail STRING', sensitive=['mail'])")
    properties = written(yard.cli("contract", file, "clean"))["properties"]
    assert [each.get("classification") for each in properties] == [None, "sensitive"]


def test_what_is_not_written_is_named(yard):
    view = "seen = ma.expect_or_drop('few', 'n < 9')(ma.view(inputs=[raw], name='seen')(lambda rows: rows))"
    result = yard.cli("contract", with_source(yard, view, "@ma.silver(inputs=[seen], schema='n INT')"), "clean")
    assert "The rule few (n < 9; drop) belongs to the view" in result.stderr
    assert "The rule few" in written(result)["quality"][0]["description"]


def test_the_settings_for_anomalies_are_named(yard):
    file = with_source(yard, "@ma.silver(inputs=[raw], schema='n INT')", "@ma.expect_stable(on_violation='fail')")
    assert "no_anomalies; fail" in yard.cli("contract", file, "clean").stderr


def test_a_relative_path_starts_at_the_pipelines_file(yard):
    yard.write("contracts/c.yaml", "apiVersion: v3.1.0\nschema: [{name: c, properties: [{name: found}]}]")
    file = with_source(yard, "@ma.silver(inputs=[raw], schema=ma.load_contract('contracts/c.yaml'))")
    assert written(yard.cli("contract", file, "clean"))["properties"][0]["name"] == "found"


@deep_only
@pytest.mark.skipif(not shutil.which("datacontract"), reason="datacontract-cli is not on the PATH")
@pytest.mark.parametrize(
    ("example", "table"),
    [("toads", "sightings"), *(("flights", name) for name in ("airlines", "airports", "weather", "flights"))],
)
def test_datacontract_cli_accepts_the_document(yard, example, table):
    """Install datacontract-cli in a virtual environment of its own. It lints with the schema that it comes with."""
    file = yard.folder / "contract.odcs.yaml"
    yard.cli("contract", ROOT / "examples" / example / "pipeline.py", f"silver.{table}", "--out", file)
    environment = {"PATH": os.environ["PATH"], "HOME": str(yard.folder), "DO_NOT_TRACK": "1"}
    done = subprocess.run(["datacontract", "lint", file], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
