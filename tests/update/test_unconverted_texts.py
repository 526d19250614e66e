"""A text that does not convert, in a column whose rules only warn, is published as NULL and is in no data file."""

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import result, silver
from planted import files_with

pytestmark = pytest.mark.on_spark


class Visit(pa.DataFrameModel):
    ward: T.StringType
    age: T.IntegerType = pa.Field(nullable=True, metadata=ma.column(on_violation="warn"))


@pytest.fixture(scope="module")
def updated(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "ward,age\na,41\na,planted-secret\nb,7")
    raw = yard.bronze()
    appended = silver(raw, name="appended", schema=Visit, partition_by="ward")
    recomputed = ma.gold(inputs=[raw], name="recomputed", schema=Visit)(lambda rows: rows)
    return yard, yard.update(appended, recomputed)


@pytest.mark.parametrize("table", ["silver.appended", "gold.recomputed"])
def test_the_row_is_published_without_the_text(updated, table):
    yard, _ = updated
    assert yard.rows(table, "ward age") == [("a", 41), ("a", None), ("b", 7)]
    assert not files_with("planted-secret", yard.lake / table.replace(".", "/"), "*.parquet")


def test_the_warning_still_shows_the_text(updated):
    _, outcomes = updated
    assert "planted-secret" in result(outcomes["silver.appended"], "age_type").hint
