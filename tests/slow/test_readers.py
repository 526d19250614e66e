"""Other tools read our tables right, also when they skip files by our statistics."""

import datetime as dt
import json
import operator
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import QueryBuilder
from pyspark.sql import functions as F

from harness import Yard
from medallion_quality.spelling import literal
from processes import medallion

ROWS = [
    {
        "id": 1,
        "s": "a" * 100 + "z",
        "m": Decimal("12345678901234567890.12"),
        "c": Decimal("0.10"),
        "f": 1.5,
        "p": "x/y",
    },
    {
        "id": 2,
        "s": "a" * 100 + "ø",
        "m": Decimal("12345678901234567890.13"),
        "c": Decimal("-7.01"),
        "f": -0.1,
        "p": None,
    },
    {"id": 3, "s": "\U0001f438" * 70, "m": None, "c": None, "f": None, "p": "z"},
    {"id": 4, "s": None, "m": Decimal("-1.00"), "c": Decimal("0.30"), "f": 1e300, "p": "z"},
]
for row, micros in zip(ROWS, (1, 999, 1000, None), strict=True):
    row["t"] = micros and dt.datetime(2026, 1, 1, 0, 0, 0, micros, dt.UTC)
    row["d"] = micros and dt.date(1500 + micros, 1, 1)
PIPELINE = """
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing", "json"))
    SCHEMA = "id INT NOT NULL, s STRING, m DECIMAL(30, 2), c DECIMAL(5, 2), f DOUBLE, p STRING, t TIMESTAMP, d DATE"
    tables = [
        ma.expect_or_drop("real", "id > 0")(ma.silver(inputs=[raw], schema=SCHEMA, **settings)(lambda raw: raw))
        for settings in ({"name": "plain"}, {"name": "by_id", "partition_by": ["id", "p"]})
    ]
    defs = ma.definitions(tables)
"""


@pytest.fixture(scope="module", params=["spark", "sail"])
def written(request, tmp_path_factory):
    yard = Yard(tmp_path_factory.mktemp(request.param))
    yard.land("a.json", json.dumps([*ROWS, {"id": -1}], default=str))
    medallion("run", yard.write("pipeline.py", PIPELINE), "--engine", request.param, TZ="America/Lima")
    return yard


@pytest.mark.parametrize("name", ["plain", "by_id"])
def test_values_types_and_filters(written, spark, name):
    table, path = written.delta(f"silver.{name}"), str(written.lake / "silver" / name)
    assert pa.table(table.get_add_actions(flatten=True))["max.c"].null_count < len(table.file_uris())
    datafusion = QueryBuilder().register("t", table)
    sail = spark.read.format("delta").load(path)
    assert written.rows(f"silver.{name}") == ROWS
    assert pl.read_delta(path).sort("id").to_dicts() == ROWS
    assert sail.toArrow().sort_by("id").to_pylist() == ROWS
    assert pa.table(datafusion.execute("SELECT * FROM t ORDER BY id").read_all()).to_pylist() == ROWS

    for column in "smcftd":
        nulls = [row["id"] for row in ROWS if row[column] is None]
        assert table.to_pyarrow_dataset().to_table(filter=pc.field(column).is_null())["id"].to_pylist() == nulls
        assert pl.scan_delta(path).filter(pl.col(column).is_null()).collect()["id"].to_list() == nulls
        assert [row.id for row in sail.filter(F.col(column).isNull()).collect()] == nulls
        for value in filter(None, (row[column] for row in ROWS)):
            for sign, test in {"=": operator.eq, ">=": operator.ge, "<=": operator.le}.items():
                kind = pa.schema(table.schema().to_arrow()).field(column).type
                found = {
                    "delta-rs": table.to_pyarrow_dataset()
                    .to_table(filter=test(pc.field(column), pa.scalar(value, kind)))["id"]
                    .to_pylist(),
                    "polars": pl.scan_delta(path).filter(test(pl.col(column), value)).collect()["id"].to_list(),
                    "sail": [row.id for row in sail.filter(f"{column} {sign} {literal(value)}").collect()],
                }
                expected = [row["id"] for row in ROWS if row[column] is not None and test(row[column], value)]
                assert {reader: sorted(ids) for reader, ids in found.items()} == dict.fromkeys(found, expected), (
                    column,
                    sign,
                    value,
                )


@pytest.mark.parametrize(
    "name", ["bronze.raw", "bronze.raw_quarantine", "silver.plain_quarantine", "medallion.rule_results"]
)
def test_the_other_tables(written, spark, name):
    path = str(written.path(name))
    expected = written.rows(name)
    assert sorted(pl.read_delta(path).to_dicts(), key=repr) == expected
    assert len(spark.read.format("delta").load(path).collect()) == len(expected)
