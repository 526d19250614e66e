"""A held row's reasons are the rules that it broke when it was last validated."""

import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.status import status_of
from recovering import done, unreleased


def clean(yard, least=1):
    rules = ma.expect_all_or_drop({"big": f"n >= {least}", "named": "name IS NOT NULL"})
    return silver(yard.bronze(), rules, schema="id STRING, name STRING, n INT")


@pytest.fixture
def table(yard):
    yard.land("raw/a.csv", "id,name,n\na,,0\nb,Kari,0\nc,,0")
    yard.update(clean(yard))
    return clean(yard)


def fix(yard, table, where, **options):
    return done(yard.recover([table], "fix", "silver.clean", where=where, **options))


def reasons(yard):
    return dict(unreleased(yard, "id _broken_rules"))


@pytest.mark.on_spark
def test_a_partly_fixed_row_is_held_for_the_rule_that_it_still_breaks(yard, table):
    fix(yard, table, "id = 'a'", assignments=["n=5"])
    run = yard.context(table)
    assert reasons(yard) == {"a": ["named"], "b": ["big"], "c": ["big", "named"]}
    assert status_of(run.lake, run.pipeline.find("clean")).of_rule("big").held == 2


@pytest.mark.parametrize("where", ["id = 'a'", "id IN ('a', 'b')"], ids=["alone", "with a released row"])
def test_undoing_a_partial_fix_brings_the_first_reasons_back(yard, table, where):
    fix(yard, table, where, assignments=["n=5"])
    fix(yard, table, where, undo=True)
    assert reasons(yard) == {"a": ["big", "named"], "b": ["big"], "c": ["big", "named"]}
    assert yard.rows("silver.clean") == []


def test_a_replay_takes_a_relaxed_rule_off_the_rows_that_stay_held(yard, table):
    yard.replay(clean(yard, least=0))
    assert reasons(yard) == {"a": ["named"], "c": ["named"]}


def test_a_row_that_a_view_rejects_again_gets_its_new_reasons(yard):
    rules = ma.expect_all_or_drop({"big": "n > '0'", "named": "name IS NOT NULL"})
    table = silver(rules(ma.view(inputs=[yard.bronze()], name="checked")(lambda rows: rows)))
    yard.land("raw/a.csv", "id,name,n\na,,0")
    yard.update(table)
    fix(yard, table, "TRUE", assignments=["n='5'"])
    assert reasons(yard) == {"a": ["named"]}
