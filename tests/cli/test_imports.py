"""A command that has no rows to work on does not wait for the libraries that work on rows."""

import json
import subprocess
import sys

from pipeline_files import pipeline

SLOW_LIBRARIES = {"apprise", "botocore", "confluent_kafka", "grpc", "pandas", "pandera", "pysail", "sqlglot"}
COMMAND = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules))))
from medallion_assets.cli import start
start()
"""


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-c", COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_status_and_an_idle_run_import_no_slow_library(yard):
    yard.land("raw/a.csv", "n\n1\n-1")
    options = [pipeline(yard, "@ma.expect_or_drop('positive', 'CAST(n AS INT) > 0')"), "--engine", "sail"]
    assert "pysail" in imported_by("run", *options)

    assert not imported_by("status", *options) & SLOW_LIBRARIES
    assert not imported_by("run", *options) & SLOW_LIBRARIES
