"""The one file rewriter: it copies the rows of Parquet files into a new file, with Arrow and without an engine.

A Parquet file cannot be changed, so deleting rows, compacting files and splitting a file all come down to a rewrite.
Rows pass through one batch at a time, so that a file does not have to fit into memory:

    rewrite(target, file.schema, keep_rows(file.batches(), mask))
"""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.storage.location import Location


def rewrite(
    target: Location,
    schema: Any,
    batches: Iterable[Any],
    *,
    dictionary_bytes: int | None = None,
    store_arrow_schema: bool = False,
) -> StagedFile:
    """Write Arrow batches or tables to a new file. Each of them starts a row group.

    `dictionary_bytes` limits the size of a column's dictionary. With `store_arrow_schema`, a reader that is built on
    Arrow gets exactly the types in `schema`, and not just what Parquet's own types can say.
    """
    with (
        target.create() as stream,
        pq.ParquetWriter(
            stream, schema, store_schema=store_arrow_schema, dictionary_pagesize_limit=dictionary_bytes
        ) as writer,
    ):
        for rows in batches:
            if len(rows):
                writer.write(rows)
    return StagedFile.at(target)


def unused_name(prefix: Location) -> Location:
    """A place that starts with `prefix`, and is new on each call. Two attempts at a Spark task thus share no file."""
    return Location(f"{prefix}-{uuid.uuid4().hex}")


def read_as(file: Location, schema: Any, use_threads: bool = False) -> Iterator[Any]:
    """The file's rows, cast to the columns of an Arrow schema. A column that the file lacks is NULL."""
    import pyarrow.dataset as ds  # It imports pandas, which a command that reads no rows can do without.

    parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
    with file.open() as stream:
        yield from parquet.make_fragment(stream).to_batches(schema, use_threads=use_threads)


def keep_rows(batches: Iterable[Any], mask: Any) -> Iterator[Any]:
    """Only the rows for which `mask` is true. It is one Arrow array of booleans for the rows of all batches.

    Rows beyond the end of the mask are kept, because a deletion vector may end at its last deleted row.
    """
    for rows in batches:
        is_kept, mask = mask[: len(rows)], mask[len(rows) :]
        if len(is_kept) < len(rows):
            is_kept = pa.concat_arrays([is_kept, pa.repeat(True, len(rows) - len(is_kept))])
        yield rows.filter(is_kept)
