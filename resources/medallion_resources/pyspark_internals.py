"""The adapter to the parts of PySpark that are not its public API and that concern its JVM and Arrow's types.

PySpark may change these parts in any release. tests/resources/test_pyspark_internals.py fails when an upgrade changes
one of them. The parts that concern plans, Columns and UDFs are in `medallion_quality`, which this package may
not import.
"""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas import types as conversions


def jars_folder() -> Path:
    """The folder of Spark's own jars: in SPARK_HOME if that is set, and else in the installed PySpark package."""
    return Path(_find_spark_home(), "jars")


def stop_jvm(spark: SparkSession) -> int:
    """Stop a classic session and the JVM that PySpark started for it. Wait for the JVM, and return its exit status."""
    context: Any = spark.sparkContext
    process = context._gateway.proc
    spark.stop()
    process.stdin.close()  # The JVM exits when its standard input is closed.
    return int(process.wait())


def activate_in_this_thread(spark: SparkSession) -> None:
    """Make `SparkSession.getActiveSession()` give this session, as it does in the thread that started the session."""
    session: Any = spark
    if "_jsparkSession" in vars(spark):
        session._get_j_spark_session_class(session._jvm).setActiveSession(session._jsparkSession)
    else:
        session._active_session.session = spark


def cancel_all(spark: SparkSession) -> None:
    """Cancel all that the session is running."""
    if "_jsparkSession" in vars(spark):
        spark.sparkContext.cancelAllJobs()
    else:
        spark.interruptAll()


def to_arrow_type(spark_type: T.DataType, timezone: str | None = None) -> pa.DataType:
    """The Arrow type for a Spark type. `timezone` is the zone of each TIMESTAMP in it, and a TIMESTAMP needs one."""
    return conversions.to_arrow_type(spark_type, timezone=timezone)


def to_arrow_schema(schema: T.StructType) -> pa.Schema:
    """The Arrow schema for a Spark schema, with each TIMESTAMP in UTC."""
    return conversions.to_arrow_schema(schema, timezone="UTC")


def from_arrow_type(arrow_type: pa.DataType) -> T.DataType:
    """The Spark type for an Arrow type. A timestamp without a time zone becomes a TIMESTAMP_NTZ."""
    return conversions.from_arrow_type(arrow_type, prefer_timestamp_ntz=True)


def from_arrow_schema(schema: pa.Schema) -> T.StructType:
    """The Spark schema for an Arrow schema. A timestamp without a time zone becomes a TIMESTAMP_NTZ."""
    return conversions.from_arrow_schema(schema, prefer_timestamp_ntz=True)


def accept_no_compressed_results() -> None:
    """Have the Spark Connect sessions that start from now on tell their server not to compress what it sends.

    `SparkSession.builder.remote` takes no options for its gRPC channel, so this changes the default ones.
    """
    from pyspark.sql.connect.client import ChannelBuilder

    only_uncompressed = 0b1
    ChannelBuilder.GRPC_DEFAULT_OPTIONS.append(("grpc.compression_enabled_algorithms_bitset", only_uncompressed))
