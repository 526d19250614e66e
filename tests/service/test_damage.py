"""A damaged or missing file is named, with a way back that works."""

import re
import shlex
import shutil

import dagster as dg
import pytest

from medallion_assets.orchestration.in_process.opening import LakeflowOptions, open_pipeline

PIPELINE = """
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing/raw"))

    @ma.silver(inputs=[raw], schema="id STRING, n INT", keys="id", sequence_by="n")
    @ma.expect_or_drop("positive", "n > 0")
    def clean(rows):
        return rows

    defs = ma.definitions([clean])
"""
HARMS = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "cut off": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "garbled": lambda file: file.write_bytes(b"PAR1" + b"\xff" * 200 + file.read_bytes()[204:]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
}
STATE, ENTRY = "silver/clean/_medallion/*.state.json.gz", "silver/clean/_delta_log/*.json"


@pytest.fixture(scope="module")
def healthy(new_yard):
    yard = new_yard()
    path = yard.write("pipeline.py", PIPELINE)
    for n in (1, 2):
        yard.land(f"raw/{n}.csv", f"id,n\na,{n}\nb{n},{n}\nc,-{n}")
        assert yard.cli("run", path).exit_code == 0
    return yard


@pytest.fixture
def pipeline(healthy, yard):
    shutil.copytree(healthy.folder, yard.folder, dirs_exist_ok=True)
    return yard.folder / "pipeline.py"


def harm(yard, pattern, how):
    file = max(yard.lake.glob(pattern))
    HARMS[how](file)
    return file


def commands_in(message, pipeline):
    lines = re.findall(r"^ +medallion (.*)$", message, re.MULTILINE)
    assert lines, message
    return [[pipeline if word == "PIPELINE" else word for word in shlex.split(line)] for line in lines]


def follow(yard, pipeline, message):
    for command in commands_in(message, pipeline):
        done = yard.cli(*command)
        assert done.exit_code == 0, done.output


def assert_intact(yard, pipeline):
    assert yard.cli("run", pipeline).exit_code == 0
    assert yard.rows("silver.clean", "id n") == [("a", 2), ("b1", 1), ("b2", 2)]
    assert yard.rows("silver.clean_quarantine", "n") == ["-1", "-2"]


@pytest.mark.parametrize(
    ("pattern", "how"),
    [
        (STATE, "empty"),
        (STATE, "missing"),
        (ENTRY, "empty"),
        (ENTRY, "cut off"),
        ("silver/clean/*.parquet", "missing"),
        ("_restricted/silver/clean/_changes/*.parquet", "cut off"),
        ("_restricted/silver/clean/_changes/_delta_log/*.json", "zeroed"),
        ("_restricted/silver/clean_quarantine/*.parquet", "empty"),
        ("_restricted/silver/clean_quarantine/_delta_log/*.json", "cut off"),
        ("bronze/raw/*.parquet", "missing"),
    ],
)
def test_a_run_names_the_file_and_a_way_back_that_works(yard, pipeline, pattern, how):
    file = harm(yard, pattern, how)
    done = yard.cli("run", pipeline)
    assert done.exit_code == 1
    assert str(file) in done.stderr
    follow(yard, pipeline, done.stderr)
    assert_intact(yard, pipeline)


def test_bronze_that_lost_its_state_is_loaded_again_and_then_its_reader(yard, pipeline):
    harm(yard, "bronze/raw/_medallion/*.state.json.gz", "zeroed")
    drop, refresh = commands_in(yard.cli("run", pipeline).stderr, pipeline)
    yard.cli(*drop)
    assert "--full-refresh silver.clean" in yard.cli(*refresh).stderr
    yard.cli("run", pipeline, "--full-refresh", "silver.clean")
    assert_intact(yard, pipeline)


def test_damaged_history_can_be_given_up(yard, pipeline):
    harm(yard, "medallion/rule_results/_delta_log/*.json", "cut off")
    follow(yard, pipeline, yard.cli("run", pipeline, "--full-refresh", "clean").stderr)
    assert yard.cli("run", pipeline, "--full-refresh", "clean").exit_code == 0


def test_a_damaged_list_of_pending_commits_is_named(yard, pipeline):
    state = max(yard.lake.glob(STATE))
    pending = yard.restricted("silver.clean").joinpath("_medallion", state.name.replace("state", "owed"))
    pending.write_bytes(b"junk")
    message = yard.cli("run", pipeline).stderr
    assert str(pending) in message
    follow(yard, pipeline, message)
    assert_intact(yard, pipeline)


def test_a_keyed_table_does_not_go_on_without_its_changes(yard, pipeline):
    shutil.rmtree(yard.lake / "_restricted/silver/clean/_changes")
    follow(yard, pipeline, yard.cli("run", pipeline).stderr)
    assert_intact(yard, pipeline)


@pytest.mark.parametrize("how", HARMS)
def test_a_damaged_input_fails_the_table_that_reads_it(yard, pipeline, how):
    file = harm(yard, "bronze/raw/*.parquet", how)
    done = yard.cli("run", pipeline, "--select", "clean", "--full-refresh", "clean")
    assert f"bronze.raw is damaged: {file}" in done.stderr
    assert len(yard.rows("silver.clean")) == 3


@pytest.mark.parametrize(
    ("pattern", "how"),
    [(STATE, "zeroed"), (ENTRY, "cut off"), ("_restricted/silver/clean_quarantine/*.parquet", "zeroed")],
)
@pytest.mark.parametrize("command", ["check", "report", "maintain"])
def test_other_commands_name_the_file(yard, pipeline, command, pattern, how):
    file = harm(yard, pattern, how)
    done = yard.cli(command, pipeline, *(["--out", yard.folder / "report.html"] if command == "report" else []))
    assert done.exit_code != 0
    assert str(file) in done.stderr


@pytest.mark.parametrize(("pattern", "how"), [(ENTRY, "empty"), ("silver/clean/*.parquet", "missing")])
def test_a_query_names_the_file(yard, pipeline, pattern, how):
    file = harm(yard, pattern, how)
    assert str(file) in yard.sql("SELECT count(*) FROM silver.clean", status=1)


@pytest.mark.parametrize("pattern", ["bronze/raw/_delta_log/*0.json", "bronze/raw/_delta_log/*1.json"])
@pytest.mark.parametrize("how", ["missing", "empty"])
def test_damage_to_an_older_log_entry_is_found(yard, pipeline, pattern, how):
    yard.land("raw/3.csv", "id,n\nd,3")
    yard.cli("run", pipeline, "--select", "raw")
    file = harm(yard, pattern, how)
    assert str(file) in yard.sql("SELECT count(*) FROM bronze.raw", status=1)


@pytest.mark.parametrize("how", ["missing", "empty", "cut off"])
@pytest.mark.parametrize("name", ["*.checkpoint.parquet", "_last_checkpoint"])
def test_a_damaged_checkpoint_is_named_or_done_without(yard, pipeline, name, how):
    yard.cli("maintain", pipeline)
    file = harm(yard, f"bronze/raw/_delta_log/{name}", how)
    done = yard.cli("sql", "SELECT count(*) AS n FROM bronze.raw", "--lake", yard.lake, "--json")
    assert str(file) in done.stderr or '"n": 6' in done.stdout


@pytest.mark.parametrize(
    ("sensor", "pattern"),
    [("landing", "bronze/raw/_medallion/*.state.json.gz"), ("sources", STATE), ("sources", ENTRY)],
)
def test_a_sensor_launches_a_run_to_report_it(yard, pipeline, sensor, pattern):
    harm(yard, pattern, "empty")
    defs = open_pipeline(pipeline, LakeflowOptions()).defs
    with dg.instance_for_test() as instance:
        context = dg.build_sensor_context(instance, definitions=defs)
        assert defs.resolve_sensor_def(f"medallion_{sensor}").evaluate_tick(context).run_requests
