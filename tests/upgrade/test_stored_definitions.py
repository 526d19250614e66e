"""The digests of definitions are stored, so they change when a user edits one, and at no other time."""

import dataclasses
import runpy
from pathlib import Path

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.model.graph import Pipeline

PIPELINE = Path(__file__).parent / "project" / "pipeline.py"


def definition(table):
    return Pipeline([table]).nodes[table.name].definition


def test_the_digests_of_the_stored_pipeline_stay_as_they_are():
    pipeline = Pipeline(runpy.run_path(str(PIPELINE))["tables"], "Europe/Oslo")
    assert {name: node.fingerprint.digest for name, node in pipeline.nodes.items() if node.table.flows} == {
        "silver.orders": "3355a20bb0009995",
        "web.visits": "440177a72ea9e57d",
        "silver.replayed": "484feef0e4715b19",
        "silver.latest": "87cc19914e616f34",
        "silver.history": "97d7374df130e00a",
        "silver.partitioned": "49c8a15d4cce47ef",
        "gold.totals": "a127c28eed0c8908",
        "web.visitors": "0e554ffb43594251",
        "web.pages": "08cd2a92920652e6",
    }


def test_a_new_setting_at_its_default_changes_no_definition(yard):
    table = silver(yard.bronze(), schema="n INT")
    (column,) = table.contract.columns
    later = dataclasses.make_dataclass("Renamed", [("new", bool, False)], bases=(type(column.options),), frozen=True)

    def with_options(options):
        contract = dataclasses.replace(table.contract, columns=(dataclasses.replace(column, options=options),))
        return dataclasses.replace(table, contract=contract)

    assert definition(with_options(later())) == definition(table)
    assert definition(with_options(later(new=True))) != definition(table)


@pytest.mark.parametrize(
    ("rules", "settings", "part"),
    [
        ([ma.expect("rule", "n > 0")], {}, "rules"),
        ([], {"tolerance": 5}, "rules"),
        ([], {"schema": "n INT"}, "contract"),
        ([], {"partition_by": "n"}, "partitions"),
        ([], {"keys": "n", "sequence_by": "n"}, "kind"),
        ([], {"code_version": "2"}, "code version"),
        ([], {"transform": lambda rows: rows.drop("n")}, "transform"),
    ],
)
def test_an_edit_changes_its_part_alone(yard, rules, settings, part):
    before, after = definition(silver(yard.bronze())), definition(silver(yard.bronze(), *rules, **settings))
    assert [name for name in before if before[name] != after[name]] == [part]
