"""Delta's own Spark connector, in a process of its own, since it has to be on the class path from the start."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import medallion_resources

PACKAGE = "io.delta:delta-spark_4.2_2.13:4.4.1"
SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.jars.packages": PACKAGE,
    "spark.jars.ivySettings": str(Path(medallion_resources.__file__).parent / "engines" / "ivysettings.xml"),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
}


class DeltaSparkError(Exception):
    pass


class DeltaSpark:
    def __init__(self, process):
        self._process = process

    def sql(self, *statements):
        """The last one's rows, as JSON gives them."""
        for statement in statements:
            print(json.dumps(statement), file=self._process.stdin, flush=True)
            answer = json.loads(self._process.stdout.readline())
            if "error" in answer:
                raise DeltaSparkError(f"{statement}: {answer['error']}")
        return answer["rows"]


def at(yard, name):
    """A table of the yard's lake, as Delta-Spark's SQL names it."""
    return f"delta.`{yard.path(name)}`"


@contextlib.contextmanager
def running():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([sys.executable, __file__], cwd=folder, env=environment, **pipes) as process,
    ):
        yield DeltaSpark(process)


def _serve():
    from pyspark.sql import SparkSession

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The JVM prints there too.
    spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    for line in sys.stdin:
        try:
            answer = {"rows": [json.loads(row) for row in spark.sql(json.loads(line)).toJSON().collect()]}
        except Exception as error:
            answer = {"error": str(error)[:1500]}
        print(json.dumps(answer), file=answers, flush=True)
    spark.stop()


if __name__ == "__main__":
    _serve()
