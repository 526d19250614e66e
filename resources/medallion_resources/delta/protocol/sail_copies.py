"""Temporary copies of files that Sail cannot read as they are. Sail runs in this process, so a local copy will do."""

from collections.abc import Collection
from typing import Any

from pyspark.sql.types import StructType

from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.rewriting import keep_rows, read_as, rewrite
from medallion_resources.engines.engine import Engine, types_for_sail
from medallion_resources.engines.frames import bare
from medallion_resources.pyspark_internals import to_arrow_schema
from medallion_resources.storage import local_copies
from medallion_resources.storage.location import Location


def readable(engine: Engine, file: Location, schema: StructType, widened: Collection[str]) -> Location:
    """Return another tool's file, or a copy of it if Sail would fail on the file or misread it.

    That happens in two cases. The file may be older than a change of type in one of the `widened` columns, and Sail
    converts only some types. Or it may have INT96 timestamps, which Sail takes for the session's local time.
    """
    columns = StagedFile.at(file).footer.schema
    stored, wanted = columns.to_arrow_schema(), to_arrow_schema(bare(schema))
    has_narrower_types = any(
        stored.field(name).type != wanted.field(name).type for name in widened if name in stored.names
    )
    has_int96 = any(columns.column(n).physical_type == "INT96" for n in range(len(columns)))
    is_shifted = has_int96 and engine.spark.conf.get("spark.sql.session.timeZone") != "UTC"
    return copy(file, schema) if has_narrower_types or is_shifted else file


def copy(file: Location, schema: StructType, kept: Any = None) -> Location:
    """Copy the file in the columns of `schema`. `kept` are Arrow booleans, false for each row to leave out."""
    types_for_sail(file, schema)  # Raises for a file in Spark's legacy calendar, which the copy would no longer show.
    columns = to_arrow_schema(bare(schema))
    batches = read_as(file, columns)
    if kept is not None:
        batches = keep_rows(batches, kept)
    return rewrite(local_copies.unused_location(".parquet"), columns, batches, store_arrow_schema=True).location
