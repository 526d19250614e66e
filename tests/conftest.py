"""All tests share one engine session: local Spark, or the engine that MEDALLION_ENGINE names."""

import gc
import os
import shutil
import signal

import dagster as dg
import pytest
from hypothesis import HealthCheck, settings

from daemons import Daemon
from harness import Yard
from medallion_resources.engines.engine import Engine

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
# Tests run thousands of small jobs, for which the JVM's optimising compiler costs more than it saves.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")
for name in ("MEDALLION_LAKE", "MEDALLION_UI_URL", "MEDALLION_DAGSTER_URL", "DAGSTER_HOME"):
    os.environ.pop(name, None)
# A script's background job starts with Ctrl-C ignored. Dagster would then ignore SIGTERM too, as would the helpers that
# it starts for a run, and it would wait a minute for them to end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Workers take tests one by one, but those that share a costly fixture go to one worker, which builds it once."""
    for item in items:
        definitions = [each[-1] for each in item._fixtureinfo.name2fixturedefs.values()]
        if "databricks" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("databricks"))
        elif any(definition.scope == "module" for definition in definitions):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    """As in the `medallion` command, the millions of objects that libraries have made are not searched for garbage."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture
def yard(tmp_path):
    return Yard(tmp_path)


@pytest.fixture(scope="session")
def empty_dagster_home(tmp_path_factory):
    """Copying Dagster's empty databases is much quicker than creating them."""
    home = tmp_path_factory.mktemp("dagster")
    with dg.instance_for_test(temp_dir=str(home)):
        return home


@pytest.fixture
def daemon(empty_dagster_home, tmp_path_factory):
    home = shutil.copytree(empty_dagster_home, tmp_path_factory.mktemp("dagster"), dirs_exist_ok=True)
    with dg.instance_for_test(temp_dir=str(home)) as instance:
        yield Daemon(instance)


@pytest.fixture(scope="session")
def spark():
    return Engine(os.environ.get("MEDALLION_ENGINE", "spark")).spark


@pytest.fixture
def no_engine(monkeypatch):
    """Call it, and from then on starting the engine fails the test."""
    return lambda: monkeypatch.setattr(Engine, "spark", property(lambda _: pytest.fail("The engine was started")))


@pytest.fixture(scope="session")
def new_yard(tmp_path_factory):
    """Makes a yard for a fixture that several tests share. None may depend on what another does to it."""
    return lambda: Yard(tmp_path_factory.mktemp("yard"))
