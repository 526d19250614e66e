"""Removing *unlisted* columns, which a table's data files have and its schema leaves out.

Each file is replaced by a copy in the same place in the order of arrival. The commit says that no row has changed, so
no reader takes the copies for new rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from medallion_resources.delta.copy_on_write import stage_changed_copy
from medallion_resources.delta.maintenance.compaction import commit_same_rows
from medallion_resources.delta.protocol.files import DataFile, StagedFile, rewritten_file_name
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update


def remove_unlisted_columns(update: Update, table: TableVersion, columns: Mapping[str, Sequence[str]]) -> None:
    """`columns` has, by a file's path, the columns to remove. Raises `Conflict` if the table was written meanwhile."""
    files = [file for file in table.files if file.path in columns]
    added = [_copy_without(update, table, file, columns[file.path], number) for number, file in enumerate(files)]
    commit_same_rows(update.lake, table, added, files)


def _copy_without(
    update: Update, table: TableVersion, file: DataFile, columns: Sequence[str], number: int
) -> dict[str, Any]:
    """Write the copy to the table's folder, and return the action that adds it."""
    (copy,) = stage_changed_copy(update, StagedFile.at(table.locate(file)), lambda rows: rows.drop_columns(columns))
    if file.update:
        # Files of one time are read in the order of their names, so the copy's name starts as the file's does.
        name = f"{file.path.removesuffix('.parquet')}{update.id}.parquet"
    else:
        name = rewritten_file_name(file, update.id, number)
    listed = [column for column in table.schema.names if column not in table.partition_by]
    action = copy.add_action(name, file.partition, copy.statistics(listed))
    copy.location.move(table.location / name)
    return action | {"modification_time": file.modified}
