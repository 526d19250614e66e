"""Making the JVM's class-data archive, which speeds up later starts of Spark. This runs as a process of its own.

A JVM runs queries like those of an update, and writes the classes that it has loaded to the archive as it exits.
"""

import fcntl
import os
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from medallion_resources.engines import jvm
from medallion_resources.engines.class_archive import SWITCH, archive_path, attempt_path
from medallion_resources.pyspark_internals import stop_jvm

_EXERCISES = [
    "SELECT try_cast(t AS DECIMAL(9, 2)), try_cast(t AS TIMESTAMP), btrim(t, ' ') RLIKE 'x', struct(*) FROM rows",
    "SELECT k, sum(id), count(DISTINCT t), to_json(struct(k)) FROM rows JOIN (SELECT 1 AS k) USING (k) GROUP BY k",
    "SELECT *, md5(t), lag(t) OVER (PARTITION BY k ORDER BY id) FROM rows UNION SELECT *, t, t FROM rows ORDER BY 1",
]


def make() -> None:
    """Make the archive. If that fails, the attempt's marker file stays, so that no run tries again for a while."""
    path = archive_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with attempt_path().open("w") as lock, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists() or os.environ.get(SWITCH) == "off":
            attempt_path().unlink(missing_ok=True)
            return
        os.environ[SWITCH] = "off"
        made = Path(folder, path.name)
        spark = jvm.start(
            None, {"spark.driver.extraJavaOptions": f'"-XX:ArchiveClassesAtExit={made}" -Xlog:disable'}, (), "spark"
        )
        _exercise(spark, folder)
        exit_status = stop_jvm(spark)  # The JVM writes the archive as it exits.
        if exit_status == 0 and made.exists():
            made.replace(path)
            attempt_path().unlink(missing_ok=True)


def _exercise(spark: SparkSession, folder: str) -> None:
    rows = spark.range(9).selectExpr("id", "CAST(id AS STRING) AS t", "id % 2 AS k")
    rows.write.parquet(f"{folder}/rows")
    spark.read.schema(rows.schema).parquet(f"{folder}/rows").createTempView("rows")
    for number, query in enumerate(_EXERCISES):
        result = spark.sql(query)
        result = result.toDF(*(f"c{n}" for n in range(len(result.columns))))
        result.selectExpr("*", "c0 IS NULL AS part").write.partitionBy("part").parquet(f"{folder}/{number}")
        result.limit(1).collect()


if __name__ == "__main__":
    os.nice(10)
    make()
