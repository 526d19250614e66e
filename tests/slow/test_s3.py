"""A lake and a landing folder on moto's S3, with Sail."""

import subprocess
import sys

import boto3
import pytest

from harness import MEDALLION
from processes import free_port, listening, medallion, started, tables_of, until

SECRET = "s3cr3t-for-tests"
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


@pytest.fixture
def s3():
    port = free_port()
    env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with started([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], stderr=subprocess.DEVNULL):
        until(lambda: listening(port))
        client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=env["AWS_ENDPOINT_URL"],
            aws_access_key_id="test",
            aws_secret_access_key=SECRET,
        )
        client.create_bucket(Bucket="bucket")
        yield client, env


def test_racing_runs_recovery_and_maintenance(yard, s3):
    client, env = s3
    path = yard.write("pipeline.py", PIPELINE)
    for number in range(2):
        rows = "\n".join(map(str, range(number * 50, number * 50 + 50)))
        client.put_object(Bucket="bucket", Key=f"landing/dag ø {number}.csv", Body=f"id\n{rows}".encode())
        with started([MEDALLION, "run", path], env) as one, started([MEDALLION, "run", path], env) as other:
            assert (one.wait(200), other.wait(200)) == (0, 0)
    outputs = [
        medallion(*command, **env)
        for command in (["replay", path, "clean"], ["maintain", path], ["run", path, "--json"])
    ]
    assert {table["status"] for table in tables_of(outputs[-1]).values()} == {"unchanged"}
    counted = medallion("sql", EVERY_ID, "--lake", "s3://bucket/lake", "--engine", "sail", "--json", **env)
    assert counted.stdout.strip() == '[{"n": 100, "ids": 100}]'

    outputs.append(medallion("run", path, "--lake", "s3://missing/lake", status=1, **env))
    outputs.append(medallion("run", path, "--lake", f"s3://test:{SECRET}@bucket/lake", status=2, **env))
    assert not any(SECRET in done.stdout + done.stderr or "Traceback" in done.stderr for done in outputs)
    for entry in client.list_objects_v2(Bucket="bucket", Prefix="lake/")["Contents"]:
        assert SECRET.encode() not in client.get_object(Bucket="bucket", Key=entry["Key"])["Body"].read()
