"""Listing the row groups of a Delta table, with one look at each file's footer."""

from functools import partial
from typing import Any

import pyarrow as pa

from medallion_assets.service.browsing.cache import Cache
from medallion_assets.service.browsing.stored import RowGroup, StoredTable, file_key, files_digest
from medallion_resources.delta.protocol.files import DataFile, StagedFile
from medallion_resources.delta.table_version import TableVersion

_GROUPS = pa.schema({"path": pa.string(), "number": pa.int64()})


def row_groups(cache: Cache, stored: StoredTable, table: TableVersion | None) -> list[RowGroup]:
    """The row groups that have rows in `table`, which is the quarantine or the decisions of `stored`."""
    if table is None:
        return []
    table.require_plain()
    files = {file.path: file for file in table.files}

    def in_all_files() -> Any:
        of_files = [
            cache.figures(stored, ("row groups", file_key(table, files[path])), partial(_in_file, table, files[path]))
            for path in sorted(files)
        ]
        return pa.concat_tables([_GROUPS.empty_table(), *of_files]).combine_chunks()

    groups = cache.figures(stored, ("row groups", files_digest(table)), in_all_files).to_pydict()
    return [RowGroup(table, files[path], number) for path, number in zip(groups["path"], groups["number"], strict=True)]


def _in_file(table: TableVersion, file: DataFile) -> Any:
    footer = StagedFile.at(table.locate(file)).footer
    numbers = [number for number in range(footer.num_row_groups) if footer.row_group(number).num_rows]
    return pa.table({"path": [file.path] * len(numbers), "number": numbers}, _GROUPS)
