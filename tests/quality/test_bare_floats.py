"""Python's `float` in a contract."""

from typing import Annotated

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import failed, silver

pytestmark = pytest.mark.on_spark


class Bare(pa.DataFrameModel):
    amount: float


class Narrow(pa.DataFrameModel):
    amount: T.FloatType


class Wrapped(pa.DataFrameModel):
    sum: Annotated[float, pa.Field(alias="amount")]


class Nullable(pa.DataFrameModel):
    amount: float | None = pa.Field(nullable=True)


@pytest.mark.parametrize("schema", [Bare, Wrapped, Nullable, pa.DataFrameSchema({"amount": pa.Column(float)})])
def test_a_bare_float_keeps_the_digits_that_python_keeps(yard, schema):
    yard.land("raw/a.csv", "amount\n12345678.91\n")
    yard.update(silver(yard.bronze(), schema=schema))
    assert yard.rows("silver.clean", "amount") == [12345678.91]


@pytest.mark.parametrize("through_a_view", [False, True])
def test_a_table_that_is_stored_with_float_goes_on(yard, through_a_view):
    def table(schema):
        if through_a_view:
            return silver(ma.view(inputs=[yard.bronze()], schema=schema, name="typed")(lambda rows: rows))
        return silver(yard.bronze(), schema=schema)

    yard.land("raw/a.csv", "amount\n1.5\n")
    yard.update(table(Narrow))
    yard.land("raw/b.csv", "amount\n2.5\n")
    outcome = yard.update(table(Bare))["silver.clean"]

    assert yard.rows("silver.clean", "amount") == [1.5, 2.5]
    assert outcome.rows_read == 1
    assert failed(outcome) == {}


def test_a_stored_float_is_named_until_a_full_refresh_widens_it(yard):
    yard.land("raw/a.csv", "amount\n12345678.91\n")
    yard.update(silver(yard.bronze(), schema=Narrow))
    yard.land("raw/b.csv", "amount\n2.5\n")
    table = silver(yard.bronze(), schema=Bare)

    (note,) = yard.update(table)["silver.clean"].notes
    assert note.startswith("amount is stored as FLOAT")
    assert not yard.update(table, full_refresh=["silver.clean"])["silver.clean"].notes
    assert yard.rows("silver.clean", "amount") == [12345678.91, 2.5]
