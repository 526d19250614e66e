"""Held rows, fixes and dismissals outlive the renaming and widening of columns."""

import datetime as dt
from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from recovering import done

ROWS = "id,n,day\ngood,1,2026-01-01\n" + "".join(
    f"{name},-{n},2026-01-01\n" for n, name in enumerate(["fixed", "dismissed", "fixed_later", "replayed"], 1)
)
BEFORE = "id STRING, n INT, day DATE"
AFTER = "id STRING, total DOUBLE RENAMED FROM n, taken TIMESTAMP_NTZ RENAMED FROM day"


def own_columns(yard, schema, rule):
    return [silver(yard.bronze(), ma.expect_or_drop("positive", rule), schema=schema, name="checked")]


def columns_of_input(yard, schema, rule):
    return [silver(silver(yard.bronze(), schema=schema), ma.expect_or_drop("positive", rule), name="checked")]


@pytest.fixture(scope="module", params=[own_columns, columns_of_input])
def history(request, new_yard):
    """Rows are decided on before and after an alteration. Then the rule is loosened, and the table is rebuilt."""
    yard = new_yard()
    yard.land("raw/a.csv", ROWS)
    tables = request.param(yard, BEFORE, "n > 0")
    yard.update(*tables)
    done(yard.recover(tables, "fix", "silver.checked", where="id = 'fixed'", assignments=["n=10"]))
    done(yard.recover(tables, "dismiss", "silver.checked", where="id = 'dismissed'"))

    tables = request.param(yard, AFTER, "total > 0")
    yard.update(*tables)
    done(yard.recover(tables, "fix", "silver.checked", where="id = 'fixed_later'", assignments=["n=30"]))
    tables = request.param(yard, AFTER, "total > -100")
    yard.replay(*tables)
    seen = SimpleNamespace(replayed=yard.rows("silver.checked", "id total taken"))
    yard.update(*tables, full_refresh=["silver.checked"])
    seen.rebuilt = yard.rows("silver.checked", "id total taken")
    return seen


def test_held_rows_are_fixed_and_replayed_into_the_altered_columns(history):
    totals = {"fixed": 10.0, "fixed_later": 30.0, "good": 1.0, "replayed": -4.0}
    assert history.replayed == [(name, total, dt.datetime(2026, 1, 1)) for name, total in totals.items()]


def test_a_full_refresh_applies_the_decisions_from_before_and_after(history):
    assert history.rebuilt == history.replayed


def test_rows_held_as_a_querys_output_follow_its_new_alias(yard):
    def table(name, rule, **settings):
        def exploded(raw):
            return raw.select("id", F.explode(F.split("list", " ")).alias(name))

        return silver(yard.bronze(), ma.expect_or_drop("known", rule), transform=exploded, **settings)

    yard.land("raw/a.csv", "id,list\na,x y z")
    yard.update(before := table("tag", "tag = 'x'"))
    done(yard.recover([before], "dismiss", "silver.clean", where="tag = 'z'"))
    after = table("label", "label IS NOT NULL", properties={"medallion.renamedFrom.label": "tag"})
    yard.replay(after)
    assert yard.rows("silver.clean", "label") == ["x", "y"]
    yard.update(after, full_refresh=["silver.clean"])
    assert yard.rows("silver.clean", "label") == ["x", "y"]
