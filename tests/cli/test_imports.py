"""A command that has no rows to work on does not wait for the libraries that work on rows."""

import json
import subprocess
import sys

from pipeline_files import pipeline

SLOW_LIBRARIES = set("apprise botocore confluent_kafka grpc pandas pandera pysail sqlglot starlette uvicorn".split())
COMMAND = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules))))
from medallion_assets.cli import start
start()
"""


def imported_by(*arguments):
    """The slow libraries that the command has imported when it ends."""
    done = subprocess.run([sys.executable, "-c", COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return SLOW_LIBRARIES.intersection(json.loads(done.stdout.splitlines()[-1]))


def test_status_and_an_idle_run_import_no_slow_library(yard, monkeypatch):
    # An earlier test's Sail session has set this, and it makes PySpark import Spark Connect and pandas at once.
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)
    yard.land("raw/a.csv", "n\n1\n-1")
    options = [pipeline(yard, "@ma.expect_or_drop('positive', 'CAST(n AS INT) > 0')"), "--engine", "sail"]
    assert "pysail" in imported_by("run", *options)

    # `python -X importtime` shows who imports one. For pandas, `pa.array`, `pa.scalar` or `pa.table` is enough.
    assert not imported_by("status", *options)
    assert not imported_by("run", *options)
