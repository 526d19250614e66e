"""Starting Apache Spark's JVM, for this machine alone or as the driver of a standalone cluster."""

import contextlib
import fcntl
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO

from pyspark.sql import SparkSession

from medallion_resources import machine
from medallion_resources.engines import class_archive
from medallion_resources.errors import ResourceError
from medallion_resources.pyspark_internals import jars_folder
from medallion_resources.storage.schemes import Scheme

_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties").as_uri()
_IVY_SETTINGS = str(Path(__file__).with_name("ivysettings.xml"))
_PACKAGES = "spark.jars.packages"
_COMPILE_EVERYTHING = "-XX:-DontCompileHugeMethods"
# Code that runs for each row passes any threshold at once. Higher ones spare compiling Spark's start-up and planner.
_COMPILE_LATE = "-XX:CompileThresholdScaling=5"
# With less, loading Spark's classes sets off a full collection of garbage.
_ROOM_FOR_CLASSES = "-XX:MetaspaceSize=256m"
_OPTIONS = f"{_COMPILE_LATE} {_ROOM_FOR_CLASSES} {_COMPILE_EVERYTHING}"
# A JVM that cannot start would say why on standard output, among a command's results.
_ERRORS_TO_STDERR = "-XX:+DisplayVMOutputToStderr"
# For the driver alone. Executors keep their cluster's choice, which cannot be seen from here.
_OUR_COLLECTOR = "-XX:+UseParallelGC"
_TWO_COLLECTORS = "Multiple garbage collectors selected"


class _TwoCollectors(ResourceError):
    """The JVM did not start, because its options name two garbage collectors."""


def start(master: str | None, settings: Mapping[str, str], schemes: Collection[Scheme], shown: str) -> SparkSession:
    """Start Spark on the cluster at `master`, or locally if that is None. `shown` names the engine in errors."""
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise ResourceError("Spark needs Java 17 or later, and none was found. Install it, or use --engine sail.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master is None:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    for logger in (logging.getLogger(), logging.getLogger("py4j.clientserver")):
        logger.addFilter(_is_not_about_ctrl_c)
    settings = _with_connectors(settings, schemes)
    try:
        return _launch(_defaults(master, _OUR_COLLECTOR) | settings, shown)
    except _TwoCollectors:
        # The user has chosen one, in any of the many settings, variables and files that Java options come from.
        return _launch(_defaults(master, collector="") | settings, shown)


def _is_not_about_ctrl_c(record: logging.LogRecord) -> bool:
    """Py4J logs these, each with a stack, when a call of the JVM is interrupted. We report the interrupt ourselves."""
    return record.msg not in (
        "KeyboardInterrupt while sending command.",
        "Exception occurred while shutting down connection",
    )


def _launch(settings: Mapping[str, str], shown: str) -> SparkSession:
    """Start the JVM. If that fails, raise a `ResourceError` with the reason that the JVM has printed."""
    from dagster_pyspark import LazyPySparkResource

    with _fetching_alone(settings), _uninterrupted(), _diverted((1, 2) if _PACKAGES in settings else (2,)) as log:
        try:
            session: SparkSession = LazyPySparkResource(spark_config=dict(settings)).spark_session
        except Exception as error:
            log.seek(0)
            output = [line for line in log.read().decode(errors="replace").splitlines() if line[:1].strip()]
            if any(_TWO_COLLECTORS in line for line in output):
                raise _TwoCollectors(
                    f"Spark did not start on {shown}: its Java options name two garbage collectors. Keep one."
                ) from error
            if any("unresolved dependency" in line or "download failed" in line for line in output):
                raise ResourceError(
                    f"Spark could not fetch {settings.get(_PACKAGES)} from Maven Central. Set spark.jars.ivySettings "
                    "to a file that names your mirror, put the JARs into Spark's own folder, or use --engine sail."
                ) from error
            reason = " ".join(output[-3:] if output and "JAVA_GATEWAY" in str(error) else str(error).splitlines()[:2])
            raise ResourceError(f"Spark did not start on {shown}: {reason}") from error
    return session


def method_limit(session: SparkSession) -> dict[str, str]:
    """The setting that keeps Spark's generated methods small, unless the JVM compiles methods of any size.

    Many columns and rules make a long method. By default, the JVM only interprets a method of over 8,000 bytes, which
    is five times as slow. We turn that off in a JVM that we start, but cannot in any other.
    """
    compiles = _COMPILE_EVERYTHING in (session.conf.get("spark.executor.defaultJavaOptions", None) or "")
    return {} if compiles else {"spark.sql.codegen.hugeMethodLimit": "8000"}


def _with_connectors(settings: Mapping[str, str], schemes: Collection[Scheme]) -> dict[str, str]:
    """Add each object store's settings to the user's, and the package of its Hadoop connector if Spark lacks that."""
    jars = [jar.name for jar in jars_folder().glob("hadoop-*.jar")]
    present = " ".join([*jars, settings.get(_PACKAGES, ""), settings.get("spark.jars", "")])
    ours = {key: value for scheme in schemes for key, value in scheme.spark_settings().items()}
    missing = sorted({each.connector for each in schemes if each.connector and each.connector not in present})
    if not missing:
        return ours | dict(settings)
    version = next(jar for jar in jars if jar.startswith("hadoop-client-api-")).split("-", 3)[3].removesuffix(".jar")
    packages = [settings.get(_PACKAGES), *(f"org.apache.hadoop:{module}:{version}" for module in missing)]
    if _PACKAGES not in settings:  # The user's own may be in Spark's other repository.
        ours["spark.jars.ivySettings"] = _IVY_SETTINGS
    return ours | dict(settings) | {_PACKAGES: ",".join(filter(None, packages))}


def _defaults(master: str | None, collector: str) -> dict[str, str]:
    of_driver = f"-Dlog4j2.configurationFile={_LOG_SETTINGS} {_ERRORS_TO_STDERR} {collector} {_OPTIONS}"
    settings = {
        "spark.app.name": "medallion",
        "spark.master": master or f"local[{machine.cores()}]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.driver.defaultJavaOptions": of_driver,
        "spark.executor.defaultJavaOptions": _OPTIONS,
        # Version 2 moves a task's files into place before the task is known to have succeeded.
        "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "1",
    }
    if master:
        return settings
    tasks = str(2 * machine.cores())
    return settings | {
        "spark.driver.defaultJavaOptions": f"{of_driver} {class_archive.java_option()}",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{max(1024, machine.memory_bytes() // 4 >> 20)}m",
        "spark.sql.files.maxPartitionBytes": "512m",
        # With one task for each core, files of uneven size leave cores idle at the end.
        "spark.sql.files.minPartitionNum": tasks,
        "spark.sql.shuffle.partitions": tasks,
    }


@contextlib.contextmanager
def _fetching_alone(settings: Mapping[str, str]) -> Iterator[None]:
    """Hold a lock while packages are fetched. If two JVMs fetch one into Ivy's cache at once, one JVM fails."""
    if _PACKAGES not in settings:
        yield
        return
    folder = Path(settings.get("spark.jars.ivy") or Path.home() / ".ivy2")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "medallion.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. A JVM that PySpark has launched and stopped waiting for never exits."""
    caught: list[int] = []

    def put_off(number: int, _: object) -> None:
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, put_off) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is put_off:  # PySpark sets one of its own, which cancels Spark's jobs.
                signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextlib.contextmanager
def _diverted(descriptors: Collection[int]) -> Iterator[IO[bytes]]:
    """Send these file descriptors to a temporary file during the block, and yield that file.

    The JVM inherits our output when it starts, and prints banners that no logging setting reaches. Most go to standard
    error (2), but the banner about fetching packages goes to standard output (1).
    """
    with tempfile.TemporaryFile() as log:
        sys.stdout.flush()
        sys.stderr.flush()
        originals = {descriptor: os.dup(descriptor) for descriptor in descriptors}
        for descriptor in descriptors:
            os.dup2(log.fileno(), descriptor)
        try:
            yield log
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)
