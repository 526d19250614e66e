"""The landing sensor's one run from a file to gold, and its head start on files that are about to settle."""

import os
import time

import dagster as dg

import medallion_assets as ma
from harness import silver


def land_aged(yard, seconds, content="n\n1\n"):
    path = yard.land("raw/a.csv", content)
    os.utime(path, (when := time.time() - seconds, when))
    return when


def test_a_run_is_launched_before_its_file_has_settled_and_waits_for_that(yard, daemon):
    daemon.defs = yard.definitions(silver(yard.bronze()), settle_seconds=3)
    daemon.launch("landing")
    modified = land_aged(yard, 1.1)
    assert daemon.launch("landing") == ["bronze.raw", "silver.clean"]
    assert yard.rows("silver.clean", "n") == ["1"]
    assert daemon.instance.get_latest_materialization_event(dg.AssetKey(["bronze", "raw"])).timestamp >= modified + 3


def test_a_file_that_has_just_changed_launches_nothing(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze())
    land_aged(yard, 0)
    assert daemon.tick("landing").skip_message.endswith("a.csv to stop changing.")


def test_a_file_that_changed_after_its_head_start_gets_no_other(yard, daemon):
    daemon.defs = yard.definitions(yard.bronze())
    land_aged(yard, 7)
    assert daemon.tick("landing").run_requests
    land_aged(yard, 6, "n\n1\n2\n")
    assert not daemon.tick("landing").run_requests
    land_aged(yard, 16, "n\n1\n2\n")
    assert daemon.launch("landing") == ["bronze.raw"]


def test_bronze_loads_new_files_while_an_earlier_run_transforms(yard, daemon):
    asked_meanwhile = []
    raw = yard.bronze()

    @dg.asset(deps=[raw.key])
    def slow():
        yard.land("raw/b.csv", "n\n2")
        asked_meanwhile.extend(daemon.tick("landing").run_requests)

    clean = silver(raw, deps=[slow])
    daemon.defs = dg.Definitions.merge(yard.definitions(clean), dg.Definitions([slow]))
    yard.land("raw/a.csv", "n\n1")
    daemon.run(selection=[raw.key, slow.key, clean.key])
    (request,) = asked_meanwhile
    assert request.job_name == "medallion_ingest"


def test_a_guard_on_bronze_holds_back_silver_in_the_same_run(yard, daemon):
    raw = yard.bronze()
    check = dg.asset_check(asset=raw.key, name="mine", blocking=True)(lambda: dg.AssetCheckResult(passed=False))
    daemon.defs = dg.Definitions.merge(yard.definitions(silver(raw)), dg.Definitions(asset_checks=[check]))
    yard.land("raw/a.csv", "n\n1")
    daemon.launch("landing")
    assert yard.exists("bronze.raw")
    assert not yard.exists("silver.clean")


def test_a_gate_holds_back_its_table_in_the_same_run(yard, daemon):
    raw = yard.bronze()
    gate = silver(raw, ma.expect_or_fail("positive", "n > 0"), name="gate")
    daemon.defs = yard.definitions(silver(raw, deps=[gate]))
    yard.land("raw/a.csv", "n\n-1")
    assert daemon.launch("landing") == ["bronze.raw", "silver.gate", "silver.clean"]
    assert not yard.exists("silver.clean")
