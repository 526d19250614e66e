"""The parts of Pandera that are not its public API. A failure here means that an upgrade has changed one of them."""

import pandera.pandas
import pandera.pyspark as pa
from pyspark.sql import types as T

from medallion_quality.contracts.pandera_internals import annotated_type, is_for_pyspark


class Reading(pa.DataFrameModel):
    bare: float
    narrow: T.FloatType
    renamed: float = pa.Field(alias="other name")


def test_a_schema_for_pyspark_is_told_from_one_for_pandas():
    assert is_for_pyspark(Reading.to_schema())
    assert is_for_pyspark(pa.DataFrameSchema({"n": pa.Column(int)}))
    assert not is_for_pyspark(pandera.pandas.DataFrameSchema({}))


def test_a_model_keeps_the_type_that_each_column_was_written_with():
    Reading.to_schema()
    assert annotated_type(Reading, "bare") is float
    assert annotated_type(Reading, "narrow") is T.FloatType
    assert annotated_type(Reading, "other name") is float
