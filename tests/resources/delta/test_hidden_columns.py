"""Files of one table may have hidden columns of one name and different types."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import QueryBuilder
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain
from medallion_resources.delta.protocol.row_ids import ARRIVED_IN, SOURCE_ROW

pytestmark = pytest.mark.on_spark


def joined(yard, cast="string"):
    def transform(orders, shops):
        return orders.withColumn("n", F.col("n").cast(cast)).join(shops.select("shop", "town"), "shop", "left")

    rule = ma.expect_or_drop("known", "town IS NOT NULL")
    return silver(yard.bronze(), rule, transform=transform, others=[yard.bronze("shops")], schema="n INT, town STRING")


@pytest.fixture
def table(yard):
    """After a left join, a quarantined row, a late match, a replay and a new cast."""
    yard.land("raw/a.csv", "n,shop\n1,a\n2,b")
    yard.land("shops/a.csv", "shop,town\na,Oslo")
    yard.update(joined(yard))
    yard.land("shops/b.csv", "shop,town\nb,Bergen")
    yard.update(joined(yard))
    assert yard.replay(joined(yard)).rows_released == 1
    yard.land("raw/b.csv", "n,shop\n3,a")
    yard.update(joined(yard, "int"))
    return joined(yard, "int")


def numbers(yard):
    """As our engine, Arrow and DataFusion read them."""
    query = QueryBuilder().register("t", yard.delta("silver.clean")).execute("SELECT * FROM t")
    return {
        "engine": sorted(row["n"] for row in yard.sql("SELECT * FROM silver.clean")),
        "arrow": yard.rows("silver.clean", "n"),
        "datafusion": sorted(pa.table(query.read_all())["n"].to_pylist()),
    }


ALL = {"engine": [1, 2, 3], "arrow": [1, 2, 3], "datafusion": [1, 2, 3]}


def test_every_reader_reads_them_before_and_after_delta_rs_compacts_them(yard, table):
    assert numbers(yard) == ALL
    assert yard.delta("silver.clean").optimize.compact()["numFilesRemoved"] == 3
    assert numbers(yard) == ALL


def test_maintenance_keeps_only_the_hidden_columns_of_source_row_and_arrival(yard, table):
    run = yard.context(table)
    list(maintain(run.pipeline, run.lake))
    (file,) = map(Path, yard.delta("silver.clean").file_uris())
    assert pq.read_schema(file).names == ["n", "town", *SOURCE_ROW, ARRIVED_IN]
    assert numbers(yard) == ALL
