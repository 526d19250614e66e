"""Held rows, fixes and dismissals outlive the renaming and widening of columns."""

import datetime as dt
from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from recovering import done, refusal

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


def through_view(yard, name, rule, stored_as=None, **settings):
    """A table that reads a view, whose rejected rows are held as the view's output."""

    @ma.view(inputs=[yard.bronze()])
    @ma.expect_or_drop("known", rule)
    def exploded(raw):
        return raw.select("id", F.explode(F.split("list", " ")).alias(name))

    return silver(exploded, transform=lambda rows: rows.select("id", F.col(name).alias(stored_as or name)), **settings)


def test_rows_held_as_a_views_output_follow_its_new_alias(yard):
    yard.land("raw/a.csv", "id,list\na,x y")
    yard.update(through_view(yard, "tag", "tag = 'x'"))
    yard.replay(through_view(yard, "label", "TRUE", properties={"medallion.renamedFrom.label": "tag"}))
    assert yard.rows("silver.clean", "label") == ["x", "y"]


def test_a_replay_is_refused_if_a_view_has_another_column_in_place_of_a_held_one(yard):
    yard.land("raw/a.csv", "id,list\na,x y")
    yard.update(through_view(yard, "tag", "tag = 'x'"))
    message = refusal(yard, [through_view(yard, "label", "TRUE", stored_as="tag")], "replay", "silver.clean")
    assert "with the column tag, and the view now gives label" in message


def checked(source, rule):
    return ma.gold(inputs=[source], name="checked")(ma.expect_or_drop("known", rule)(lambda rows: rows))


def test_decisions_follow_two_columns_that_swap_names(yard):
    yard.land("raw/a.csv", "id,a,b\nfixed,0,1\ndismissed,0,2")

    def typed(first, second, **renamed_from):
        def named(raw):
            return raw.select("id", F.col("a").alias(first), F.col("b").alias(second))

        properties = {f"medallion.renamedFrom.{new}": old for new, old in renamed_from.items()}
        return silver(yard.bronze(), transform=named, properties=properties)

    yard.update(gold := checked(typed("a", "b"), "a = '5'"))
    done(yard.recover([gold], "fix", "gold.checked", where="id = 'fixed'", assignments=["a='5'"]))
    done(yard.recover([gold], "dismiss", "gold.checked", where="id = 'dismissed'"))
    for source in (typed("spare", "b", spare="a"), typed("spare", "a", a="b"), typed("b", "a", b="spare")):
        yard.update(checked(source, "TRUE"))
    assert yard.rows("gold.checked", "id b a") == [("fixed", "5", "1")]


def test_a_fix_of_a_removed_column_does_not_pass_to_a_new_one(yard):
    def with_empty(column):
        def added(raw):
            return raw.select("id", F.lit(None).cast("string").alias(column))

        return ma.gold(inputs=[yard.bronze()], name="people")(added)

    yard.land("raw/a.csv", "id\na")
    yard.update(gold := checked(with_empty("phone"), "phone IS NOT NULL"))
    done(yard.recover([gold], "fix", "gold.checked", where="TRUE", assignments=["phone='555'"]))
    yard.update(checked(with_empty("email"), "TRUE"))
    assert yard.rows("gold.checked", "id email") == [("a", None)]
