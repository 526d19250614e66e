"""Rewriting a table's small files as larger ones.

delta-rs can do this too, but it commits its files before they can be synced, and it replaces the partition values that
our files hold with those of the log.
"""

import contextlib
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.delta.commit import Commit, apply
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.log_repair import has_missed_removal
from medallion_resources.delta.protocol.damage import damaged_rows
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.rewriting import read_as, rewrite
from medallion_resources.delta.protocol.row_ids import ORIGIN
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import STAGING_FOLDER
from medallion_resources.engines.calendars import legacy_column
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

_TARGET_BYTES = 100 * 2**20
_ROW_GROUP_BYTES = 64 * 2**20


def compact(lake: Lake, table: TableVersion, keeps_unlisted: bool = False) -> int:
    """Returns how many files were replaced. Raises `Conflict` if the table was written meanwhile.

    Of the columns that files have beyond the table's, the rows' origins are kept, or with `keeps_unlisted` all.
    """
    groups = _groups(table)
    if not groups or has_missed_removal(table):  # Merged, its rows could no longer be told from the right ones.
        return 0
    staging = table.location / STAGING_FOLDER / uuid.uuid4().hex
    try:
        added = [_merge(table, group, staging, keeps_unlisted) for group in groups]
    finally:
        with contextlib.suppress(OSError):  # A later maintenance removes what is left.
            staging.delete()

    def unchanged(now: TableVersion | None) -> bool:
        if now is None or (now.id, now.version) != (table.id, table.version):
            raise Conflict(f"{table.name} was written meanwhile.")
        return True

    sync_files(table.location / action["path"] for action in added)
    removed = [file.path for group in groups for file in group]
    apply(lake, table.name, Commit(table.schema.jsonValue(), added, removed), None, unchanged)
    return len(removed)


def _groups(table: TableVersion) -> list[list[DataFile]]:
    """The files that each new file replaces: small ones of one partition, in order of arrival."""
    stated = table.properties.get("delta.targetFileSize", "")
    target = int(stated) if stated.isdigit() else _TARGET_BYTES
    partitions = defaultdict(list)
    for file in sorted(table.files, key=lambda file: (file.modified, file.path)):
        if file.size < target:
            partitions[tuple(file.partition.items())].append(file)
    groups: list[list[DataFile]] = []
    for files in (files for files in partitions.values() if len(files) > 1):
        groups.append([])
        size = 0
        for file in (file for file in files if _can_merge(table, file)):
            if size + file.size > target:
                groups.append([])
                size = 0
            groups[-1].append(file)
            size += file.size
    return [group for group in groups if len(group) > 1]


def _can_merge(table: TableVersion, file: DataFile) -> bool:
    # Earlier releases put both passes of the hour that repeats in autumn in one file, under one partition value.
    instants = [name for name in table.partition_by if table.schema[name].dataType.typeName() == "timestamp"]
    if instants and file.update:
        rows = pa.Table.from_batches(StagedFile.at(table.locate(file)).batches(instants))
        if any(pc.count_distinct(column).as_py() > 1 for column in rows.columns):
            return False
    with table.locate(file).open() as stream:
        return legacy_column(stream, table.schema.names) is None


def _merge(table: TableVersion, files: Sequence[DataFile], staging: Location, keeps_unlisted: bool) -> dict[str, Any]:
    """Write the files' rows to one file in the table's folder, and return the action that adds it."""
    columns = table.delta_rs.arrow_schema()
    schema = pa.schema([each.with_nullable(True) for each in columns if each.name not in table.partition_by])
    listed, stored = schema.names, [StagedFile.at(table.locate(file)) for file in files]
    unlisted = [[each for each in file.schema if each.name not in columns.names] for file in stored]
    if keeps_unlisted and all([f.name for f in each] == [f.name for f in unlisted[0]] for each in unlisted):
        schema = pa.schema([*schema, *(each.with_nullable(True) for each in unlisted[0])])
    elif any(file.has(ORIGIN) for file in stored):
        schema = pa.schema([*schema, *((name, pa.int64()) for name in ORIGIN if name not in schema.names)])
    location = staging / f"compacted-{uuid.uuid4().hex}.parquet"
    merged = rewrite(location, schema, _row_groups(table, files, schema))
    action = merged.add_action(location.name, files[0].partition, listed)
    location.move(table.location / location.name)
    return action | {"data_change": False}


def _row_groups(table: TableVersion, files: Sequence[DataFile], schema: Any) -> Iterator[Any]:
    """The rows in the columns of `schema` alone. One that a file lacks is NULL."""
    batches, size = [], 0
    for location in map(table.locate, files):
        try:
            for batch in read_as(location, schema):
                batches.append(batch)
                size += batch.nbytes
                if size > _ROW_GROUP_BYTES:
                    yield pa.Table.from_batches(batches, schema)
                    batches, size = [], 0
        except (pa.ArrowException, OSError) as error:
            raise damaged_rows(table.name, table.location, location, f"cannot be read ({error})") from error
    yield pa.Table.from_batches(batches, schema)
