"""The pipelines of a bundle share one session, and each still calls the functions that it has registered itself."""

import pytest

import medallion_assets as ma

BUNDLE = """
bundle: {name: shop}
resources:
  pipelines:
    a: {schema: a, libraries: [{glob: {include: a/**}}]}
    b: {schema: b, libraries: [{glob: {include: b/**}}]}
"""


@pytest.mark.on_spark
def test_two_pipelines_register_different_functions_under_one_name(yard):
    for name in "ab":
        yard.write(f"{name}/functions.py", f"spark.udf.register('label', lambda: '{name}')")
        yard.write(f"{name}/tables.sql", "CREATE MATERIALIZED VIEW labelled AS SELECT label() AS label")
    tables = ma.load_lakeflow(yard.write("databricks.yml", BUNDLE), lake=yard.lake)
    yard.update(*tables)
    yard.update(*tables, full_refresh=["a.labelled", "b.labelled"])
    assert yard.rows("a.labelled", "label") == ["a"]
    assert yard.rows("b.labelled", "label") == ["b"]
