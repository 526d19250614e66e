"""A bundle's databricks.yml says which files make a pipeline, and with which settings."""

import shutil

import pytest

import medallion_assets as ma
from harness import ROOT, Yard


@pytest.fixture
def bundle(tmp_path):
    example = ROOT / "examples/toads_bundle"
    return Yard(shutil.copytree(example, tmp_path / "bundle", ignore=shutil.ignore_patterns("lake")))


def load(bundle, **settings):
    paths = {"/Volumes/main/toads": ROOT / "examples/toads"}
    return ma.load_lakeflow(bundle.folder / "databricks.yml", paths=paths, **settings)


def test_the_toad_bundle_runs(bundle):
    mapped = f"/Volumes/main/toads={ROOT / 'examples/toads'}"
    done = bundle.cli("run", bundle.folder / "databricks.yml", "--target", "prod", "--job", "nightly", "--path", mapped)
    assert done.exit_code == 0, done.output
    assert bundle.rows("toads.gold_toads_per_day", "toads") == [15, 27, 8]
    assert bundle.rows("toads.silver_sightings_quarantine", "toads") == ["-1", "5", "ukjent"]


def test_a_path_that_is_not_mapped_names_the_option(bundle):
    done = bundle.cli("run", bundle.folder / "databricks.yml")
    assert done.exit_code == 2
    assert "sightings.py:10: /Volumes/main/toads/landing/sightings is on Databricks" in done.stderr
    assert "--path" in done.stderr


@pytest.mark.parametrize(
    ("settings", "schema"),
    [({}, "toads_dev"), ({"target": "prod"}, "toads"), ({"parameters": {"schema": "x"}}, "x"), ({"schema": "y"}, "y")],
)
def test_the_schema_follows_the_target_and_its_variables(bundle, settings, schema):
    assert load(bundle, **settings)[0].name == f"{schema}.bronze_sightings"


def test_a_variable_reaches_the_configuration_from_the_environment(bundle, monkeypatch):
    monkeypatch.setenv("BUNDLE_VAR_plausible", "7")
    assert load(bundle)[1].rules[-1].text == "toads < 7"


def test_one_of_several_pipelines_is_chosen_by_key_or_name(bundle):
    bundle.write("other/query.sql", "CREATE LIVE TABLE t AS SELECT '${folder}' AS folder")
    bundle.write(
        "resources/other.yml",
        """
        resources:
          schemas:
            own: {name: "own_${bundle.name}"}
          pipelines:
            other:
              name: Other ${bundle.target}
              target: ${resources.schemas.own.name}
              libraries: [{notebook: {path: ../other/query}}]
              configuration: {folder: "${workspace.file_path}/data"}
        """,
    )
    with pytest.raises(ma.DefinitionError, match=r"Choose one with --pipeline: .*other"):
        load(bundle, pipeline="another")
    for chosen in ("other", "Other dev"):
        (table,) = load(bundle, pipeline=chosen)
        assert table.name == "own_toads.t"
        assert table.flows[0].query.text == f"SELECT '{bundle.folder}/data' AS folder"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    default: 1000\n", "", r"\$\{var.plausible\} has no value here. Give one with --var plausible="),
        ("    default: true\n", "", "has several targets. Choose one with --target: dev, prod"),
        ("include:", "include: [", "is not a bundle's YAML"),
    ],
)
def test_what_a_bundle_lacks_is_named(bundle, old, new, message):
    file = bundle.folder / "databricks.yml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(ma.DefinitionError, match=message):
        load(bundle)
