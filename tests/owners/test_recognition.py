"""When two deployments are one pipeline, and when they are two."""

import shutil
import socket
import subprocess

import pytest

from medallion_assets.catalog.owners.ownership import ownership_of
from medallion_assets.orchestration.in_process.opening import LakeflowOptions, open_pipeline
from medallion_assets.service.project import Overrides
from medallion_assets.update.prepare import register
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.location import Location
from owners.projects import EXTRA, command, files_of, project, sql_project

EDITS = {
    "a table is added": {"more": EXTRA, "tables": "total, extra"},
    "a rule is changed": {"rule": "id <> 'worse'"},
    "a query is changed": {"total": "max(id) AS n"},
}
REWRITTEN = {"landing": "other", "total": "max(id) AS n"}
BUNDLE = """
bundle: {name: shop}
variables: {schema: {default: stage}}
targets: {stage: {default: true}, prod: {variables: {schema: prod}}}
resources:
  pipelines:
    sales: {schema: "${var.schema}", libraries: [{file: {path: sales.sql}}]}
"""


def start(yard, path, **options):
    """Do what a run does before it writes, and return the names of the tables that are refused."""
    pipeline = open_pipeline(path, LakeflowOptions(**options), Overrides(str(yard.lake))).projects[0].pipeline
    lake = pipeline.lake_at(Location(str(yard.lake)))
    for node in pipeline.nodes.values():
        register(lake, pipeline, node)
    return set(ownership_of(lake, pipeline).refused)


def pipelines(yard):
    return Lake(Location(str(yard.lake))).record.pipelines


def commit_all(folder):
    for arguments in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-m", "first"]):
        subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def test_a_file_that_is_rewritten_in_place_is_the_same_pipeline(yard):
    start(yard, project(yard, "a/pipeline.py"))
    assert not start(yard, project(yard, "a/pipeline.py", **REWRITTEN))


def test_an_unedited_copy_with_its_own_landing_folder_is_the_same_pipeline(yard):
    start(yard, project(yard, "a/pipeline.py", landing=yard.folder / "a" / "in"))
    assert not start(yard, project(yard, "b/main.py", landing=yard.folder / "b" / "in"))


@pytest.mark.parametrize(
    ("files", "refused"),
    [
        ({"a.csv": "parks", "b.csv": "more"}, set()),
        ({"a.csv": "hr"}, {"bronze.raw", "silver.clean", "gold.total"}),
        ({}, {"bronze.raw", "silver.clean", "gold.total"}),
    ],
)
def test_the_same_code_is_another_pipeline_if_it_has_none_of_the_loaded_files(yard, files, refused):
    yard.write("parks/in/a.csv", "id\nparks")
    parks = project(yard, "parks/pipeline.py", landing=yard.folder / "parks" / "in")
    command(yard, "run", parks, "--select", "bronze.raw")
    for name, value in files.items():
        yard.write(f"hr/in/{name}", f"id\n{value}")
    assert start(yard, project(yard, "hr/pipeline.py", landing=yard.folder / "hr" / "in")) == refused


def test_a_copy_with_another_query_is_another_pipeline_while_the_original_is_there(yard):
    start(yard, project(yard, "a/pipeline.py"))
    assert "gold.total" in start(yard, project(yard, "b/pipeline.py", **EDITS["a query is changed"]))


@pytest.mark.parametrize("edit", ["a table is added", "a rule is changed"])
def test_a_copy_with_an_ordinary_edit_is_the_same_pipeline(yard, edit):
    start(yard, project(yard, "a/pipeline.py"))
    assert not start(yard, project(yard, "copy/pipeline.py", **EDITS[edit]))


def test_a_moved_project_whose_only_query_is_changed_is_the_same_pipeline(yard):
    start(yard, sql_project(yard, "a/p.sql", total="SELECT 1 AS n"))
    shutil.rmtree(yard.folder / "a")
    assert not start(yard, sql_project(yard, "b/p.sql", total="SELECT 2 AS n"))


def test_a_path_on_another_machine_is_not_taken_to_have_moved(yard, monkeypatch):
    start(yard, sql_project(yard, "a/p.sql", total="SELECT 1 AS n"))
    shutil.rmtree(yard.folder / "a")
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    assert start(yard, sql_project(yard, "b/p.sql", total="SELECT 2 AS n")) == {"gold.total"}


def test_a_project_that_has_moved_before_is_not_taken_to_have_moved_again(yard):
    start(yard, sql_project(yard, "a/p.sql", total="SELECT 1 AS n"))
    start(yard, (yard.folder / "a").rename(yard.folder / "moved") / "p.sql")
    assert start(yard, sql_project(yard, "b/p.sql", total="SELECT 2 AS n")) == {"gold.total"}


def test_the_next_release_is_the_same_pipeline(yard):
    start(yard, project(yard, "releases/41/pipeline.py"))
    assert not start(yard, project(yard, "releases/42/pipeline.py", **REWRITTEN))


def test_a_rewritten_clone_is_the_same_pipeline(yard):
    first = project(yard, "a/pipeline.py")
    commit_all(first.parent)
    start(yard, first)
    shutil.copytree(yard.folder / "a", yard.folder / "clone")
    assert not start(yard, project(yard, "clone/pipeline.py", **REWRITTEN))


@pytest.mark.parametrize("folders", [("releases/41", "releases/42"), ("app", "app")])
def test_old_and_new_code_that_run_in_turns_do_not_rewrite_the_record(yard, folders):
    def in_turns():
        old = start(yard, sql_project(yard, f"{folders[0]}/p.sql", total="SELECT 1 AS n"))
        return old | start(yard, sql_project(yard, f"{folders[1]}/p.sql", total="SELECT 2 AS n"))

    in_turns()
    before = files_of(yard.lake)
    assert not in_turns()
    assert files_of(yard.lake) == before


@pytest.mark.parametrize("second", ["a/other.sql", "b/p.sql"])
def test_two_projects_with_another_query_for_one_table_are_two(yard, second):
    start(yard, sql_project(yard, "a/p.sql", total="SELECT 1 AS n"))
    assert start(yard, sql_project(yard, second, total="SELECT 2 AS n")) == {"gold.total"}


def test_the_same_code_on_other_files_is_another_pipeline(yard):
    start(yard, project(yard, "a/pipeline.py"))
    assert "gold.total" in start(yard, project(yard, "b/pipeline.py", landing="other"))


def test_what_two_pipelines_import_does_not_make_them_one(yard, monkeypatch):
    shared = project(yard, "lib/shared_tables.py")
    shared.write_text(shared.read_text() + "def make(*tables):\n    return ma.definitions(tables)\n")
    monkeypatch.syspath_prepend(shared.parent)
    text = """
        import medallion_assets as ma
        from shared_tables import clean, make
        defs = make(ma.gold(inputs=[clean], name="total")(lambda rows: rows.limit({})))
    """
    start(yard, yard.write("a/pipeline.py", text.format(1)))
    assert "gold.total" in start(yard, yard.write("b/pipeline.py", text.format(2)))


def test_two_images_with_one_path_and_two_packages_are_two(yard):
    yard.write("app/pyproject.toml", "[project]\nname = 'parks'")
    start(yard, sql_project(yard, "app/p.sql", total="SELECT 1 AS n"))
    yard.write("app/pyproject.toml", "[project]\nname = 'hr'")
    assert start(yard, sql_project(yard, "app/p.sql", total="SELECT 2 AS n")) == {"gold.total"}


def test_a_name_is_one_pipeline_wherever_it_is(yard):
    start(yard, project(yard, "a/pipeline.py", name="sales"))
    assert not start(yard, project(yard, "b/main.py", name="sales", **REWRITTEN))


@pytest.mark.parametrize("name", ["hr", None])
def test_a_copy_with_another_name_is_another_pipeline(yard, name):
    start(yard, project(yard, "a/pipeline.py", name="sales"))
    assert "gold.total" in start(yard, project(yard, "b/pipeline.py", name=name))


def test_a_pipeline_may_take_a_name_and_change_it_in_place(yard):
    for name in (None, "sales", "shop", "sales"):
        assert not start(yard, project(yard, "a/pipeline.py", name=name))
    assert [each.latest.name for each in pipelines(yard).values()] == ["sales"]


def test_a_bundle_is_one_pipeline_for_all_targets_and_from_python(yard):
    yard.write("shop/sales.sql", "CREATE MATERIALIZED VIEW total AS SELECT 1 AS n;")
    bundle = yard.write("shop/databricks.yml", BUNDLE)
    start(yard, bundle)
    start(yard, bundle, target="prod")
    yard.write("shop/sales.sql", "CREATE MATERIALIZED VIEW total AS SELECT 2 AS n;")
    text = f"import medallion_assets as ma\ndefs = ma.definitions(ma.load_lakeflow({str(bundle)!r}))"
    assert not start(yard, yard.write("dagster_code/defs.py", text))
    assert [each.latest.name for each in pipelines(yard).values()] == ["shop/sales"]


def test_a_claim_on_a_table_that_was_never_written_lapses_with_its_definition(yard):
    start(yard, sql_project(yard, "a/p.sql", own="SELECT 1 AS n", total="SELECT 1 AS n"))
    other = sql_project(yard, "b/p.sql", total="SELECT 2 AS n")
    assert start(yard, other) == {"gold.total"}
    start(yard, sql_project(yard, "a/p.sql", own="SELECT 1 AS n"))
    assert not start(yard, other)


@pytest.mark.parametrize("names", [("total", "total_quarantine"), ("total_fixes", "total")])
def test_the_names_of_a_tables_stores_are_protected(yard, names):
    start(yard, sql_project(yard, "a/p.sql", **{names[0]: "SELECT 1 AS n"}))
    assert start(yard, sql_project(yard, "b/p.sql", **{names[1]: "SELECT 2 AS n"})) == {f"gold.{names[1]}"}
