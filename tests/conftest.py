"""All tests share one engine session: local Spark, or the engine that MEDALLION_ENGINE names."""

import os

import dagster as dg
import pytest
from hypothesis import HealthCheck, settings

from daemons import Daemon
from harness import Yard
from medallion_resources.engine import Engine

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
# Tests run thousands of small jobs, for which the JVM's optimising compiler costs more than it saves.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")
for name in ("MEDALLION_LAKE", "DAGSTER_HOME"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def yard(tmp_path):
    return Yard(tmp_path)


@pytest.fixture
def daemon():
    with dg.instance_for_test() as instance:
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
