"""PySpark's private parts for its JVM and Arrow's types. A failure here means that an upgrade has changed one."""

import subprocess
import sys

import pyarrow as pa
import pytest
from pyspark.sql import types as T
from pyspark.sql.connect.client import ChannelBuilder, DefaultChannelBuilder

from medallion_quality.pyspark_internals import is_classic
from medallion_resources import pyspark_internals as internals

TYPES = [
    (T.LongType(), pa.int64()),
    (T.StringType(), pa.string()),
    (T.DecimalType(9, 2), pa.decimal128(9, 2)),
    (T.TimestampType(), pa.timestamp("us", "UTC")),
    (T.TimestampNTZType(), pa.timestamp("us")),
    (T.ArrayType(T.DateType()), pa.list_(pa.date32())),
]


@pytest.mark.parametrize(("in_spark", "in_arrow"), TYPES, ids=str)
def test_a_type_is_converted_both_ways(in_spark, in_arrow):
    assert internals.to_arrow_type(in_spark, timezone="UTC") == in_arrow
    assert internals.from_arrow_type(in_arrow) == in_spark


def test_a_schema_is_converted_both_ways():
    in_spark = T.StructType([T.StructField(f"c{n}", kind, nullable=n > 0) for n, (kind, _) in enumerate(TYPES)])
    in_arrow = pa.schema([pa.field(f"c{n}", kind, nullable=n > 0) for n, (_, kind) in enumerate(TYPES)])
    assert internals.to_arrow_schema(in_spark) == in_arrow
    assert internals.from_arrow_schema(in_arrow) == in_spark


def test_the_jars_of_spark_are_found():
    assert list(internals.jars_folder().glob("spark-sql_*.jar"))


@pytest.mark.on_spark
def test_a_jvm_can_be_stopped_and_waited_for(spark):
    if not is_classic(spark):
        pytest.skip("Only classic Spark starts a JVM.")
    # In a process of its own, because the other tests still need this process's JVM.
    script = """
from medallion_resources.engines.engine import Engine
from medallion_resources.pyspark_internals import stop_jvm

raise SystemExit(stop_jvm(Engine("spark").spark))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_new_channel_accepts_no_compressed_results(monkeypatch):
    monkeypatch.setattr(ChannelBuilder, "GRPC_DEFAULT_OPTIONS", [])
    internals.accept_no_compressed_results()
    options = dict(DefaultChannelBuilder("sc://127.0.0.1")._channel_options)
    assert options == {"grpc.compression_enabled_algorithms_bitset": 1}
