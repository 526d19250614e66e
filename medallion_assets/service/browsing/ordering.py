"""The order of a quarantine's rows, and finding one page in it without sorting them all.

Rows are in the order in which they were set aside, and then in that of their files and lines. So new rows come last,
and a row keeps its place when the quarantine's files are rewritten. The row groups of different updates follow each
other in that order. Only those that overlap have to be merged.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from medallion_assets.service.browsing.results import Paging

_ORDER = ("quarantined_at", "position", "id")


def in_order(rows: Any) -> Any:
    """An Arrow table, sorted. It needs the columns `quarantined_at`, `position` and `id`."""
    return rows.sort_by([(name, "ascending") for name in _ORDER])


def runs_of(tables: Sequence[Any]) -> Any:
    """Sorted tables in *runs*, such that all rows of a run come before those of the next.

    The result has a row for each run, with the indices of its `tables` and their number of `rows`.
    """
    ranges = [(_key(rows, 0), _key(rows, len(rows) - 1), index) for index, rows in enumerate(tables) if len(rows)]
    runs: list[list[int]] = []
    end = (0, 0, "")
    for first, last, index in sorted(ranges):
        if not runs or first > end:
            runs.append([])
        runs[-1].append(index)
        end = max(end, last)
    return pa.table({"tables": runs, "rows": [sum(len(tables[index]) for index in run) for run in runs]})


def merged(tables: Sequence[Any]) -> Any:
    """For each row of sorted tables, in order: the index of the `table` that has it, and its own column `index`."""
    numbered = [rows.append_column("table", pa.repeat(number, len(rows))) for number, rows in enumerate(tables)]
    return in_order(pa.concat_tables(numbered)).select(["table", "index"])


def parts_of_page(sizes: Sequence[int], paging: Paging) -> Iterator[tuple[int, int, int]]:
    """Where a page is in lists of these sizes that follow each other: each list's index, an offset and a length."""
    start = 0
    for index, size in enumerate(sizes):
        first, end = max(paging.offset - start, 0), min(paging.end - start, size)
        if first < end:
            yield index, first, end - first
        start += size


def _key(rows: Any, index: int) -> tuple[int, int, str]:
    time, position, row_id = (rows[name][index] for name in _ORDER)
    return time.value, position.as_py(), row_id.as_py() or ""
