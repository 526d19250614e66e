import datetime as dt
import random
import re
from decimal import Decimal
from types import SimpleNamespace
from typing import Optional

import pandera.pyspark as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma
from harness import failed, silver
from medallion_quality.contracts.pandera_contract import compile_pandera

pytestmark = pytest.mark.on_spark


@pytest.fixture(scope="module")
def orders(new_yard):
    class Row(pa.DataFrameModel):
        """Orders."""

        id: T.LongType = pa.Field(description="The order")
        amount: T.DecimalType(8, 2) = pa.Field(gt=0)
        n: T.IntegerType = pa.Field(metadata=ma.column(on_violation="warn"))
        note: Optional[T.StringType]  # noqa: UP045

    yard = new_yard()
    yard.land("raw/a.csv", "id,amount,n,secret\n1,1.50,x,s\n2,x,1,s\n3,,1,s\n4,-1,1,s\n")
    return SimpleNamespace(yard=yard, outcome=yard.update(silver(yard.bronze(), schema=Row))["silver.clean"])


def test_a_contract_gives_the_table_its_rules(orders):
    assert failed(orders.outcome) == {"n_type": 1, "amount_type": 1, "amount_not_null": 1, "amount_greater_than": 1}
    assert orders.yard.rows("silver.clean_quarantine", "id amount _broken_rules") == [
        ("2", "x", ["amount_type"]),
        ("3", None, ["amount_not_null"]),
        ("4", "-1", ["amount_greater_than"]),
    ]


def test_a_contract_gives_the_table_its_shape(orders):
    assert orders.yard.rows("silver.clean") == [{"id": 1, "amount": Decimal("1.50"), "n": None, "note": None}]
    assert [field.nullable for field in orders.yard.delta("silver.clean").schema().fields] == [False, False, True, True]


def test_a_contract_gives_the_table_its_descriptions(orders):
    table = orders.yard.delta("silver.clean")
    assert table.metadata().description == "Orders."
    assert table.schema().fields[0].metadata == {"comment": "The order"}


def test_a_gold_contract_fails_the_update(yard):
    yard.land("raw/a.csv", "n\n1\n-1")
    schema = pa.DataFrameSchema({"n": pa.Column(T.IntegerType(), pa.Check.ge(0))})
    table = ma.gold(inputs=[yard.bronze()], schema=schema, name="g")(lambda rows: rows)
    assert "n_greater_than_or_equal_to" in yard.failure(table).message
    assert not yard.exists("gold.g")


def test_a_column_that_the_input_lacks_suggests_the_nearest(yard):
    yard.land("raw/a.csv", "amount\n1")
    assert "Did you mean 'amount'?" in yard.failure(silver(yard.bronze(), schema="amuont INT")).message


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (lambda: {"columns": {"a": pa.Column(int, pa.Check(lambda data: True))}}, "is Python code"),
        (lambda: {"columns": {"a": pa.Column(int, pa.Check(lambda data: True, name="isin"))}}, "is Python code"),
        (lambda: {"columns": {"a": pa.Column(int)}, "checks": pa.Check(lambda data: True)}, "whole DataFrame"),
        (lambda: {"columns": {"a": pa.Column(int, pa.Check.str_contains("1"))}}, "cannot apply"),
        (lambda: {"columns": {"a": pa.Column(str, pa.Check.gt(1))}}, "cannot apply"),
        (lambda: {"columns": {"a": pa.Column(str, pa.Check.str_matches(re.compile("a", re.I)))}}, "flags"),
        (lambda: {"columns": {"a": pa.Column(str, metadata=ma.column(formats="yyyy-MM-dd"))}}, "formats cannot apply"),
    ],
)
def test_what_cannot_be_compiled_is_refused_at_load(yard, schema, message):
    with pytest.raises(ma.DefinitionError, match=message):
        silver(yard.bronze(), schema=pa.DataFrameSchema(**schema()))


def test_rule_results_equal_panderas_own(spark):
    """Pandera says only whether all rows pass, so it is given the rows that we pass together, and the others alone."""
    draw = random.Random(7)
    pools = {
        T.IntegerType(): [-1, 0, 3, 2**31 - 1],
        T.DoubleType(): [-0.1, 0.1, 0.1 + 0.2, 1e300],
        T.DecimalType(6, 2): [Decimal("-1.50"), Decimal("0.10"), Decimal("9.99")],
        T.DateType(): [dt.date(1999, 12, 31), dt.date(2026, 1, 1), dt.date(2026, 1, 2)],
        T.StringType(): ["a'b", "a\\b", "Øst", "${x}", "ab", "%"],
    }
    ordered, texts = list(pools)[:4], pools[T.StringType()]
    cases = []
    for name in ["eq", "ne", "gt", "ge", "lt", "le", "in_range", "in_range", "isin", "notin"]:
        kind = draw.choice([*pools] if name in ("eq", "ne", "isin", "notin") else ordered)
        low, high = sorted(draw.sample(pools[kind], 2))
        given = {
            "in_range": (low, high, draw.random() < 0.5, draw.random() < 0.5),
            "isin": ([low, high],),
            "notin": ([low],),
        }
        cases.append((kind, getattr(pa.Check, name)(*given.get(name, (high,)))))
    checks = [pa.Check.str_matches(r"Ø|\\b"), pa.Check.str_contains(r"['\\$]"), pa.Check.str_length(2, 3)]
    checks += [pa.Check.str_startswith(draw.choice(texts)), pa.Check.str_endswith("b")]
    cases += [(T.StringType(), check) for check in checks]

    for kind, check in cases:
        frame = spark.createDataFrame(enumerate([*pools[kind], None]), f"n int, v {kind.simpleString()}")
        schema = pa.DataFrameSchema({"v": pa.Column(kind, check, nullable=True)})
        condition = compile_pandera(schema, "drop", "").rules[-1].condition
        broken = [n for n, passed in frame.select("n", F.expr(condition)).collect() if not passed]

        assert schema.validate(frame.filter(~F.col("n").isin([-1, *broken]))).pandera.errors == {}, check
        for n in broken:
            assert "DATAFRAME_CHECK" in schema.validate(frame.filter(F.col("n") == n)).pandera.errors["DATA"], check


def test_unique_values_eq_drops_strays_and_reports_missing_values(yard):
    yard.land("raw/a.csv", "v\na\nx")
    schema = pa.DataFrameSchema({"v": pa.Column(str, pa.Check.unique_values_eq(["a", "b"]))})
    outcome = yard.update(silver(yard.bronze(), schema=schema))["silver.clean"]
    assert failed(outcome) == {"v_unique_values_eq": 1, "v_unique_values_eq_all_present": 1}
