"""A table that names a gate in `deps` publishes only rows that the gate has passed."""

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from harness import silver
from medallion_assets.cli import status
from medallion_assets.service.health.entries import entry_of
from medallion_assets.service.health.reading import HealthReader
from medallion_assets.service.refresh import refresh

POSITIVE = ma.expect_or_fail("positive", "n > 0")
SPELLINGS = {
    "table": lambda gate: gate,
    "key": lambda gate: gate.key,
    "path": lambda _: ["silver", "gate"],
    "dep": lambda gate: dg.AssetDep(gate.key),
    "spec": lambda gate: dg.AssetSpec(gate.key),
    "slashed": lambda _: "silver/gate",
    "dotted": lambda _: "silver.gate",
    "quarantine": lambda _: dg.AssetKey(["silver", "gate_quarantine"]),
}


def update_only(yard, tables, *names):
    """Update these tables and no others. Returns the outcome of the last."""
    run = yard.context(*tables)
    return [refresh(run, run.pipeline.nodes[name]) for name in names][-1]


def load(yard, tables, number):
    yard.land(f"raw/{number}.csv", f"n\n{number}")
    update_only(yard, tables, "bronze.raw")


def started(yard, *tables):
    """The tables, after the row 1 has reached all of them."""
    yard.land("raw/1.csv", "n\n1")
    yard.update(*tables)
    return tables


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_sensor_does_not_publish_past_a_failed_gate(yard, daemon, spelling):
    raw = yard.bronze()
    gate = silver(raw, POSITIVE, ma.expect_or_drop("small", "n < 9"), name="gate")
    tables = started(yard, gate, silver(raw, deps=[SPELLINGS[spelling](gate)]))
    daemon.defs = yard.definitions(*tables)
    load(yard, tables, -1)
    assert update_only(yard, tables, "silver.gate").status == "failed"
    assert daemon.launch("sources") == []
    assert yard.rows("silver.clean", "n") == ["1"]


@pytest.mark.parametrize("incremental", [True, False])
def test_a_table_reads_as_far_as_its_gate_has_passed(yard, incremental):
    raw = yard.bronze()
    tables = started(yard, silver(raw, deps=[silver(raw, POSITIVE, name="gate")], incremental=incremental))
    load(yard, tables, 2)
    update_only(yard, tables, "silver.gate")
    load(yard, tables, 3)

    outcome = update_only(yard, tables, "silver.clean")
    assert yard.rows("silver.clean", "n") == ["1", "2"]
    assert outcome.notes == ["The newest rows of bronze.raw wait for silver.gate to check them."]

    yard.update(*tables)
    assert yard.rows("silver.clean", "n") == ["1", "2", "3"]


def test_a_table_that_dagster_runs_alone_reads_nothing_that_its_gate_has_not_seen(yard, daemon):
    raw = yard.bronze()
    tables = started(yard, silver(raw, deps=[silver(raw, POSITIVE, name="gate")]))
    daemon.defs = yard.definitions(*tables)
    load(yard, tables, -1)
    daemon.run(selection=[tables[0].key])
    assert yard.rows("silver.clean", "n") == ["1"]


def test_a_table_waits_when_the_version_that_its_gate_read_is_gone(yard):
    raw = yard.bronze()
    tables = started(yard, silver(raw, deps=[silver(raw, POSITIVE, name="gate")]))
    for number in (2, 3):
        load(yard, tables, number)
    outcome = update_only(yard, tables, "silver.clean")
    assert outcome.message == "waiting for silver.gate to check the newest rows"
    assert yard.rows("silver.clean", "n") == ["1"]


def test_a_table_does_not_go_back_to_a_version_with_withdrawn_rows(yard):
    raw = yard.bronze()
    tables = started(yard, silver(raw, deps=[silver(raw, POSITIVE, name="gate")]))
    load(yard, tables, 2)
    update_only(yard, tables, "silver.gate")
    yard.withdraw(raw, "2.csv", *tables)
    assert update_only(yard, tables, "silver.clean").status == "skipped"
    yard.update(*tables)
    assert yard.rows("silver.clean", "n") == ["1"]


def test_unchecked_rows_do_not_come_through_a_table_beside_the_gate(yard):
    raw = yard.bronze()
    tables = started(yard, silver(silver(raw, name="copy"), deps=[silver(raw, POSITIVE, name="gate")]))
    load(yard, tables, -1)
    assert update_only(yard, tables, "silver.copy", "silver.clean").status == "skipped"
    assert yard.rows("silver.clean", "n") == ["1"]


@pytest.mark.parametrize("updated", [[], ["silver.copy"]])
def test_rows_that_are_on_their_way_to_the_gate_are_not_read(yard, updated):
    raw = yard.bronze()
    tables = started(yard, silver(raw, deps=[silver(silver(raw, name="copy"), POSITIVE, name="gate")]))
    load(yard, tables, -1)
    update_only(yard, tables, *updated, "silver.clean")
    assert yard.rows("silver.clean", "n") == ["1"]


def test_rows_that_are_dropped_before_the_gate_keep_no_table_waiting(yard):
    raw = yard.bronze()
    small = silver(raw, ma.expect_or_drop("small", "n < 9"), name="small")
    tables = started(yard, silver(raw, deps=[silver(small, POSITIVE, name="gate")]))
    load(yard, tables, 10)
    yard.update(*tables)
    assert yard.rows("silver.clean", "n") == ["1", "10"]


def test_a_table_that_the_gate_only_joins_is_not_held_back(yard):
    raw, lookup = yard.bronze(), yard.bronze("lookup")
    gate = silver(raw, POSITIVE, name="gate", others=[lookup], transform=lambda rows, _: rows)
    yard.land("lookup/a.csv", "m\n1")
    tables = started(yard, silver(lookup, deps=[gate]))
    yard.land("lookup/b.csv", "m\n2")
    yard.update(*tables)
    assert yard.rows("silver.clean", "m") == ["1", "2"]


def test_a_table_in_deps_that_no_rule_can_stop_is_no_gate(yard):
    raw = yard.bronze()
    tables = started(yard, silver(raw, deps=[silver(raw, name="first")]))
    load(yard, tables, 2)
    update_only(yard, tables, "silver.clean")
    assert yard.rows("silver.clean", "n") == ["1", "2"]


@pytest.mark.parametrize("slower", ["one", "two"])
def test_another_tools_table_is_read_as_far_as_the_slower_of_two_gates(yard, slower):
    def append(number):
        write_deltalake(yard.lake / "ext/numbers", pa.table({"n": [number]}), mode="append")

    gates = [silver("ext.numbers", POSITIVE, name=name) for name in ("one", "two")]
    tables = [silver("ext.numbers", deps=gates)]
    append(1)
    update_only(yard, tables, "silver.one", "silver.two")
    append(2)
    update_only(yard, tables, "silver.two" if slower == "one" else "silver.one")
    append(-1)
    update_only(yard, tables, "silver.clean")
    assert yard.rows("silver.clean", "n") == [1]


def test_a_mistyped_gate_is_refused(yard):
    raw = yard.bronze()
    with pytest.raises(ma.DefinitionError, match=r"'silver.gaet', which is no table.*silver.gate"):
        yard.context(silver(raw, POSITIVE, name="gate"), silver(raw, deps=["silver.gaet"]))


def test_the_status_of_a_table_names_the_gate_that_it_waits_for(yard):
    raw = yard.bronze()
    gate = silver(raw, POSITIVE, name="gate")
    tables = started(yard, gate, silver(raw, deps=[gate]))
    load(yard, tables, 2)
    run = yard.context(*tables)
    health = HealthReader(run.pipeline, run.lake).health_of(run.pipeline.nodes["silver.clean"])
    entry = entry_of(run.pipeline, run.lake, run.engine, health)
    assert entry.state == "waiting"
    assert status.as_json(entry)["waiting"]["for"] == "silver.gate"
