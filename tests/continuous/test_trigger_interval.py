"""`pipelines.trigger.interval`: where Lakeflow code sets it, and what the continuous loop makes of it."""

from dataclasses import replace

import pytest

from harness import silver
from looping import Loop
from medallion_quality.errors import DefinitionError


def intervals(tables):
    return {table.name: table.trigger_interval for table in tables}


def test_set_in_sql_holds_for_the_tables_after_it(yard):
    tables = yard.sql_tables("""
        CREATE MATERIALIZED VIEW before AS SELECT 1 AS id;
        SET pipelines.trigger.interval = 1 hour 30 minutes;
        CREATE MATERIALIZED VIEW after AS SELECT 1 AS id;
    """)
    assert intervals(tables) == {"default.before": None, "default.after": 5400}


def test_a_table_or_flow_overrides_the_configuration_of_its_pipeline(yard):
    bundle = """
        bundle: {name: shop}
        resources:
          pipelines:
            etl:
              configuration: {pipelines.trigger.interval: 10 seconds}
              libraries: [{file: {path: pipeline.py}}]
    """
    yard.write("project/databricks.yml", bundle)
    tables = yard.lakeflow_tables("""
        import dlt

        @dlt.table
        def inherits():
            return spark.range(1)

        @dlt.table(spark_conf={"pipelines.trigger.interval": "1 minute"})
        def own():
            return spark.range(1)

        dlt.create_streaming_table("filled")

        @dlt.append_flow(target="filled", spark_conf={"pipelines.trigger.interval": "2 Hours"})
        def fill():
            return spark.readStream.table("other.events")
    """)
    assert intervals(tables) == {"default.inherits": 10, "default.own": 60, "default.filled": 7200}


def test_an_interval_without_a_unit_is_refused(yard):
    with pytest.raises(DefinitionError, match=r"pipelines\.trigger\.interval is '5'\. Write a number of seconds"):
        yard.sql_tables("SET pipelines.trigger.interval = 5; CREATE MATERIALIZED VIEW one AS SELECT 1 AS id")


def test_a_table_waits_for_its_interval_while_its_input_goes_on(yard):
    yard.land("raw/a.csv", "id\n1\n")
    with Loop(yard, replace(silver(yard.bronze()), trigger_interval=3600)) as loop:
        loop.until("silver.clean")
        yard.land("raw/b.csv", "id\n2\n")
        loop.until("bronze.raw")
    assert yard.rows("silver.clean", "id") == ["1"]


def test_a_table_takes_what_has_piled_up_once_its_interval_is_over(yard):
    yard.land("raw/a.csv", "id\n1\n")
    with Loop(yard, replace(silver(yard.bronze()), trigger_interval=1.5)) as loop:
        loop.until("silver.clean")
        yard.land("raw/b.csv", "id\n2\n")
        loop.until("silver.clean")
    assert yard.rows("silver.clean", "id") == ["1", "2"]
