"""Compaction: rewriting a table's small files as larger ones.

delta-rs can do this too, but it commits its files before they can be synced to disk, and it replaces the partition
values that our files hold with the values in the log.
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
from medallion_resources.delta.layout.damage import damaged_rows
from medallion_resources.delta.layout.folders import STAGING_FOLDER
from medallion_resources.delta.log_repair import has_missed_removal
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.protocol.rewriting import read_as, rewrite
from medallion_resources.delta.protocol.row_ids import ARRIVED_IN, FLAG, SOURCE_ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.calendars import legacy_column
from medallion_resources.errors import Conflict
from medallion_resources.storage.location import Location

_TARGET_BYTES = 100 * 2**20
_TINY_BYTES = 256 * 2**10
_ROW_GROUP_BYTES = 64 * 2**20


def compact(lake: Lake, table: TableVersion, keeps_unlisted: bool = False, is_streamed: bool = False) -> int:
    """Compact the table, and return how many files were replaced. Raises `Conflict` if it was written meanwhile.

    Files can have *unlisted* columns, which the table's schema leaves out. Those that name each row's source row are
    always kept, and so are flags. With `keeps_unlisted`, all are kept where the merged files have the same ones. If the
    table `is_streamed`, each row gets the id of the update that brought it, so that a reader can find its unread rows.
    """
    groups = _groups(table)
    # If a file that should be gone were merged with others, its rows could no longer be told from the right ones.
    if not groups or has_missed_removal(table):
        return 0
    staging = table.folders.restricted / STAGING_FOLDER / uuid.uuid4().hex
    try:
        added = [_merge(table, group, staging, keeps_unlisted, is_streamed) for group in groups]
    finally:
        with contextlib.suppress(OSError):  # A later maintenance removes what is left.
            staging.delete()
    removed = [file for group in groups for file in group]
    commit_same_rows(lake, table, added, removed)
    return len(removed)


def commit_same_rows(
    lake: Lake, table: TableVersion, added: Sequence[dict[str, Any]], removed: Sequence[DataFile]
) -> None:
    """Replace files by others that have the same rows. Raises `Conflict` if the table has a later version."""

    def unchanged(now: TableVersion | None) -> bool:
        if now is None or (now.id, now.version) != (table.id, table.version):
            raise Conflict(f"{table.name} was written meanwhile.")
        return True

    sync_files(table.location / action["path"] for action in added)
    actions = [action | {"data_change": False} for action in added]
    commit = Commit(table.schema.jsonValue(), actions, [file.path for file in removed])
    apply(lake, table.name, commit, None, unchanged)


def _groups(table: TableVersion) -> list[list[DataFile]]:
    """For each new file, the files that it replaces: small files of one partition, in order of arrival."""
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
    return [group for group in map(_worth_merging, groups) if len(group) > 1]


def _worth_merging(files: list[DataFile]) -> list[DataFile]:
    """The files, from the first one on that is tiny, or no larger than all later ones together.

    Copying a large file to add a few rows would make each maintenance of a growing table cost more than the last. This
    way, a row's file at least doubles each time that the row is copied.
    """
    later_bytes = sum(file.size for file in files)
    for number, file in enumerate(files):
        later_bytes -= file.size
        if file.size <= max(later_bytes, _TINY_BYTES):
            return files[number:]
    return []


def _can_merge(table: TableVersion, file: DataFile) -> bool:
    """False for a file that mixes two partition values, or whose old dates Arrow would misread."""
    # Earlier releases put both passes of the hour that repeats in autumn in one file, under one partition value.
    instants = [name for name in table.partition_by if table.schema[name].dataType.typeName() == "timestamp"]
    if instants and file.update:
        rows = pa.Table.from_batches(StagedFile.at(table.locate(file)).batches(instants))
        if any(pc.count_distinct(column).as_py() > 1 for column in rows.columns):
            return False
    with table.locate(file).open() as stream:
        return legacy_column(stream, table.schema.names) is None


def _merge(
    table: TableVersion, files: Sequence[DataFile], staging: Location, keeps_unlisted: bool, is_streamed: bool
) -> dict[str, Any]:
    """Write the files' rows to one file in the table's folder, and return the action that adds it."""
    columns = table.delta_rs.arrow_schema()
    listed = pa.schema([column.with_nullable(True) for column in columns if column.name not in table.partition_by])
    stored = [StagedFile.at(table.locate(file)) for file in files]
    unlisted_by_file = [[column for column in file.schema if column.name not in columns.names] for file in stored]
    have_same_unlisted = len({tuple(column.name for column in unlisted) for unlisted in unlisted_by_file}) == 1
    if keeps_unlisted and have_same_unlisted:
        schema = pa.schema([*listed, *(column.with_nullable(True) for column in unlisted_by_file[0])])
    elif any(file.has(SOURCE_ROW) for file in stored):
        schema = pa.schema([*listed, *((name, pa.int64()) for name in SOURCE_ROW if name not in listed.names)])
    else:
        schema = listed
    flags = {column.name for unlisted in unlisted_by_file for column in unlisted if column.name.startswith(FLAG)}
    schema = pa.schema([*schema, *((name, pa.bool_()) for name in sorted(flags - set(schema.names)))])
    if is_streamed and ARRIVED_IN not in schema.names:
        schema = schema.append(pa.field(ARRIVED_IN, pa.int64()))
    location = staging / f"compacted-{uuid.uuid4().hex}.parquet"
    merged = rewrite(location, schema, _row_groups(table, files, schema))
    action = merged.add_action(location.name, files[0].partition, merged.statistics(listed.names))
    location.move(table.location / location.name)
    return action


def _with_update(rows: Any, file: DataFile) -> Any:
    """The rows with `ARRIVED_IN` filled in from their file's name. A file that was compacted before has the column."""
    if ARRIVED_IN not in rows.schema.names or file.update is None:
        return rows
    updates = pa.repeat(pa.scalar(file.update, pa.int64()), len(rows))
    return rows.set_column(rows.schema.get_field_index(ARRIVED_IN), ARRIVED_IN, updates)


def _row_groups(table: TableVersion, files: Sequence[DataFile], schema: Any) -> Iterator[Any]:
    """The files' rows in the columns of `schema`, gathered into Arrow tables of about one row group each."""
    batches, size = [], 0
    for file in files:
        location = table.locate(file)
        try:
            for batch in read_as(location, schema):
                batches.append(_with_update(batch, file))
                size += batch.nbytes
                if size > _ROW_GROUP_BYTES:
                    yield pa.Table.from_batches(batches, schema)
                    batches, size = [], 0
        except (pa.ArrowException, OSError) as error:
            raise damaged_rows(table.name, table.folders, location, f"cannot be read ({error})") from error
    yield pa.Table.from_batches(batches, schema)
