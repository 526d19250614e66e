"""Notes on columns that are masked as a precaution, because it is not known whether they have sensitive values."""

from dataclasses import replace

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.marks.sensitive import sensitive_columns
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.marks import EARLIER_QUERIES


def with_precautions_noted(lake: Lake, node: Node, outcome: Outcome) -> Outcome:
    """After an update, say which of the table's columns are masked as a precaution, and how to end that."""
    if outcome.status == "failed" or not (sensitive := sensitive_columns(lake, node.name)):
        return outcome
    entry, notes = Lineage(lake).entry(node.name), []
    if entry.column_lineage and EARLIER_QUERIES in entry.column_lineage.sources:
        notes.append(
            "Its query or schema was edited before any column was marked as sensitive, so its older rows may have "
            "such values in any column. Those columns are masked until a full refresh of the table."
        )
    for new, missing in entry.possible_renames.items():
        if (old := sensitive.among(missing)) and new not in _declared_columns(lake, node):
            notes.append(
                f"The column {new} is masked, because it first came in a file that lacked the sensitive column "
                f"{old[0]}. Mark it as sensitive or as not sensitive, here or in a table that reads this one."
            )
    return replace(outcome, notes=[*outcome.notes, *notes])


def _declared_columns(lake: Lake, node: Node) -> set[str]:
    """The keys of the columns that the table or one of its readers marks, or clears of a mark."""
    tables = [table for name, table in lake.view.declared.items() if node.name in (name, *table.reads)]
    all_marks = [marks for table in tables for marks in table.marks.values()]
    return {column_key(name) for marks in all_marks for name in (*marks.sensitive, *marks.cleared, *marks.other_names)}
