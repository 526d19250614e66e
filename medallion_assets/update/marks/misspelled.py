"""Marks that name no column of their table. The column that was meant would be shown, so all are masked meanwhile.

Such a mark is not refused, because the column may yet arrive in a later file.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.statements import amend_entry
from medallion_assets.model.marks.declaring import unmatched
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_quality.errors import nearest
from medallion_resources.delta.lake import Lake


def with_misspelled_marks_noted(lake: Lake, node: Node, outcome: Outcome) -> Outcome:
    """After an update, record which marks match no stored column, and name each in a note of the outcome."""
    if not node.table.marks.sensitive or outcome.status == "failed" or not (stored := lake.open(node.name)):
        return outcome
    columns = shown(stored.schema).names
    names = _misspelled(node, columns)
    if names != Lineage(lake).entry(node.name).unmatched_marks:
        amend_entry(lake, node.name, lambda known: replace(known, unmatched_marks=names))
    return replace(outcome, notes=[*outcome.notes, *describe_misspelled_marks(node, columns)])


def describe_misspelled_marks(node: Node, columns: Sequence[str]) -> list[str]:
    """A message for each of the table's marks that matches none of its `columns`."""
    return [
        f"{name!r} is marked as sensitive ({node.table.source_location}), but {node.name} has no such column. "
        f"{nearest(name, columns)} All its columns are masked until it has, or the mark is corrected."
        for name in _misspelled(node, columns)
    ]


def _misspelled(node: Node, columns: Sequence[str]) -> list[str]:
    """A keyed table may have a column only in its changes: one that its contract declares, or that it leaves out."""
    declared = node.table.contract.names if node.table.contract else []
    left_out = node.versions.stored.names if node.versions else ()
    return unmatched(node.table.marks.sensitive, [*columns, *declared, *left_out])
