"""The rows that a dry run of an erasure shows, so that a person can see whether the condition finds the right ones."""

from collections.abc import Iterator, Sequence
from typing import Any

from medallion_assets.catalog.erased_rows import ErasedRow
from medallion_assets.corrections.bronze_rows import BronzeRemoval
from medallion_assets.model.outcome import MOST_LISTED_ROWS, ListedRow
from medallion_assets.update.inputs.bronze_ids import landed_values
from medallion_quality.python_values import python_rows
from medallion_resources.delta.protocol.row_ids import ROW
from medallion_resources.sources.column_names import RAW_TEXT


def rows_with_values(removal: BronzeRemoval, erased: Sequence[ErasedRow]) -> list[ListedRow]:
    """The first of the `erased` rows, with their values as they landed.

    `erased` has an entry for each row that the `removal` deletes, and then one for each malformed record.
    """
    pairs = zip(erased[:MOST_LISTED_ROWS], _deleted_values(removal), strict=False)
    return [ListedRow(entry.id or "", entry.file, values) for entry, values in pairs]


def _deleted_values(removal: BronzeRemoval) -> Iterator[dict[str, Any]]:
    for file in removal.rows.deleted_rows:
        for batch in file.batches():
            yield from (landed_values(row, ROW) for row in python_rows(batch))
    for file in removal.malformed.deleted_rows if removal.malformed else ():
        for batch in file.batches([RAW_TEXT]):
            yield from batch.to_pylist()
