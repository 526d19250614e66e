"""Reading an ORC file. Each value becomes text that converts back to its type without loss."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa

from medallion_resources.engines.calendars import has_old_value
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.records import Records, limit_columns
from medallion_resources.sources.formats.typed.arrow_values import as_text, batch_rows


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    from pyarrow import orc  # Not every build of Arrow has it.

    file = orc.ORCFile(stream)
    headers = file.schema.names
    limit_columns(len(headers))
    yield replace(Records.of_rows(headers), kinds=file.schema.types)
    # Hive and Spark write through this library, by default in the legacy calendar. Arrow does not tell which was used.
    may_be_legacy = file.writer == "ORC_JAVA"
    number = 1
    for batch in file.iter_batches(batch_size=batch_rows(headers)):
        for header, column in zip(headers, batch.columns, strict=True):
            if may_be_legacy and has_old_value(column):
                raise UnreadableFile(
                    f"its column {header} has dates before 1582 or times before 1900, which Hive and Spark write to "
                    "ORC in a legacy calendar, and which would be read days off. Land it as Parquet"
                )
        yield Records(headers, list(map(as_text, batch.columns)), pa.arange(number, number + batch.num_rows))
        number += batch.num_rows
