"""Reading a table's rows with Arrow alone. `TableVersion.read` gives the same rows on an engine.

delta-rs's own Arrow reader would not do: it lacks deletion vectors and column mapping.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StructType

from medallion_resources.delta.layout import damage
from medallion_resources.delta.protocol import column_mapping
from medallion_resources.delta.protocol.features import MAPPING_MODE, require_readable
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.protocol.rewriting import keep_rows, read_as
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.calendars import legacy_column
from medallion_resources.engines.frames import bare
from medallion_resources.errors import ResourceError
from medallion_resources.pyspark_internals import to_arrow_schema

_FILES_AT_ONCE = 8


def arrow_rows(table: TableVersion, columns: Sequence[str]) -> Any:
    """An Arrow table with these columns of all rows. The rows of older files come first."""
    require_readable(table.name, table.delta_rs)
    table.require_files_intact(read_footers=False)
    schema = StructType([table.schema[name] for name in columns])
    if table.properties.get(MAPPING_MODE) == "id":
        table.require_names_agree_with_ids(table.files, schema)
    wanted = to_arrow_schema(bare(schema))
    stored = to_arrow_schema(column_mapping.physical(schema)) if table.maps_columns else wanted
    files = sorted(table.files, key=lambda file: (file.update or file.modified * 10**6, file.path))
    kept_rows = {file.path: table.rows_meant(file) for file in files if file.deleted}

    def batches_of(file: DataFile) -> list[Any]:
        # Our own files hold their partition columns. For any other file, only the log has their values.
        partition = {} if file.update else file.partition
        batches = [_in_columns(wanted, batch, partition) for batch in _stored_batches(table, file, stored)]
        return list(keep_rows(batches, kept_rows[file.path])) if file.deleted else batches

    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
        return pa.Table.from_batches([batch for batches in threads.map(batches_of, files) for batch in batches], wanted)


def _stored_batches(table: TableVersion, file: DataFile, stored: Any) -> list[Any]:
    """All rows of a file, in the columns of the Arrow schema `stored`."""
    location = table.locate(file)
    try:
        if not file.is_ours:
            with location.open() as stream:
                if column := legacy_column(stream, stored.names):
                    raise ResourceError(
                        f"{location} is in Spark's legacy calendar, and its column {column} holds a date before 1582 "
                        "or a time before 1900, which Arrow would misread. Use medallion sql --engine spark."
                    )
        return list(read_as(location, stored, use_threads=True))
    except pa.ArrowInvalid as error:
        raise damage.damaged_rows(table.name, table.folders, location, "cannot be read") from error


def _in_columns(wanted: Any, batch: Any, partition: dict[str, str | None]) -> Any:
    """The batch under the table's names for its columns and their fields, and with its file's partition values."""
    arrays = []
    for field, values in zip(wanted, batch.columns, strict=True):
        if field.name in partition:
            value = pa.scalar(partition[field.name] or None, pa.string()).cast(field.type)
            arrays.append(pa.repeat(value, len(batch)))
        else:
            arrays.append(values if values.type == field.type else values.view(field.type))
    return pa.RecordBatch.from_arrays(arrays, schema=wanted)
