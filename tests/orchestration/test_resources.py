"""Users' own assets and resources beside ours."""

import dagster as dg
import pytest
from dagster_pyspark import LazyPySparkResource, PySparkResource
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import ENGINE, silver

pytestmark = pytest.mark.on_spark


def materialize(defs):
    assert defs.resolve_implicit_global_asset_job_def().execute_in_process().success


def test_an_asset_can_ask_for_the_lake_and_the_engine(yard):
    yard.land("raw/a.csv", "id\n1\n2")
    raw, counts = yard.bronze(), []

    @dg.asset(deps=[raw.key])
    def count(medallion_lake: dg.ResourceParam[ma.Lake], medallion_engine: dg.ResourceParam[ma.Engine]) -> None:
        counts.append(medallion_lake.open("bronze.raw").read(medallion_engine).count())

    materialize(dg.Definitions.merge(yard.definitions(raw), dg.Definitions([count])))
    assert counts == [2]


def test_a_users_asset_gets_the_lake_that_the_run_is_configured_with(yard):
    yard.land("raw/a.csv", "id\n1")
    raw, other_lake, seen = yard.bronze(), str(yard.folder / "other"), {}

    @dg.asset(ins={"rows": dg.AssetIn(raw.key)})
    def look(rows, medallion_lake: dg.ResourceParam[ma.Lake]) -> None:
        seen.update(lake=medallion_lake.root.address, rows=rows.num_rows)

    job = dg.Definitions.merge(yard.definitions(raw), dg.Definitions([look])).resolve_implicit_global_asset_job_def()
    job.execute_in_process({"resources": {"medallion": {"config": {"lake": other_lake}}}})
    assert seen == {"lake": other_lake, "rows": 1}
    assert not yard.lake.exists()


@pytest.mark.skipif(ENGINE != "spark", reason="the resource starts local Spark")
@pytest.mark.parametrize("resource", [PySparkResource, LazyPySparkResource])
def test_a_pyspark_resource_gives_the_engine_its_settings(yard, resource):
    yard.land("raw/a.csv", "id\n1")

    def setting(rows):
        return rows.select(F.lit(rows.sparkSession.conf.get("spark.sql.ansi.enabled")).alias("ansi"))

    engine = resource(spark_config={"spark": {"sql": {"ansi": {"enabled": False}}}})
    materialize(yard.definitions(silver(yard.bronze(), transform=setting), engine=engine))
    assert yard.rows("silver.clean", "ansi") == ["false"]


def test_another_object_is_no_engine(yard):
    with pytest.raises(ma.DefinitionError, match="or a PySparkResource"):
        yard.definitions(yard.bronze(), engine=object())
