"""A standalone cluster and a Spark Connect server, both from the pyspark wheel."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil
import pyspark
import pytest

from harness import DEEP, MEDALLION, deep_only
from processes import free_port, listening, run_tests, started, until

BIN = Path(pyspark.__file__).parent / "bin"
LOCAL = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(BIN.parent), "PYSPARK_PYTHON": sys.executable}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
BEHAVIOUR = [
    "tests/cli/test_toad_examples.py",
    "tests/corrections/test_replay.py::test_replay_keeps_keys_unique_and_latest",
    "tests/analysis/test_source_rows.py::test_a_join_holds_source_rows_unless_it_multiplied_them",
]
MORE_BEHAVIOUR = [
    "tests/analysis/test_plans.py",
    "tests/analysis/test_source_rows.py",
    "tests/model/test_graph.py",
    "tests/service/test_trial.py",
    "tests/frontends/python/test_expectations.py",
    "tests/frontends/python/test_transforms.py",
]
PIPELINE = """
    import atexit, os, time
    from pathlib import Path
    import medallion_assets as ma

    HERE = Path(__file__).parent

    def stall_once(batches):
        for batch in batches:
            yield batch
            if os.path.exists(f"{HERE}/stall"):
                os.rename(f"{HERE}/stall", f"{HERE}/stalled")
                time.sleep(100)

    @ma.silver(inputs=[ma.bronze("raw", ma.Files("landing"))], schema="id INT, t STRING")
    @ma.expect_or_drop("coin", "rand() < 0.9")
    def clean(raw):
        return raw.mapInArrow(stall_once, raw.schema) if (HERE / "stall").exists() else raw

    config = {"spark.driver.memory": "512m", "spark.executor.memory": "700m", "spark.driver.host": "127.0.0.1"}
    defs = ma.definitions([clean], spark_config=config)
    status = Path("/proc/self/status")
    atexit.register(lambda: (HERE / "peak").write_text(status.read_text().split("VmHWM:")[1].split()[0]))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port, env = (
        free_port(),
        LOCAL | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false", "SPARK_DAEMON_MEMORY": "256m"},
    )
    master = f"spark://127.0.0.1:{port}"

    def daemon(role, *arguments):
        name = f"org.apache.spark.deploy.{role.lower()}.{role}"
        return started(
            [BIN / "spark-class", name, "--host", "127.0.0.1", "--webui-port", free_port(), *arguments], env, **QUIET
        )

    with contextlib.ExitStack() as stack:
        stack.enter_context(daemon("Master", "--port", port))
        until(lambda: listening(port))
        settings = [
            ("--cores", 1, "--memory", "2g", "--work-dir", tmp_path_factory.mktemp("worker"), master) for _ in "12"
        ]
        workers = [stack.enter_context(daemon("Worker", *each)) for each in settings]
        yield master, workers


def land(yard, name, first, count):
    yard.land(name, "id,t\n" + "".join(f"{n},{n * 7919:0>90}\n" for n in range(first, first + count)))


def ids(yard):
    tables = [
        yard.delta(name).to_pyarrow_dataset().to_table(["id"]) for name in ("silver.clean", "silver.clean_quarantine")
    ]
    return sorted(int(id_) for table in tables for id_ in table["id"].to_pylist())


@deep_only
def test_the_same_tests_on_a_standalone_cluster(cluster):
    run_tests(cluster[0], *BEHAVIOUR)


@deep_only
def test_executors_count_and_rewrite_as_the_driver_does(cluster):
    run_tests(cluster[0], "tests/resources/delta/test_file_jobs.py")


@deep_only
def test_rows_stay_on_the_executors(cluster, yard):
    """The driver's JVM has 512 MB for 300 MB of CSV, and its Python process is as small as for 1,000 rows."""
    peaks, readers = [], set()
    for name, first, count in [("small.csv", 0, 1000), ("large.csv", 1000, 3_000_000)]:
        land(yard, name, first, count)
        with started([MEDALLION, "run", yard.write("pipeline.py", PIPELINE), "--engine", cluster[0]], **QUIET) as run:

            def finished(run=run):
                for pid, role in [(run.pid, "driver"), *((worker.pid, "executor") for worker in cluster[1])]:
                    with contextlib.suppress(psutil.Error):
                        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
                            readers.update(role for file in process.open_files() if file.path.endswith("large.csv"))
                return run.poll() is not None

            until(finished, 400)
        assert run.returncode == 0
        peaks.append(int((yard.folder / "peak").read_text()))
    assert readers == {"executor"}
    assert peaks[1] - peaks[0] < 80_000
    assert ids(yard) == list(range(3_001_000))


@deep_only
def test_a_lost_executors_files_are_not_committed(cluster, yard):
    land(yard, "a.csv", 0, 100_000)
    yard.write("stall", "")
    with started([MEDALLION, "run", yard.write("pipeline.py", PIPELINE), "--engine", cluster[0]], **QUIET) as run:
        until(lambda: (yard.folder / "stalled").exists() and any(yard.lake.glob("**/_temporary/**/*.parquet")))
        for process in [
            child for worker in cluster[1] for child in psutil.Process(worker.pid).children(recursive=True)
        ]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        assert run.wait(200) == 0
    assert ids(yard) == list(range(100_000))


@pytest.mark.deep
def test_the_same_tests_on_spark_connect(tmp_path):
    port = free_port()
    settings = {"connect.grpc.binding.address": "127.0.0.1", "connect.grpc.binding.port": port, "ui.enabled": "false"}
    settings |= {"driver.host": "127.0.0.1", "sql.shuffle.partitions": 4}
    options = [part for key, value in settings.items() for part in ("--conf", f"spark.{key}={value}")]
    server = [
        BIN / "spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        *options,
        "spark-internal",
    ]
    with started(server, LOCAL, cwd=tmp_path, **QUIET):
        until(lambda: listening(port))
        tests = [*BEHAVIOUR, *MORE_BEHAVIOUR] if DEEP else [*BEHAVIOUR[1:], "tests/analysis/test_plans.py"]
        run_tests(f"sc://127.0.0.1:{port}", *tests)
