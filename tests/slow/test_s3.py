"""A lake and a landing folder on moto's S3."""

import itertools
import re

import pytest

import buckets
import medallion_assets as ma
import stored_lakes
from accounts import act, after, audit, rival
from faults import before_each_step, crash_before_step
from harness import DEEP, ENGINE, deep_only
from medallion_assets.catalog.migrating import migrate
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location
from processes import medallion, run_tests, tables_of
from s3_server import SECRET, serving


@pytest.fixture(scope="module")
def s3():
    """One for all tests: Sail keeps the endpoint that it first used for a bucket."""
    with serving() as server:
        yield server


@pytest.fixture
def profile(yard, s3, monkeypatch):
    """The region and the credentials are in a profile alone."""
    config = yard.write("aws/config", "[profile lake]\nregion = eu-north-1")
    keys = yard.write("aws/credentials", f"[lake]\naws_access_key_id = test\naws_secret_access_key = {SECRET}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name)
    for name, value in {"AWS_PROFILE": "lake", "AWS_CONFIG_FILE": config, "AWS_SHARED_CREDENTIALS_FILE": keys}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.deep
@pytest.mark.parametrize("engine", ["sail", "spark"] if DEEP else ["sail"])
def test_racing_runs_recovery_and_maintenance(yard, s3, profile, engine):
    landing, lake = Location(f"s3://bucket/for-{engine}"), Location(f"s3://bucket/{engine}")
    path = buckets.pipeline(yard, landing, lake, engine)
    outputs = buckets.race_and_recover(path, landing, lake, engine)
    outputs.append(medallion("run", path, "--lake", "s3://missing/lake", status=1))
    outputs.append(medallion("run", path, "--lake", f"s3://test:{SECRET}@bucket/lake", status=2))
    buckets.assert_secret_is_kept(SECRET, outputs, lake)
    if engine == "sail":
        buckets.erase_a_row(path, lake)


def test_spark_loads_from_a_bucket_and_writes_to_it(yard, s3, profile):
    landing = Location("s3://bucket/for-one-run")
    (landing / "dag ø.csv").write("id,town\n1,Bodø\n2,Moss".encode())
    path = buckets.pipeline(yard, landing, Location("s3://bucket/one-run"), "spark")
    clean = tables_of(medallion("run", path, "--json"))["silver.clean"]
    assert clean["rows_written"] + clean["rows_quarantined"] == 2


RACED_WRITES = [([0, "run", 1, "only bronze.raw"], "only silver.clean"), ([0, "run", 1], "only bronze.raw")]


@pytest.mark.deep
@pytest.mark.parametrize(("history", "action"), RACED_WRITES if DEEP else RACED_WRITES[:1])
def test_a_rival_removes_a_manifest_that_was_just_seen(tmp_path, s3, history, action):
    """Reading or deleting an object takes two requests, and the first says that it is there."""
    # The files of the lake's record are left out, since those are never removed.
    second_requests = re.compile(r"^(GET|DELETE) .*/_medallion/(?!\d+\.lake\.)")
    start = after(tmp_path, history)
    for number in itertools.count(step=1 if DEEP else 8):
        yard = buckets.uploaded_copy(start, str(number), Location(f"s3://bucket/{tmp_path.name}"))
        with s3.before_request(number, second_requests, lambda yard=yard: rival(yard, action)) as requests:
            assert not act(yard, action), requests[number:][:1]
        if len(requests) <= number:
            assert number >= 3
            return
        assert not act(yard, "run")
        audit(yard, {0, 1, 9})


@pytest.mark.deep
def test_a_crash_before_any_step(tmp_path, s3):
    Engine(ENGINE, schemes=[Location("s3://bucket").scheme]).spark.range(1).count()
    buckets.crash_before_each_step(tmp_path, Location("s3://bucket/crashes"))


@deep_only
def test_crashes_on_apache_spark():
    run_tests("spark", "tests/slow/test_s3.py::test_a_crash_before_any_step")


def test_a_table_in_a_bucket_is_read_and_exported(yard, s3, profile):
    lake, out = "s3://bucket/to-read", "s3://bucket/exports/t.csv"
    statements = "CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2); SELECT * FROM t VERSION AS OF 0"
    yard.cli("sql", statements, "--lake", lake, "--engine", "sail", "--out", out)
    assert Location(out).read() == b'"n"\n1\n'
    assert ma.read_table("t", lake)["n"].to_pylist() == [1, 2]
    assert ma.read_table("t", lake, version=0)["n"].to_pylist() == [1]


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
    s3.client.put_object(Bucket="bucket", Key="for-bare/a.csv", Body=b"id,town\n1,Moss")
    done = medallion(
        "run", buckets.pipeline(yard, "s3://bucket/for-bare", "s3://bucket/bare", "spark", config), status=1
    )
    assert "could not fetch org.apache.hadoop:hadoop-aws:3." in done.stderr


@pytest.mark.deep
@pytest.mark.parametrize("archive", stored_lakes.PROJECTS if DEEP else ["corrected_format_2"])
def test_an_old_lake_is_migrated_also_after_a_crash(yard, s3, archive):
    old, root = stored_lakes.unpack(yard, archive), Location(f"s3://bucket/{archive}")
    before = stored_lakes.contents(old)
    whole = buckets.uploaded_copy(old, f"{archive}-whole", root)
    with before_each_step(lambda _: None) as steps:
        migrate(stored_lakes.lake_of(whole))
    assert stored_lakes.contents(whole) == before

    for number in range(1, len(steps), 10) if DEEP else [len(steps) - 20]:
        crashed = buckets.uploaded_copy(old, f"{archive}-{number}", root)
        with crash_before_step(number):
            migrate(stored_lakes.lake_of(crashed))
        assert stored_lakes.contents(crashed) == before
        migrate(stored_lakes.lake_of(crashed))
        assert stored_lakes.stored_files(crashed) == stored_lakes.stored_files(whole)
        assert stored_lakes.contents(crashed) == before


def test_a_catalog_in_a_bucket_is_written_by_one_lake_and_read_by_another(yard, s3):
    place = "--catalog", "far=s3://bucket/far", "--engine", "sail"
    medallion("sql", "CREATE TABLE far.s.t AS SELECT 'stored' AS v", "--lake", yard.lake, *place)
    other_lake = "--lake", yard.folder / "other", *place
    assert "stored" in medallion("sql", "SELECT * FROM far.s.t", *other_lake).stdout
    assert "read-only" in medallion("sql", "DROP TABLE far.s.t", *other_lake, status=1).stderr
