"""The JVM's class-data archive is made after a first run, and used by the next."""

import os
import subprocess
import sys
import time

from harness import deep_only

SHARED_CLASSES = """
from medallion_resources.engines.engine import Engine
spark = Engine("spark", {"spark.driver.extraJavaOptions": "-Xlog:class+load:file=classes.log"}).spark
spark.range(1).collect()
"""


@deep_only
def test_a_first_run_leaves_an_archive_that_the_next_one_loads_spark_from(tmp_path, monkeypatch):
    cache = tmp_path / "a cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    # A session on Sail in this process leaves variables that would send another to Spark Connect.
    for name in ["MEDALLION_CLASS_ARCHIVE", *(name for name in os.environ if name.startswith("SPARK_"))]:
        monkeypatch.delenv(name, raising=False)

    def source_of_spark():
        subprocess.run([sys.executable, "-c", SHARED_CLASSES], cwd=tmp_path, check=True)
        lines = (tmp_path / "classes.log").read_text().splitlines()
        return next(line for line in lines if " org.apache.spark.SparkContext " in line).partition("source: ")[2]

    assert source_of_spark().endswith(".jar")
    deadline = time.monotonic() + 600
    while not list(cache.glob("*/*.jsa")) and time.monotonic() < deadline:
        time.sleep(1)
    assert source_of_spark().startswith("shared objects file")
