"""`@ma.expect_stable`, and the table properties that stand for it."""

import pytest

import medallion_assets as ma
from deliveries import FIRST_NEW_DAY, flights, land_day, land_history
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.model.graph import Pipeline
from medallion_assets.service.checking.check import check_pipeline


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ignored": ["a"]}, "there is no argument 'ignored'"),
        ({"on_violation": "drop"}, "neither 'warn' nor 'fail'"),
        ({"sensitivity": 0}, "sensitivity=0 is not a number above 0"),
        ({"skip": "volume"}, "'volume', which is no kind of anomaly. The kinds are: rows, nulls"),
        ({"columns": 3}, "columns=3 is neither a name nor a list"),
        ({"min_history": 0}, "min_history=0 is not a number of deliveries"),
        ({"enabled": "no"}, "enabled='no'"),
    ],
)
def test_a_wrong_argument_is_refused_with_its_line(arguments, message):
    with pytest.raises(ma.DefinitionError, match=r"test_declaring\.py:\d+") as refusal:
        ma.expect_stable(**arguments)
    assert message in str(refusal.value)


def test_it_works_above_and_below_the_table_and_is_no_part_of_the_definition(yard):
    rule = ma.expect_stable(on_violation="fail", sensitivity=0.5)
    below = ma.silver(inputs=[yard.bronze()], name="t")(rule(lambda rows: rows))
    plain = ma.silver(inputs=[yard.bronze()], name="t")(lambda rows: rows)
    nodes = [Pipeline([table], "UTC").nodes["silver.t"] for table in (below, rule(plain), plain)]
    assert [node.checks["no_anomalies"].action for node in nodes] == ["fail", "fail", "warn"]
    assert nodes[0].definition["rules"] == nodes[2].definition["rules"]


@pytest.mark.parametrize(
    ("arguments", "left_out"), [({"ignore": "B"}, ("b",)), ({"columns": ["a", "b"], "ignore": ["b"]}, ("b", "c"))]
)
def test_it_says_which_columns_are_left_out(yard, arguments, left_out):
    rule = flights(yard, ma.expect_stable(**arguments)).stable
    assert rule.settings_for(resolver_for({}), ["a", "b", "c"]).ignore == left_out


def test_half_the_sensitivity_doubles_the_margins(yard):
    assert flights(yard, ma.expect_stable(sensitivity=0.5)).stable.settings.tolerance == 2


def test_it_is_refused_twice_on_one_table(yard):
    with pytest.raises(ma.DefinitionError, match="expect_stable is given twice"):
        flights(yard, ma.expect_stable(), properties={"medallion.expectStable.skip": "rows"})


def test_it_is_refused_on_a_table_that_has_no_deliveries(yard):
    total = ma.expect_stable()(ma.gold(inputs=[flights(yard)], name="total")(lambda rows: rows))
    with pytest.raises(ma.DefinitionError, match=r"gold\.total .* has no deliveries to compare"):
        yard.context(total)


def test_an_unknown_column_is_refused_by_check_and_by_a_run(yard):
    table = flights(yard, ma.expect_stable(ignore="arr_dealy"))
    land_day(yard, 1)
    run = yard.context(table)
    (error,) = [each.error for each in check_pipeline(run.pipeline, run.lake, run.engine) if each.error]
    assert "unknown column 'arr_dealy'. Did you mean 'arr_delay'?" in error
    assert "unknown column 'arr_dealy'" in yard.failure(table).message


def lakeflow_table(yard, properties):
    return yard.sql_tables(
        f"CREATE OR REFRESH STREAMING TABLE silver.flights TBLPROPERTIES ({properties}) "
        f"AS SELECT * FROM STREAM read_files('{yard.folder}/landing/raw', format => 'csv', header => true)"
    )


def test_a_lakeflow_table_takes_the_settings_as_properties(yard):
    land_history(yard)
    land_day(yard, FIRST_NEW_DAY, nulls=1)
    fails = "'medallion.expectStable.onViolation' = 'fail'"
    assert "arr_delay is NULL" in yard.failure(*lakeflow_table(yard, fails)).message
    tables = lakeflow_table(yard, f"{fails}, 'medallion.expectStable.ignore' = 'carrier, arr_delay'")
    assert yard.update(*tables)["silver.flights"].status == "updated"


def test_an_unknown_property_is_refused(yard):
    with pytest.raises(ma.DefinitionError, match=r"Did you mean 'medallion\.expectStable\.ignore'"):
        lakeflow_table(yard, "'medallion.expectStable.ignored' = 'a'")
