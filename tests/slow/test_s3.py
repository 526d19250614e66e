"""A lake and a landing folder on moto's S3."""

import re

import pytest

from accounts import ROWS, act, audit, copies, rival
from faults import before_step
from harness import ENGINE, MEDALLION
from medallion_resources.engine import Engine
from medallion_resources.storage import Location
from processes import medallion, run_tests, started, tables_of
from s3_server import SECRET, serving

PIPELINE = """
    import medallion_assets as ma

    @ma.silver(inputs=[ma.bronze("raw", ma.Files("s3://bucket/for-{engine}/*.csv"))], schema="id INT")
    @ma.expect_or_drop("coin", "rand() < 0.5")
    def clean(raw):
        return raw

    defs = ma.definitions([clean], lake="s3://bucket/{engine}", engine="{engine}")
"""
EVERY_ID = """
    SELECT count(*) AS n, count(DISTINCT id) AS ids FROM (
      SELECT id FROM silver.clean UNION ALL SELECT int(id) FROM silver.clean_quarantine WHERE _released_at IS NULL)
"""


@pytest.fixture(scope="module")
def s3():
    """One for all tests: Sail keeps the endpoint that it first used for a bucket."""
    with serving() as server:
        yield server


@pytest.fixture
def profile(yard, s3, monkeypatch):
    """The region and the credentials are in a profile alone."""
    config = yard.write("aws/config", "[profile lake]\nregion = us-east-1")
    keys = yard.write("aws/credentials", f"[lake]\naws_access_key_id = test\naws_secret_access_key = {SECRET}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name)
    for name, value in {"AWS_PROFILE": "lake", "AWS_CONFIG_FILE": config, "AWS_SHARED_CREDENTIALS_FILE": keys}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize("engine", ["sail", "spark"])
def test_racing_runs_recovery_and_maintenance(yard, s3, profile, engine):
    client, lake = s3.client, f"s3://bucket/{engine}"
    path = yard.write("pipeline.py", PIPELINE.format(engine=engine))
    for number in range(2):
        rows = "\n".join(map(str, range(number * 50, number * 50 + 50)))
        client.put_object(Bucket="bucket", Key=f"for-{engine}/dag ø {number}.csv", Body=f"id\n{rows}".encode())
        with started([MEDALLION, "run", path]) as one, started([MEDALLION, "run", path]) as other:
            assert (one.wait(400), other.wait(400)) == (0, 0)
    outputs = [
        medallion(*command) for command in (["replay", path, "clean"], ["maintain", path], ["run", path, "--json"])
    ]
    assert {table["status"] for table in tables_of(outputs[-1]).values()} == {"unchanged"}
    counted = medallion("sql", EVERY_ID, "--lake", lake, "--engine", engine, "--json")
    assert counted.stdout.strip() == '[{"n": 100, "ids": 100}]'

    outputs.append(medallion("run", path, "--lake", "s3://missing/lake", status=1))
    outputs.append(medallion("run", path, "--lake", f"s3://test:{SECRET}@bucket/lake", status=2))
    assert not any(SECRET in done.stdout + done.stderr or "Traceback" in done.stderr for done in outputs)
    for entry in client.list_objects_v2(Bucket="bucket", Prefix=f"{engine}/")["Contents"]:
        assert SECRET.encode() not in client.get_object(Bucket="bucket", Key=entry["Key"])["Body"].read()


@pytest.mark.parametrize(
    ("history", "action"), [([0, "run", 1], "only bronze.raw"), ([0, "run", 1, "only bronze.raw"], "only silver.clean")]
)
def test_a_rival_removes_a_manifest_that_was_just_seen(tmp_path, s3, history, action):
    """Reading or deleting an object takes two requests, and the first says that it is there."""
    second_requests = re.compile(r"^(GET|DELETE) .*/_medallion/")
    for number, yard in copies(tmp_path, history):
        yard.lake = s3.upload(yard.lake, f"{tmp_path.name}/{number}")
        with s3.before_request(number, second_requests, lambda yard=yard: rival(yard, action)) as requests:
            assert not act(yard, action), requests[number:][:1]
        if len(requests) <= number:
            assert number >= 3
            return
        assert not act(yard, "run")
        audit(yard, {0, 1, 9})


def test_a_crash_before_any_step(tmp_path, s3):
    Engine(ENGINE, schemes=[Location("s3://bucket").scheme]).spark.range(1).count()
    for number, yard in copies(tmp_path, [0, "only bronze.raw"]):
        yard.lake = s3.upload(yard.lake, f"crashes/{number}")
        with before_step(number) as steps:
            assert not act(yard, "only silver.clean")
        if len(steps) <= number:
            assert number > 5
            return
        assert not act(yard, "only silver.clean")
        kept, held = yard.rows("silver.clean", "id"), yard.rows("silver.clean_quarantine", "id")
        assert sorted([*kept, *map(int, held)]) == list(range(ROWS))


def test_crashes_on_apache_spark():
    run_tests("spark", "tests/slow/test_s3.py::test_a_crash_before_any_step")


def test_an_entry_of_the_log_is_written_once(s3, profile):
    entry = Location("s3://bucket/once ø/0.json")
    entry.write_new(b"first")
    with pytest.raises(FileExistsError):
        entry.write_new(b"second")
    assert s3.client.get_object(Bucket="bucket", Key="once ø/0.json")["Body"].read() == b"first"


def test_a_connector_that_cannot_be_fetched_is_named(yard, s3):
    resolver = f'<filesystem name="none"><artifact pattern="{yard.folder}/[artifact].[ext]"/></filesystem>'
    ivy = f'<ivysettings><settings defaultResolver="none"/><resolvers>{resolver}</resolvers></ivysettings>'
    config = {"spark.jars.ivySettings": str(yard.write("ivy.xml", ivy)), "spark.jars.ivy": str(yard.folder / "ivy")}
    text = PIPELINE.replace('engine="{engine}"', f'engine="spark", spark_config={config}').replace("{engine}", "bare")
    s3.client.put_object(Bucket="bucket", Key="for-bare/a.csv", Body=b"id\n1")
    done = medallion("run", yard.write("pipeline.py", text), status=1)
    assert "could not fetch org.apache.hadoop:hadoop-aws:3." in done.stderr
