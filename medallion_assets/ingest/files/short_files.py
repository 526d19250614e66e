"""Noticing a file that has far fewer rows than the recent files of its source, and so may be cut short."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.files.listing import LandedFile
from medallion_resources.sources.files.loading import LoadedFile

# The usual row count is the median of this many of the latest files.
_RECENT = 10
# With fewer files than this, the usual row count is not known.
_LEAST_FILES = 3
# A file with less than this share of the usual row count gets a warning.
_SHORT_SHARE = 0.25
# There is no warning if the usual row count is under this, since small counts swing widely for no reason.
_LEAST_USUAL = 20
_ADVICE = "If it is cut short, replace it. If it is complete, lower min_rows for one run"


@dataclass
class Shortfalls:
    """The short files of one load.

    `held_back` has the reason for each file that is under `min_rows`. `measured` counts the other files that were
    compared, and `warnings` has a line for each of those that is unusually short.
    """

    measured: int = 0
    held_back: dict[LandedFile, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def shortfalls(
    files: Sequence[LoadedFile], earlier: Sequence[Delivery], last_batch: int, min_rows: float | None
) -> Shortfalls:
    """Compare each file's row count with `min_rows`, and with the files before it, in this load or `earlier`.

    Two kinds of file are not compared: the new part of a file that grew, and a file that is loaded again, whose batch
    number is at most `last_batch`.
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
