"""The order of a quarantine's rows, and finding one page in it without sorting them all.

Rows are in the order in which they were set aside, and then in that of their files and lines. So new rows come last,
and a row keeps its place when the quarantine's files are rewritten. The row groups of different updates follow each
other in that order. Only those that overlap have to be merged.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.service.browsing.results import Paging

ORDER = ("quarantined_at", "position", "id")


def sorted_indices(rows: Any) -> Any:
    """The indices that sort an Arrow table with the columns of `ORDER`."""
    if _is_sorted(rows):
        return pa.arange(0, len(rows))
    return pc.sort_indices(rows, [(name, "ascending") for name in ORDER])


def runs_of(ends: Sequence[Any]) -> list[list[int]]:
    """Row groups in *runs*, such that all rows of a run come before those of the next.

    `ends` has the first and the last row of each row group, and a run has indices into it.
    """
    runs: list[list[int]] = []
    end = (0, 0, "")
    for first, last, index in sorted((_key(rows, 0), _key(rows, 1), index) for index, rows in enumerate(ends)):
        if not runs or first > end:
            runs.append([])
        runs[-1].append(index)
        end = max(end, last)
    return runs


def parts_of_page(sizes: Sequence[int], paging: Paging) -> Iterator[tuple[int, int, int]]:
    """Where a page is in lists of these sizes that follow each other: each list's index, an offset and a length."""
    start = 0
    for index, size in enumerate(sizes):
        first, end = max(paging.offset - start, 0), min(paging.end - start, size)
        if first < end:
            yield index, first, end - first
        start += size


def _key(rows: Any, index: int) -> tuple[int, int, str]:
    time, position, row_id = (rows[name][index] for name in ORDER)
    return time.value, position.as_py(), row_id.as_py() or ""


def _is_sorted(rows: Any) -> bool:
    """Whether times never fall and positions always rise, as in most files. Seeing that is quicker than sorting."""
    times, positions = rows["quarantined_at"], rows["position"]
    rises = pc.and_(pc.less_equal(times[:-1], times[1:]), pc.less(positions[:-1], positions[1:]))
    return bool(pc.all(rises, min_count=0).as_py())
