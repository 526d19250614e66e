import pandera.pyspark as pa
from pyspark.sql import types as T

import medallion_assets as ma


def counts_table(yard):
    @ma.silver(inputs=[yard.bronze()], schema="toads INT")
    @ma.expect_or_drop("positive", "toads > 0")
    def counts(raw):
        return raw.select("toads")

    return counts


def test_try_table_validates_rows_without_making_a_lake(spark, yard):
    trial = ma.try_table(counts_table(yard), [{"Toads": 3}, {"Toads": "-1"}])
    assert trial.kept == [{"toads": 3}]
    assert [(row["toads"], row["_broken_rules"]) for row in trial.quarantined] == [("-1", ["positive"])]
    assert trial.rules["positive"].failed == 1
    assert trial.error is None
    assert not yard.lake.exists()


def test_a_table_can_be_called_as_its_function(spark, yard):
    assert counts_table(yard)(spark.range(1).selectExpr("id AS toads", "id")).columns == ["toads"]
    assert not yard.lake.exists()


def test_headers_that_differ_only_in_case_keep_their_own_columns(spark, yard):
    class Ids(pa.DataFrameModel):
        inner: T.StringType = pa.Field(metadata=ma.column(source="id"))
        outer: T.StringType = pa.Field(metadata=ma.column(source="ID"))

    @ma.silver(inputs=[yard.bronze()], schema=Ids)
    def ids(raw):
        return raw

    assert ma.try_table(ids, [{"ID": "a", "id": "b"}]).kept == [{"inner": "b", "outer": "a"}]
