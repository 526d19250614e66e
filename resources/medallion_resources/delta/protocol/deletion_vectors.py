"""Reading files that have a *deletion vector*: a bitmap with which another tool has marked rows as deleted."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from medallion_resources.delta.protocol import sail_copies
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.storage.location import Location

_FILE, _ROW = "__ma_deleted_in", "__ma_deleted_row"


def read_kept(engine: Engine, files: Mapping[Location, Any], schema: StructType) -> DataFrame:
    """The files' rows that are not deleted. `files` has Arrow booleans for each file, false for a deleted row.

    Spark knows each row's position in its file, and can leave rows out by that. Sail does not, so it reads temporary
    copies that lack the deleted rows.
    """
    if engine.is_sail:
        return engine.read([sail_copies.copy(file, schema, kept) for file, kept in files.items()], schema)
    # Rows are matched by their file's name, so files of one name go into different scans.
    scans: dict[int, dict[Location, Any]] = defaultdict(dict)
    seen: dict[str, int] = defaultdict(int)
    for file, kept in files.items():
        scans[seen[file.name]][file] = kept
        seen[file.name] += 1
    return union([_without_deleted(engine, scan, schema) for scan in scans.values()])


def _without_deleted(engine: Engine, files: Mapping[Location, Any], schema: StructType) -> DataFrame:
    places = {file.name: pc.indices_nonzero(pc.invert(kept)).cast(pa.int64()) for file, kept in files.items()}
    deleted = pa.concat_tables(
        pa.table({_FILE: pa.repeat(name, len(rows)), _ROW: rows}) for name, rows in places.items()
    )
    rows = engine.read(list(files), schema)
    # Spark gives the name as it is spelled in a URL, where a plus is no space.
    name = F.url_decode(F.replace(rows.metadataColumn("_metadata")["file_name"], F.lit("+"), F.lit("%2B")))
    placed = rows.withColumns({_FILE: name, _ROW: rows.metadataColumn("_metadata")["row_index"]})
    return placed.join(engine.spark.createDataFrame(deleted), [_FILE, _ROW], "left_anti").drop(_FILE, _ROW)
