"""What is known about a quarantine before any filter: the buckets of each row group, and the order of all rows.

Each part is worked out for one row group and kept in the cache. So after an update only its new files are read, and a
new filter reads no file at all.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from medallion_assets.catalog.layout.quarantine_columns import BROKEN_RULES
from medallion_assets.service.browsing import ordering
from medallion_assets.service.browsing.buckets import bucket_numbers, buckets_of, grouping_columns, rules_in
from medallion_assets.service.browsing.cache import Cache
from medallion_assets.service.browsing.fixed_values import fixed_values
from medallion_assets.service.browsing.layouts import Layout
from medallion_assets.service.browsing.row_groups import row_groups
from medallion_assets.service.browsing.shown_rows import masked_columns, searched_text, shown_rows, stored_columns
from medallion_assets.service.browsing.stored import RowGroup, StoredTable, files_digest


class QuarantineIndex:
    """The `groups` of one version of a quarantine, which are its row groups, and what has been worked out from them."""

    def __init__(self, cache: Cache, stored: StoredTable, layouts: Mapping[int, Layout], masks_unmatched: bool) -> None:
        self.cache, self._masks_unmatched = cache, masks_unmatched
        self.stored, self.layouts = stored, layouts
        self.groups = row_groups(cache, stored, stored.quarantine)
        self._columns = sorted({column for layout in layouts.values() for column in layout.columns})
        # What the shown rows of a row group depend on, beside the row group itself.
        self._basis = hashlib.sha256(repr((layouts, files_digest(stored.decisions))).encode()).hexdigest()

    def of_group(self, group: RowGroup, name: object, work_out: Callable[[], Any]) -> Any:
        """An Arrow table that depends on one row group, from the cache if it is there."""
        return self.cache.figures(self.stored, (self._basis, group, name), work_out)

    def of_all_groups(self, name: object, work_out: Callable[[], Any]) -> Any:
        """An Arrow table that depends on the whole quarantine, from the cache if it is there."""
        return self.cache.figures(self.stored, (self._basis, files_digest(self.stored.quarantine), name), work_out)

    def buckets(self, group: RowGroup) -> Any:
        """The first shown row of each bucket of a row group, with the bucket's number of `rows`."""
        return self._summary(group, "buckets")

    def bucket_numbers(self, group: RowGroup) -> Any:
        """For each row of a row group: the index of its bucket in `buckets`."""
        return self._summary(group, "numbers")["number"]

    def runs(self) -> list[list[RowGroup]]:
        """The row groups in runs: all rows of a run come before those of the next."""

        def find() -> Any:
            return pa.table({"groups": ordering.runs_of([self._summary(group, "ends") for group in self.groups])})

        return [[self.groups[index] for index in run] for run in self.of_all_groups("runs", find)["groups"].to_pylist()]

    def order(self, run: Sequence[RowGroup]) -> Any:
        """The indices that sort the rows of a run's row groups, counted from one row group on into the next."""
        if len(run) == 1:
            return self._summary(run[0], "order")["index"]

        def merge() -> Any:
            rows = pa.concat_tables([self.read(group).select(ordering.ORDER) for group in run])
            return pa.table({"index": ordering.sorted_indices(rows)})

        return self.of_group(run[0], ("order", run), merge)["index"]

    def read(self, group: RowGroup, columns: Collection[str] = ()) -> Any:
        """The shown rows of a row group, with the cells of these columns. They are not cached."""
        return self._shown(group, group.read(stored_columns(group.table, columns)), columns)

    def searched_text(self, group: RowGroup) -> Any:
        """For each row of a row group: the text in which a search looks. It has no masked cell."""
        columns = sorted(set(self._columns) - masked_columns(self.layouts))

        def join() -> Any:
            return pa.table({"text": searched_text(self.read(group, columns), columns)})

        return self.cache.rows(self.stored, (self._basis, group, "searched text"), join)["text"]

    def rows_at(self, group: RowGroup, indices: Sequence[int]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Some shown rows of a row group with all cells: each as it is now, and as it was before any fix."""
        stored = self._stored_rows(group)
        rows = pa.concat_tables([stored.slice(index, 1) for index in indices]).combine_chunks()
        now = self._shown(group, rows, self._columns).to_pylist()
        if not len(self._fixes):
            return list(zip(now, now, strict=True))
        no_fixes = self._fixes.slice(0, 0)
        before = shown_rows(group.table, rows, self._columns, self.layouts, no_fixes, self._masks_unmatched)
        return list(zip(now, before.to_pylist(), strict=True))

    def _summary(self, group: RowGroup, part: str) -> Any:
        """One of the Arrow tables that come from the first reading of a row group. All of them go into the cache."""

        def read() -> Any:
            parts = self._summarise(group)
            for name in parts:
                self.of_group(group, name, partial(parts.get, name))
            return parts[part]

        return self.of_group(group, part, read)

    def _summarise(self, group: RowGroup) -> dict[str, Any]:
        columns = grouping_columns(rules_in(group.read([BROKEN_RULES])[BROKEN_RULES]), self.layouts)
        rows = self.read(group, columns)
        numbers, order = bucket_numbers(rows, self.layouts), ordering.sorted_indices(rows)
        return {
            "buckets": buckets_of(rows, numbers),
            "numbers": pa.table({"number": numbers}),
            "order": pa.table({"index": order.cast(pa.int32())}),
            "ends": rows.select(ordering.ORDER).take([order[0].as_py(), order[-1].as_py()]),
        }

    def _stored_rows(self, group: RowGroup) -> Any:
        columns = stored_columns(group.table, self._columns)
        return self.cache.rows(self.stored, (group, columns), lambda: group.read(columns))

    def _shown(self, group: RowGroup, rows: Any, columns: Collection[str]) -> Any:
        return shown_rows(group.table, rows, columns, self.layouts, self._fixes, self._masks_unmatched)

    @cached_property
    def _fixes(self) -> Any:
        def read() -> Any:
            return fixed_values(row_groups(self.cache, self.stored, self.stored.decisions))

        return self.cache.figures(self.stored, ("fixed values", files_digest(self.stored.decisions)), read)
