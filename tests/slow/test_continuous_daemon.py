"""Continuous mode under Dagster's own daemon."""

import re
import sys
from pathlib import Path

import dagster as dg
import psutil
import pytest
from dagster._core.scheduler.instigation import InstigatorStatus

from harness import ROOT, deep_only
from processes import started, until

PIPELINE = """
    import dagster as dg
    import medallion_assets as ma

    @ma.silver(inputs=[ma.bronze("raw", ma.Files("landing/raw"))], schema="n INT")
    @ma.expect_or_drop("large_enough", "n > {least}")
    def clean(raw):
        return raw

    @ma.gold(inputs=[clean])
    def guarded(clean):
        return clean

    @dg.asset_check(asset=guarded.key, blocking=True)
    def mine():
        return dg.AssetCheckResult(passed=True)

    defs = dg.Definitions.merge(
        ma.definitions([guarded], engine="sail", continuous=True, sensor_seconds=1, schedule=None),
        dg.Definitions(asset_checks=[mine]),
    )
"""


@pytest.fixture
def instance(yard):
    """The instance of a daemon whose continuous run has taken a first file to silver."""
    yard.write("pipeline.py", PIPELINE.format(least=0))
    home = yard.write("home/dagster.yaml", (ROOT / "examples/dagster.yaml").read_text()).parent
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-f", "pipeline.py"]
    with (
        dg.DagsterInstance.from_config(str(home)) as instance,
        (yard.folder / "log").open("w") as log,
        started(command, {"DAGSTER_HOME": str(home)}, cwd=yard.folder, stdout=log, stderr=log),
    ):
        yard.land("raw/a.csv", "n\n1\n")
        until(lambda: yard.exists("silver.clean") and yard.rows("silver.clean"), 240)
        yield instance


def runs(instance):
    """The continuous runs, oldest first."""
    return instance.get_runs(dg.RunsFilter(job_name="medallion_continuous"))[::-1]


def statuses(instance):
    return [run.status.value for run in runs(instance)]


def test_a_terminated_run_is_replaced_and_stopping_the_sensor_ends_the_next(yard, instance):
    yard.land("raw/b.csv", "n\n2\n")
    until(lambda: yard.rows("silver.clean", "n") == [1, 2])
    (first,) = runs(instance)
    assert any("of yours: gold.guarded" in entry.user_message for entry in instance.all_logs(first.run_id))
    instance.run_launcher.terminate(first.run_id)
    until(lambda: statuses(instance) == ["CANCELED", "STARTED"])
    yard.land("raw/c.csv", "n\n3\n")
    until(lambda: yard.rows("silver.clean", "n") == [1, 2, 3])

    (sensor,) = [each for each in instance.all_instigator_state() if each.instigator_name == "medallion_continuous"]
    instance.update_instigator_state(sensor.with_status(InstigatorStatus.STOPPED))
    until(lambda: statuses(instance) == ["CANCELED", "SUCCESS"])
    records = instance.fetch_materializations(dg.AssetKey(["bronze", "raw"]), limit=100).records
    assert sum(record.asset_materialization.metadata["rows_written"].value for record in records) == 3


@deep_only
def test_a_run_is_replaced_after_an_edit_and_after_a_kill(yard, instance):
    yard.write("pipeline.py", PIPELINE.format(least=5))
    until(lambda: statuses(instance) == ["SUCCESS", "STARTED"], 300)
    yard.land("raw/b.csv", "n\n2\n6\n")
    until(lambda: yard.rows("silver.clean", "n") == [1, 6])

    log = "\n".join(entry.message or entry.user_message for entry in instance.all_logs(runs(instance)[-1].run_id))
    process = psutil.Process(int(re.search(r"Started process for run \(pid: (\d+)\)", log)[1]))
    assert process in psutil.Process().children(recursive=True)
    process.kill()
    yard.land("raw/c.csv", "n\n7\n")
    until(lambda: yard.rows("silver.clean", "n") == [1, 6, 7], 300)
    assert statuses(instance) == ["SUCCESS", "FAILURE", "STARTED"]
