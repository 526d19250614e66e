"""A bundle's values, variables, targets and presets come out as they do in the Databricks CLI."""

import json
import subprocess
import textwrap
import zipfile

import pytest

import medallion_assets as ma

PIPELINE = """
bundle: {name: shop}
include: [more/*.yml]
resources:
  pipelines:
    etl:
      catalog: main
      schema: sales
      libraries: [{file: {path: query.sql}}]
      configuration:
        value: %s
"""


@pytest.fixture(autouse=True)
def user(monkeypatch):
    monkeypatch.setenv("LOGNAME", "Ada.L")


def write_bundle(yard, value, more=""):
    yard.write("query.sql", "CREATE LIVE TABLE t AS SELECT '${value}' AS value")
    yard.write("more/more.yml", more)
    return yard.write("databricks.yml", PIPELINE % value)


def load(yard, value="x", more="", **settings):
    (table,) = ma.load_lakeflow(write_bundle(yard, value, more), **settings)
    return table


def value_of(yard, value, more="", **settings):
    """The text that the pipeline's query gets for this value in its configuration."""
    return load(yard, value, more, **settings).flows[0].query.text.split("'")[1]


def jobs_of(yard, more, **settings):
    return load(yard, more=more, **settings).loaded_from.bundle.jobs


@pytest.mark.parametrize("text", ["NO", "on", "12:30", "2026-01-01T00:00:00Z", "2026-01-01", "true", "42", "0.5"])
def test_a_value_stays_as_it_is_written(yard, text):
    assert value_of(yard, text) == text


@pytest.mark.parametrize(("written", "text"), [("010", "10"), ("1.10", "1.1"), ("True", "true"), ('"010"', "010")])
def test_a_number_or_boolean_without_quotes_is_spelled_as_the_cli_does(yard, written, text):
    assert value_of(yard, written) == text


VALUES = """
defaults: &defaults {catalog_name: main}
variables:
  sites: {type: complex, default: [oslo, {name: bergen, ids: [4, 5]}]}
  same: {type: complex, default: "${var.sites}"}
  zone_default: {default: west}
resources:
  schemas:
    raw: {<<: *defaults, name: raw}
  volumes:
    files: {catalog_name: main, schema_name: "${resources.schemas.raw.name}", name: files}
"""


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("${var.sites[0]}", "oslo"),
        ("${var.same[1].name}-${variables.sites.value[1].ids[1]}", "bergen-5"),
        ("${var.zone_${bundle.target}}", "west"),
        ("${workspace.root_path}", "/Workspace/Users/Ada.L/.bundle/shop/default"),
        ("/Workspace/${workspace.artifact_path}", "/Workspace/Users/Ada.L/.bundle/shop/default/artifacts"),
        ("${workspace.current_user.short_name}", "ada_l"),
        ("${resources.pipelines.etl.id}", "etl"),
        ("${resources.schemas.raw.id}", "main.raw"),
        ("${resources.volumes.files.volume_path}", "/Volumes/main/raw/files"),
    ],
)
def test_a_substitution_is_filled_in(yard, written, text):
    assert value_of(yard, written, VALUES) == text


def test_the_branch_comes_from_git(yard):
    subprocess.run(["git", "init", "--quiet", "--initial-branch=trunk", yard.folder], check=True)
    assert value_of(yard, "${bundle.git.branch}") == "trunk"


UNKNOWN = """
variables:
  unset: {description: Nobody gives it}
  warehouse: {lookup: {warehouse: Shared}}
  loop: {default: "a${var.loop}"}
  sites: {type: complex, default: [oslo]}
"""


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("${var.unset}", r"value \(databricks.yml:11\): .* Give one with --var unset="),
        ("id-${var.warehouse}", "is looked up in a workspace"),
        ("${var.sites[1]}", r"\$\{var.sites\[1\]\} has no value"),
        ("in ${var.sites}", "is a list or a mapping"),
        ("${var.sites}", "is a list or a mapping"),
        ("${var.loop}", "refers to itself"),
        ("${workspace.host}", "has no value here"),
        ('"{{secrets/shop/key}}"', "secrets. Give its value with --param value="),
    ],
)
def test_nothing_unresolved_reaches_a_query(yard, written, message):
    with pytest.raises(ma.DefinitionError, match=message):
        load(yard, written, UNKNOWN)


def test_a_default_in_python_does_not_hide_an_unresolved_value(yard):
    bundle = write_bundle(yard, "${var.unset}", UNKNOWN)
    yard.write("query.py", "import dlt\nspark.conf.get('value', 'else')\ndlt.table(name='t')(lambda: spark.range(1))")
    bundle.write_text(bundle.read_text().replace("query.sql", "query.py"))
    with pytest.raises(ma.DefinitionError, match=r"query\.py:2: .*--var unset="):
        ma.load_lakeflow(bundle)


def test_a_variable_that_nothing_reads_needs_no_value(yard):
    unread = """
    resources:
      pipelines:
        etl:
          clusters: [{policy_id: "${var.unset}"}]
          configuration: {unread: "${var.warehouse}"}
          libraries: [{whl: "${var.unset}/*.whl"}, {pypi: {package: absent}}]
    """
    assert value_of(yard, "x", UNKNOWN + textwrap.dedent(unread)) == "x"


def test_each_source_of_a_variable_wins_over_the_one_before(yard, monkeypatch):
    more = "variables: {v: {default: default}}\n"
    assert value_of(yard, "${var.v}", more) == "default"
    more += "targets: {dev: {variables: {v: target}}}"
    assert value_of(yard, "${var.v}", more) == "target"
    yard.write(".databricks/bundle/dev/variable-overrides.json", '{"v": "file"}')
    assert value_of(yard, "${var.v}", more) == "file"
    monkeypatch.setenv("BUNDLE_VAR_v", "environment")
    assert value_of(yard, "${var.v}", more) == "environment"
    assert value_of(yard, "${var.v}", more, parameters={"v": "parameter"}) == "parameter"
    assert value_of(yard, "${var.v}", more, parameters={"v": "parameter"}, variables={"v": "given"}) == "given"


@pytest.mark.parametrize(
    ("variables", "message"), [({"sits": "x"}, "no variable 'sits'.*sites"), ({"sites": "x"}, "sites is complex")]
)
def test_a_wrong_variable_is_refused(yard, variables, message):
    with pytest.raises(ma.DefinitionError, match=message):
        load(yard, more=UNKNOWN, variables=variables)


TARGETS = "variables: {a: {}, b: {}}\nenvironments: {dev: {default: true}, prod: {}, test: {}}"


def test_the_environment_chooses_a_target_unless_one_is_given(yard, monkeypatch):
    monkeypatch.setenv("DATABRICKS_BUNDLE_TARGET", "prod")
    assert value_of(yard, "${bundle.target}", TARGETS) == "prod"
    assert value_of(yard, "${bundle.target}", TARGETS, target="test") == "test"


def test_the_command_line_takes_the_options_of_the_cli(yard):
    write_bundle(yard, "${bundle.target} ${var.a} ${var.b}", TARGETS)
    done = yard.cli("run", yard.folder, "-t", "prod", "--var", 'a=1,"b=2,3"')
    assert done.exit_code == 0, done.output
    assert yard.rows("sales.t", "value") == ["prod 1 2,3"]


def test_a_schema_may_have_its_catalog(yard):
    table = load(yard, more="resources: {pipelines: {etl: {schema: hr.people}}}")
    assert table.name == "people.t"
    assert table.catalog == "hr"


JOB = """
resources:
  schemas:
    sales: {catalog_name: main, name: sales}
  jobs:
    nightly:
      name: nightly
      schedule: {quartz_cron_expression: "0 0 3 * * ?"}
      trigger: {pause_status: UNPAUSED}
      tasks: [{task_key: first, max_retries: 1}, {task_key: second}]
targets:
  dev: {mode: development}
  test: {presets: {name_prefix: "[test]", trigger_pause_status: PAUSED}}
  prod:
    resources: {jobs: {nightly: {tasks: [{task_key: first, max_retries: 3}, {task_key: third}]}}}
"""


def test_a_target_merges_tasks_by_their_key(yard):
    assert jobs_of(yard, JOB, target="prod")["nightly"]["tasks"] == [
        {"task_key": "first", "max_retries": 3},
        {"task_key": "second"},
        {"task_key": "third"},
    ]


@pytest.mark.parametrize(("target", "status"), [("dev", "PAUSED"), ("test", "PAUSED"), ("prod", None)])
def test_presets_pause_only_what_has_no_status_of_its_own(yard, target, status):
    job = jobs_of(yard, JOB, target=target)["nightly"]
    assert job["schedule"].get("pause_status") == status
    assert job["trigger"]["pause_status"] == "UNPAUSED"


@pytest.mark.parametrize(("target", "schema"), [("dev", "dev_ada_l_sales"), ("test", "test_sales"), ("prod", "sales")])
def test_a_pipeline_follows_the_prefix_of_a_schema_that_the_bundle_declares(yard, target, schema):
    assert load(yard, more=JOB, target=target).name == f"{schema}.t"


def test_a_path_to_the_uploaded_files_is_read_from_the_bundle(yard):
    bundle = write_bundle(yard, "${workspace.root_path}/files/landing")
    yard.write("query.sql", "CREATE LIVE TABLE t AS SELECT id FROM read_files('${value}', format => 'csv')")
    yard.land("a.csv", "id\n7\n")
    yard.update(*ma.load_lakeflow(bundle))
    assert yard.rows("sales.t", "id") == [7]


def test_an_archive_is_read_as_its_notebooks(yard):
    python = ["import dlt", "%md Some words", "@dlt.table\ndef one():\n    return spark.range(1)"]
    notebooks = {"etl/one.python": python, "etl/two.sql": ["CREATE LIVE TABLE two AS SELECT id + 2 AS id FROM one"]}
    with zipfile.ZipFile(yard.folder / "etl.dbc", "w") as archive:
        archive.writestr("manifest.mf", "{}")
        for name, cells in notebooks.items():
            commands = [{"position": position, "command": cell} for position, cell in enumerate(cells)]
            archive.writestr(name, json.dumps({"commands": commands[::-1]}))
    yard.update(*ma.load_lakeflow(yard.folder / "etl.dbc"))
    assert yard.rows("default.two", "id") == [2]


def test_check_lists_the_keys_that_have_no_effect(yard):
    more = """\
    workspace: {host: "https://example.invalid"}
    resources:
      dashboards: {sales: {display_name: Sales}}
      pipelines:
        etl:
          photon: true
          configuration: {pipelines.maxFlowRetryAttempts: 2, spark.sql.ansi.enabled: true}
          libraries: [{whl: etl.whl}]
    """
    done = yard.cli("check", write_bundle(yard, "x", more))
    assert done.exit_code == 0, done.output
    assert done.stdout.splitlines()[-3:] == [
        "These keys of the bundle have no effect here:",
        "  more/more.yml: workspace.host (line 1), resources.dashboards (line 3)",
        "  more/more.yml, pipelines.etl: photon (line 6), configuration.pipelines.maxFlowRetryAttempts (line 7), "
        "libraries[1].whl (line 8)",
    ]
