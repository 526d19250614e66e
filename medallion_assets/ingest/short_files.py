"""Noticing a delivery that has far fewer rows than its source's recent ones."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.files.listing import Landed
from medallion_resources.sources.files.loading import LoadedFile

# The usual size is the median of so many of the latest files, and is not known with fewer than the least.
_RECENT, _LEAST_FILES = 10, 3
_SHORT_SHARE = 0.25
# Small counts swing widely for no reason.
_LEAST_USUAL = 20
_ADVICE = "If it is cut short, replace it. If it is whole, lower min_rows for one run"


@dataclass
class Shortfalls:
    """Of the files that were `measured`: those to hold back, with the reason, and warnings for other short ones."""

    measured: int = 0
    held_back: dict[Landed, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def shortfalls(
    files: Sequence[LoadedFile], earlier: Sequence[Delivery], last_batch: int, min_rows: float | None
) -> Shortfalls:
    """Each file is measured against those before it, however they were batched.

    What a file has grown by is not, and nor is a file that is loaded again, whose number is at most `last_batch`.
    """
    sizes, found = [each.records for each in earlier if each.records is not None], Shortfalls()
    for each in files:
        if each.error or each.planned.arrival.continues:
            continue
        rows = each.rows + each.malformed
        usual = statistics.median_high(sizes[-_RECENT:]) if len(sizes) >= _LEAST_FILES else 0
        if each.planned.batch > last_batch:
            if isinstance(min_rows, int) and rows < min_rows:
                found.held_back[each.file] = f"its row count is {rows:,}, and min_rows is {min_rows:,}. {_ADVICE}"
            elif isinstance(min_rows, float) and rows < min_rows * usual:
                found.held_back[each.file] = (
                    f"its row count is {rows:,}, and min_rows is {min_rows:g} of the usual {usual:,}. {_ADVICE}"
                )
            elif usual >= _LEAST_USUAL and rows < _SHORT_SHARE * usual:
                found.warnings.append(
                    f"{each.file.shown} has a row count of {rows:,}, and recent files had about {usual:,}."
                )
            found.measured += each.file not in found.held_back
        if each.file not in found.held_back:
            sizes.append(rows)
    return found
