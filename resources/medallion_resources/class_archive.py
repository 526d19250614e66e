"""The JVM's class-data archive for Spark, which spares each start the parsing and checking of 20,000 classes.

The first run on a machine leaves a process behind that makes it, in about half a minute. Run as a module, this is that
process.
"""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

SWITCH = "MEDALLION_CLASS_ARCHIVE"
_EXERCISES = [
    "SELECT try_cast(t AS DECIMAL(9, 2)), try_cast(t AS TIMESTAMP), btrim(t, ' ') RLIKE 'x', struct(*) FROM rows",
    "SELECT k, sum(id), count(DISTINCT t), to_json(struct(k)) FROM rows JOIN (SELECT 1 AS k) USING (k) GROUP BY k",
    "SELECT *, md5(t), lag(t) OVER (PARTITION BY k ORDER BY id) FROM rows UNION SELECT *, t, t FROM rows ORDER BY 1",
]


def java_option() -> str:
    """The JVM's option that uses the archive. If there is none yet, it is made once this process has ended."""
    if os.environ.get(SWITCH) == "off":
        return ""
    if _path().exists():
        return f'"-XX:SharedArchiveFile={_path()}" -Xlog:cds=off -Xlog:cds+dynamic=off'
    _make_at_exit()
    return ""


@functools.cache
def _path() -> Path:
    """An archive serves one Java and one set of JARs. A JVM passes over one that does not fit it."""
    java = (
        Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else Path(shutil.which("java") or "")
    )
    files = [java.resolve(), *sorted(Path(_find_spark_home(), "jars").glob("*.jar"))]
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "medallion-assets")
    return cache / f"spark-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}.jsa"


@functools.cache
def _make_at_exit() -> None:
    def start() -> None:
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
                cwd="/",
            )

    if not _path().with_suffix(".tried").exists():
        atexit.register(start)


def make() -> None:
    """Let a JVM do what an update does, and keep the classes that it loaded. If that fails, it is not retried."""
    from medallion_resources import jvm

    path = _path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".tried").open("a") as lock, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists() or os.environ.get(SWITCH) == "off":
            return
        os.environ[SWITCH] = "off"
        made = Path(folder, path.name)
        spark = jvm.start(None, {"spark.driver.extraJavaOptions": f'"-XX:ArchiveClassesAtExit={made}"'}, (), "spark")
        _exercise(spark, folder)
        process = spark.sparkContext._gateway.proc  # type: ignore[union-attr]
        spark.stop()
        process.stdin.close()  # At which the JVM writes the archive, and exits.
        if process.wait() == 0 and made.exists():
            made.replace(path)
            path.with_suffix(".tried").unlink(missing_ok=True)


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
