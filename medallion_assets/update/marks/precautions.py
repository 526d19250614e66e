"""Notes on columns that are masked as a precaution, because it is not known whether they have sensitive values."""

from dataclasses import replace

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.marks.sensitive import sensitive_columns
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.marks import EARLIER_QUERIES, OWN_STEP, Marks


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
    marks = entry.marks.get(OWN_STEP, Marks())
    declared = set(map(column_key, [*marks.sensitive, *marks.cleared]))
    for new, missing in entry.possible_renames.items():
        if new not in declared and (old := sensitive.among(missing)):
            notes.append(
                f"The column {new} is masked, because it first came in a file that lacked the sensitive column "
                f"{old[0]}. List it in this table's sensitive= or not_sensitive=."
            )
    return replace(outcome, notes=[*outcome.notes, *notes])
