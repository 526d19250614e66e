"""The hidden flag that says whether a stored row broke a warning: it follows the row, and no reader sees it."""

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.service.status import status_of
from medallion_resources.delta.protocol.row_ids import FLAG

ODD = ma.expect("odd", "n % 2 = 1")


def warned(yard, table):
    """How many of the table's rows broke `odd`. Every row has to say whether it did."""
    run = yard.context(table)
    status = status_of(run.lake, run.pipeline.find(table.name))
    assert status.uncounted("odd") == 0
    return status.of_rule("odd").warned


@pytest.mark.on_spark
def test_no_reader_sees_a_flag_and_no_table_inherits_one(yard):
    clean = silver(yard.bronze(), ODD, ma.expect_or_drop("big", "n > 1"), schema="n INT")
    copy = silver(clean, name="copy")
    yard.land("raw/a.csv", "n\n0\n2\n3")
    yard.update(copy)
    assert warned(yard, clean) == 1
    assert yard.delta("silver.clean").to_pyarrow_dataset().to_table().column_names == ["n"]
    assert FLAG not in yard.sql("SELECT * FROM silver.clean")
    for name in ("silver.copy", "silver.clean_quarantine"):
        assert not any(FLAG in str(pq.read_schema(file)) for file in yard.path(name).glob("*.parquet"))


def test_the_groups_that_a_refresh_copies_keep_their_flags(yard):
    rows = silver(yard.bronze(), schema="k STRING")
    counts = ODD(ma.gold(inputs=[rows], name="counts")(lambda rows: rows.groupBy("k").agg(F.count("*").alias("n"))))
    yard.land("raw/a.csv", "k\na\na\nb\nb\nc")
    yard.update(counts)
    yard.land("raw/b.csv", "k\nb")
    assert yard.update(counts)["gold.counts"].refresh == "incremental"
    assert warned(yard, counts) == 1


def test_flags_outlast_a_widened_column_and_an_erasure(yard):
    yard.land("raw/a.csv", "n\n2\n3\n4")
    yard.update(silver(yard.bronze(), ODD, schema="n INT"))
    wider = silver(yard.bronze(), ODD, schema="n BIGINT")
    yard.update(wider)
    yard.recover([wider], "erase", "bronze.raw", where="n = '4'")
    assert warned(yard, wider) == 1
