"""A lake and a landing folder on moto's S3, with Sail."""

import re

import pytest

from accounts import act, audit, copies, rival
from harness import MEDALLION
from processes import medallion, started, tables_of
from s3_server import SECRET, serving

PIPELINE = """
    import medallion_assets as ma

    @ma.silver(inputs=[ma.bronze("raw", ma.Files("s3://bucket/landing/*.csv"))], schema="id INT")
    @ma.expect_or_drop("coin", "rand() < 0.5")
    def clean(raw):
        return raw

    defs = ma.definitions([clean], lake="s3://bucket/lake", engine="sail")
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


def test_racing_runs_recovery_and_maintenance(yard, s3):
    client = s3.client
    path = yard.write("pipeline.py", PIPELINE)
    for number in range(2):
        rows = "\n".join(map(str, range(number * 50, number * 50 + 50)))
        client.put_object(Bucket="bucket", Key=f"landing/dag ø {number}.csv", Body=f"id\n{rows}".encode())
        with started([MEDALLION, "run", path]) as one, started([MEDALLION, "run", path]) as other:
            assert (one.wait(200), other.wait(200)) == (0, 0)
    outputs = [
        medallion(*command) for command in (["replay", path, "clean"], ["maintain", path], ["run", path, "--json"])
    ]
    assert {table["status"] for table in tables_of(outputs[-1]).values()} == {"unchanged"}
    counted = medallion("sql", EVERY_ID, "--lake", "s3://bucket/lake", "--engine", "sail", "--json")
    assert counted.stdout.strip() == '[{"n": 100, "ids": 100}]'

    outputs.append(medallion("run", path, "--lake", "s3://missing/lake", status=1))
    outputs.append(medallion("run", path, "--lake", f"s3://test:{SECRET}@bucket/lake", status=2))
    assert not any(SECRET in done.stdout + done.stderr or "Traceback" in done.stderr for done in outputs)
    for entry in client.list_objects_v2(Bucket="bucket", Prefix="lake/")["Contents"]:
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
