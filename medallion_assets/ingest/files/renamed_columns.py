"""Recording the columns that a supplier may have renamed, so that a sensitive column stays masked under its new name.

If a file has the new column `contact` and lacks `email`, then `contact` may be `email`. This is recorded whether or not
any column is marked, because a mark may come later.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from medallion_assets.catalog.lineage.statements import amend_entry
from medallion_assets.model.marks.columns import column_key
from medallion_resources.delta.lake import Lake
from medallion_resources.sources.files.loading import LoadedFile


def record_possible_renames(lake: Lake, table: str, columns: Collection[str], loaded: Sequence[LoadedFile]) -> None:
    """Compare the `loaded` files with the table's earlier `columns`. Call this before their rows are committed."""
    known = set(map(column_key, columns))
    found: dict[str, list[str]] = {}
    for file in loaded:
        of_file = set(map(column_key, file.columns))
        if missing := sorted(known - of_file):
            found |= dict.fromkeys(sorted(of_file - known), missing)
        known |= of_file
    if found:
        amend_entry(lake, table, lambda entry: replace(entry, possible_renames=found | entry.possible_renames))
