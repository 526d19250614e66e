"""Copying the files of a Delta table with some columns renamed or widened.

Delta can do both without copies, but only with the table features column mapping and type widening, which many readers
lack. Arrow makes the copies, so the columns that a file has outside its table's schema stay as they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from medallion_assets.catalog.constraints import renamed_checks
from medallion_assets.model.errors import Refused
from medallion_assets.update.writers.evolution import ColumnChanges
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile, partition_text
from medallion_resources.delta.protocol.rewriting import read_as, rewrite, unused_name
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write
from medallion_resources.engines.calendars import legacy_column
from medallion_resources.pyspark_internals import to_arrow_type
from medallion_resources.storage.location import Location


def altering_write(update: Update, table: TableVersion, changes: ColumnChanges) -> Write:
    """Stage a copy of each of the table's files, and return the write that puts the copies in their place."""
    table.require_writable(removing=False)
    table.require_plain()
    table.require_files_intact()
    # The copies are numbered in this order, which keeps the order of files that arrived together.
    files = sorted(table.files, key=lambda file: (file.modified, file.path))
    originals = [replace(file, partition=_altered_partition(table, file, changes)) for file in files]
    copies = list(zip(originals, _stage_copies(update, table, files, changes), strict=True))
    # A companion's commit may be made much later. It replaces whichever files there are, in case of a compaction.
    is_companion = table.name != update.table
    return Write(
        table.name,
        changes.applied_to(table.schema),
        remove=() if is_companion else table.files,
        replace=is_companion,
        partition_by=list(map(changes.name_of, table.partition_by)),
        rewritten_files=copies,
        renamed=changes.renamed,
        properties=renamed_checks(table, changes.renamed),
    )


def widened_text(text: str | None, old: T.DataType, new: T.DataType) -> str | None:
    """A partition value or a snapshot's name as it is spelled in a wider type: `7` may become `7.00`."""
    return partition_text(pa.scalar(text, pa.string()).cast(_in_arrow(old)).cast(_in_arrow(new)).as_py())


def _altered_partition(table: TableVersion, file: DataFile, changes: ColumnChanges) -> dict[str, str | None]:
    """The file's partition values, under their columns' new names and spelled in their new types."""
    partition = {}
    for column, text in file.partition.items():
        name = changes.name_of(column)
        if text and name in changes.retyped:
            text = widened_text(text, table.schema[column].dataType, changes.retyped[name])
        partition[name] = text
    return partition


def _stage_copies(
    update: Update, table: TableVersion, files: Sequence[DataFile], changes: ColumnChanges
) -> list[StagedFile]:
    """An altered copy of each file. Another tool's file is read in the table's own types."""
    of_other_tools = {table.locate(file) for file in files if not file.is_ours}
    columns, partition_by, prefix = table.schema, table.partition_by, update.scratch()

    def copy(file: StagedFile) -> StagedFile:
        if file.location in of_other_tools:
            schema, batches = _read_in_types(file.location, columns, partition_by)
        else:
            schema, batches = file.schema, file.batches()
        return _write_altered(unused_name(prefix), schema, batches, changes)

    return map_files(update.engine, copy, [StagedFile.at(table.locate(file)) for file in files])


def _write_altered(target: Location, stored_schema: Any, batches: Iterator[Any], changes: ColumnChanges) -> StagedFile:
    fields = []
    for column in stored_schema:
        name = changes.name_of(column.name)
        column = column.with_name(name)
        fields.append(column.with_type(_in_arrow(changes.retyped[name])) if name in changes.retyped else column)
    schema = pa.schema(fields)
    converted = (pa.record_batch(list(map(_converted, rows.columns, schema.types)), schema) for rows in batches)
    return rewrite(target, schema, converted)


def _read_in_types(location: Location, columns: T.StructType, partition_by: Sequence[str]) -> tuple[Any, Iterator[Any]]:
    """The Arrow schema of a table's `columns` without its partition columns, and a file's rows in that schema."""
    with location.open() as stream:
        if column := legacy_column(stream, columns.names):
            raise Refused(
                f"cannot have its columns altered: {location} has dates of Spark's legacy calendar in {column}. "
                "Rewrite that file with Spark, as by OPTIMIZE, and run again."
            )
    schema = pa.schema([(each.name, _in_arrow(each.dataType)) for each in columns if each.name not in partition_by])
    return schema, read_as(location, schema)


def _converted(values: Any, kind: Any) -> Any:
    """Arrow values in another type. The fields of a struct are matched by position, since they may be renamed."""
    if values.type == kind:
        return values
    if pa.types.is_struct(kind):
        members = [_converted(member, field.type) for member, field in zip(values.flatten(), kind, strict=True)]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=values.is_null())
    return values.cast(kind)


def _in_arrow(kind: T.DataType) -> Any:
    return to_arrow_type(kind, timezone="UTC")
