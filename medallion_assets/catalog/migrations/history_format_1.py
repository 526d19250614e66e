"""Entries of the rule history from format 1, which did not count how many of a rule's failed rows were rejected."""

from collections.abc import Mapping, Sequence
from typing import Any

from medallion_assets.model.outcome import REVALIDATING


def estimated_rows_kept(entries: Sequence[Mapping[str, Any]], held: int) -> int | None:
    """How many rows broke a warning and entered the table, if an entry lacks that count. Otherwise None.

    `entries` are the warning's rows in the history. `held` rows that broke it are in quarantine now.
    """
    if all(entry.get("rejected") is not None for entry in entries):
        return None
    failed: int = sum(entry["failed"] for entry in entries if entry["operation"] not in REVALIDATING)
    return max(0, failed - held)
