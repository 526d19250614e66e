"""The table of join rules says what joins really do, and both SQL text and the engines' plans are held to it."""

import itertools
from collections import Counter
from pathlib import Path

import pytest

from medallion_assets.analysis.joins import JOIN_RULES, JoinKind, Side, join_kind_named, join_rule
from medallion_assets.analysis.plan_effects import effects_of
from medallion_assets.analysis.plan_tree import mark
from medallion_assets.analysis.sql.stream_use import why_query_not_incremental
from medallion_assets.analysis.sql.syntax import parse_query
from medallion_assets.model.source_location import SourceLocation

# Sail takes no condition for a cross join.
KEYWORDS = ["INNER", "LEFT", "RIGHT OUTER", "FULL OUTER", "LEFT SEMI", "ANTI"]
each_join = pytest.mark.parametrize(("keywords", "stream_is_left"), list(itertools.product(KEYWORDS, [True, False])))


def rule_of(keywords, stream_is_left):
    return join_rule(join_kind_named(keywords.replace(" ", "_")), stream_is_left)


def joined(keywords, stream_is_left, stream, static):
    left, right = (stream, static) if stream_is_left else (static, stream)
    return f"SELECT * FROM {left} {keywords} JOIN {right} ON new_key = static_key"


def rows_of(spark, keywords, stream_is_left, new_keys):
    """The static input has the key 1 twice, the key 2 once, and the key 9, which no new row has."""
    stream = f"(SELECT explode(array({new_keys})) AS new_key) AS s"
    static = "(SELECT explode(array(1, 1, 2, 9)) AS static_key) AS d"
    return spark.sql(joined(keywords, stream_is_left, stream, static)).collect()


def test_each_kind_of_join_has_a_rule_for_each_side():
    assert set(JOIN_RULES) == set(itertools.product(JoinKind, Side))


def test_a_join_of_an_unknown_kind_is_incremental_on_neither_side():
    assert not rule_of("sideways", stream_is_left=True).is_row_by_row
    assert not rule_of("sideways", stream_is_left=False).is_row_by_row


@pytest.mark.parametrize("side", Side)
def test_a_cross_join_has_the_rule_of_an_inner_join(side):
    assert JOIN_RULES[JoinKind.CROSS, side] == JOIN_RULES[JoinKind.INNER, side]


@each_join
def test_a_join_is_row_by_row_if_two_batches_give_the_rows_of_one(spark, keywords, stream_is_left):
    at_once = rows_of(spark, keywords, stream_is_left, "1, 2, 3, 1")
    in_batches = rows_of(spark, keywords, stream_is_left, "1, 2") + rows_of(spark, keywords, stream_is_left, "3, 1")
    assert rule_of(keywords, stream_is_left).is_row_by_row == (Counter(at_once) == Counter(in_batches))


@each_join
def test_a_join_drops_and_multiplies_rows_as_its_rule_says(spark, keywords, stream_is_left):
    rule = rule_of(keywords, stream_is_left)
    times = Counter(row.asDict().get("new_key") for row in rows_of(spark, keywords, stream_is_left, "1, 2, 3"))
    assert rule.may_drop == any(times[key] == 0 for key in (1, 2, 3))
    assert rule.may_multiply == any(times[key] > 1 for key in (1, 2, 3))


@each_join
def test_sql_text_is_held_to_the_rule(keywords, stream_is_left):
    query = parse_query(joined(keywords, stream_is_left, "s", "d"), SourceLocation(Path("pipeline.sql"), 1))
    assert why_query_not_incremental(query, ["s"]) == rule_of(keywords, stream_is_left).not_incremental


@pytest.mark.on_spark
@each_join
def test_a_plan_is_held_to_the_rule(spark, keywords, stream_is_left):
    stream = mark(spark.range(1).toDF("new_key"), followed=True)
    static = mark(spark.range(1).toDF("static_key"), followed=False)
    left, right = (stream, static) if stream_is_left else (static, stream)
    effects = effects_of(left.join(right, stream.new_key == static.static_key, keywords.replace(" ", "_")))
    rule = rule_of(keywords, stream_is_left)
    assert (effects.batch_dependent is None) == rule.is_row_by_row
    assert bool(effects.inner_joins) == rule.quarantines_unmatched
