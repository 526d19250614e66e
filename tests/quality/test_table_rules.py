from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, result, silver

pytestmark = pytest.mark.on_spark


def referring(yard, sites):
    return silver(yard.bronze(), ma.expect_reference("known", ["site", "n"], sites, ["code", "n"], on_violation="drop"))


def test_a_reference_drops_rows_without_a_match_and_lets_nulls_pass(yard):
    table = referring(yard, silver(yard.bronze("sites"), name="sites"))
    yard.land("raw/a.csv", "site,n\na,1\na,2\n,3")
    yard.land("sites/a.csv", "code,n\na,1\na,1")
    assert failed(yard.update(table)["silver.clean"]) == {"known": 1}
    assert yard.rows("silver.clean", "site n") == [("a", "1"), (None, "3")]


def test_a_referenced_table_is_a_dependency(yard):
    sites = silver(yard.bronze("sites"), name="sites")
    table = referring(yard, sites)
    assert sites.key in yard.definitions(table).resolve_asset_graph().get(table.key).parent_keys


@pytest.fixture(scope="module")
def summed(new_yard):
    """Two files, each of which is small enough alone, but not with the other."""
    yard = new_yard()
    raw = yard.bronze()
    table = silver(
        raw,
        ma.expect_or_drop("positive", "n > 0"),
        ma.expect_table("small", "sum(n) < 10", on_violation="fail"),
        ma.expect_match("complete", "count(*)", raw),
        schema="n INT",
    )
    total = ma.gold(inputs=[table], name="total")(lambda rows: rows.agg(F.sum("n").alias("n")))
    yard.land("raw/a.csv", "n\n6\n-1")
    first = yard.update(total)
    yard.land("raw/b.csv", "n\n5")
    return SimpleNamespace(yard=yard, first=first, second=yard.run(total))


def test_a_failed_match_gives_both_figures(summed):
    assert result(summed.first["silver.clean"], "complete").hint == "it is 1 here and 2 in bronze.raw"


def test_table_rules_see_the_table_as_it_would_be(summed):
    assert [outcome.status for outcome in summed.second.values()] == ["updated", "failed", "skipped"]
    assert "'small'" in summed.second["silver.clean"].message
    assert summed.yard.rows("silver.clean", "n") == [6]


def test_a_table_rule_cannot_drop():
    with pytest.raises(ma.DefinitionError, match="no rows to drop"):
        ma.expect_table("any", "count(*) > 0", on_violation="drop")
