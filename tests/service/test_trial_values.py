"""`try_table` treats its rows as a run treats a file's."""

import json

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.trial import Trial

pytestmark = pytest.mark.on_spark_deep


@pytest.mark.parametrize(
    ("schema", "value"),
    [("ARRAY<STRING>", ["å"]), ("ARRAY<STRING>", []), ("STRUCT<a: INT>", {"a": 1}), ("STRING", True), ("STRING", [1])],
)
def test_a_value_gives_what_it_does_in_a_json_file(yard, schema, value):
    table = silver(yard.bronze(format="json"), schema=f"tags {schema}")
    yard.land("raw/a.json", json.dumps({"tags": value}))
    yard.update(table)
    assert ma.try_table(table, [{"tags": value}]).kept == yard.rows("silver.clean") != []


def test_an_empty_list_is_a_value_of_any_other_input():
    assert ma.try_table(silver("ext.t"), [{"tags": []}]).kept == [{"tags": []}]


def test_no_rows_give_no_rows(yard):
    assert ma.try_table(silver(yard.bronze(), schema="n INT"), []) == Trial([], [], {}, None)


@pytest.mark.parametrize("has_contract", [False, True])
def test_a_table_that_is_referred_to_may_have_no_rows(yard, has_contract):
    shops = silver(yard.bronze("shops"), name="shops", schema="id INT") if has_contract else "ext.shops"
    table = silver(yard.bronze(), ma.expect_reference("known", "id", shops, on_violation="drop"), schema="id INT")
    assert len(ma.try_table(table, [{"id": 1}], []).quarantined) == 1
