"""Spark's JVM under Java options of the user's own."""

import subprocess
import sys

from processes import environment

PROGRAM = """
import sys
from medallion_resources.engines.engine import Engine

spark = Engine("spark", {"spark.driver.extraJavaOptions": sys.argv[1]}).spark
print(spark._jvm.java.lang.management.ManagementFactory.getGarbageCollectorMXBeans()[0].getName())
"""


def start_spark(java_options):
    command = [sys.executable, "-c", PROGRAM, java_options]
    return subprocess.run(command, env=environment(), text=True, capture_output=True, timeout=300)


def test_the_users_garbage_collector_wins_and_nothing_else_is_printed():
    done = start_spark("-XX:+UseG1GC")
    assert done.stdout == "G1 Young Generation\n", done.stderr


def test_two_collectors_of_the_users_own_are_named_as_the_cause():
    assert "its Java options name two garbage collectors" in start_spark("-XX:+UseG1GC -XX:+UseSerialGC").stderr
