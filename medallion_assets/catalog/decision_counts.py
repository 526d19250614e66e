"""Counting a table's fixed and erased rows without an engine, and without making an object of each decision.

Whether a row is fixed depends on its last decision, which may be in any file. So the counts are those of all data files
together. They are cached in a sidecar file with the names of those files, and are used only while the table has exactly
these files.
"""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import UNDOES, UPDATE, open_fixes_table
from medallion_assets.catalog.layout.sidecar_fields import DecisionCounts
from medallion_assets.catalog.sidecars import DECISION_COUNTS
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.errors import STORAGE_ERRORS


def decision_counts(lake: Lake, node: Node) -> DecisionCounts:
    """How many rows of the table have an active fix, and how many have been erased."""
    table = open_fixes_table(lake, node)
    if table is None:
        return DecisionCounts()
    table.require_files_intact()
    return _cached(lake, table) or _count(table)


def cache_decision_counts(lake: Lake, node: Node) -> None:
    """Store the counts for the next reader, if the files have changed. If that fails, the reader counts for itself."""
    with contextlib.suppress(*STORAGE_ERRORS):
        table = open_fixes_table(lake, node)
        if table and not _cached(lake, table):
            table.require_files_intact()
            DECISION_COUNTS.write(lake, table.name, _count(table))


def _cached(lake: Lake, table: TableVersion) -> DecisionCounts | None:
    known = DECISION_COUNTS.read(lake, table.name)
    return known if known and known.files == _file_names(table) else None


def _file_names(table: TableVersion) -> list[str]:
    return sorted(file.path for file in table.files)


def _count(table: TableVersion) -> DecisionCounts:
    table.require_plain()
    files = [StagedFile.at(table.locate(file)) for file in table.files]
    batches = [_without_partial_undos(batch) for file in files for batch in file.batches(_columns_in(file))]
    if not batches:
        return DecisionCounts(_file_names(table))
    decisions = pa.concat_tables(batches, promote_options="permissive")
    erasures = _with_action(decisions, "erase")
    return DecisionCounts(_file_names(table), _fixed_rows(decisions), pc.count_distinct(erasures["row_id"]).as_py())


def _columns_in(file: StagedFile) -> list[str]:
    return [name for name in ("action", "row_id", UPDATE, UNDOES) if file.has([name])]


def _without_partial_undos(rows: Any) -> Any:
    """An undo of just the last of a row's fixes leaves the row fixed."""
    rows = pa.table(rows)
    return rows.filter(rows[UNDOES].is_null()).drop_columns(UNDOES) if UNDOES in rows.column_names else rows


def _fixed_rows(decisions: Any) -> int:
    """The number of rows that were fixed, and whose fix has not been undone since."""
    in_order = _with_action(decisions, "fix", "undo_fix").sort_by(UPDATE)
    last = in_order.group_by("row_id", use_threads=False).aggregate([("action", "last")])
    return len(last.filter(pc.equal(last["action_last"], "fix")))


def _with_action(decisions: Any, *actions: str) -> Any:
    return decisions.filter(pc.is_in(decisions["action"], pa.array(actions)))
