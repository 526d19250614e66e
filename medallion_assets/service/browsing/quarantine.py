"""One look at a quarantine: its causes, its offending values, its files and its rows, for one filter.

Each figure is worked out for each row group and kept in the cache. So after an update only its new files are read, and
a page reads only the row groups that have its rows.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.state import table_number
from medallion_assets.model.errors import Refused
from medallion_assets.service.browsing import ordering
from medallion_assets.service.browsing.cache import Cache
from medallion_assets.service.browsing.fixed_values import fixed_values
from medallion_assets.service.browsing.layouts import broken_rule, layouts_of
from medallion_assets.service.browsing.results import (
    BrokenRule,
    Cause,
    Cell,
    FileGroup,
    Page,
    Paging,
    Row,
    RowFilter,
    ValueGroup,
)
from medallion_assets.service.browsing.row_groups import row_groups
from medallion_assets.service.browsing.shown_rows import (
    CELL,
    IS_FIXED,
    cells_in_key,
    have_broken,
    masked_columns,
    matches,
    shown_rows,
    value_keys,
)
from medallion_assets.service.browsing.stored import RowGroup, StoredTable, files_digest
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_quality.masking import Mask
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import batch_and_place

_COUNTS = pa.schema({"key": pa.string(), "rows": pa.int64()})


class FilteredQuarantine:
    """The rows of a quarantine that meet the filter `where`. `Browser` describes what each method returns."""

    def __init__(self, lake: Lake, cache: Cache, stored: StoredTable, mask: Mask, where: RowFilter) -> None:
        self._lake, self._cache, self._stored, self._where = lake, cache, stored, where
        self._layouts = layouts_of(lake, stored, mask)
        self._groups = row_groups(cache, stored, stored.quarantine)
        self._files, self._decision_files = files_digest(stored.quarantine), files_digest(stored.decisions)
        # What the shown rows of a row group depend on, beside the row group itself.
        self._basis = hashlib.sha256(repr((self._layouts, self._decision_files)).encode()).hexdigest()
        self._all_columns = {column for layout in self._layouts.values() for column in layout.columns}

    def causes(self, values: Paging) -> tuple[Cause, ...]:
        counts = self._counts("rules", lambda rows: pc.list_flatten(rows["rules"]))
        return tuple(
            Cause(broken_rule(self._stored.node, each["key"]), each["rows"], self._values(each["key"], values))
            for each in counts.to_pylist()
            if self._where.cause in (None, each["key"])
        )

    def files(self, paging: Paging) -> Page[FileGroup]:
        counts = self._counts("files", lambda rows: rows["file"].drop_null())
        return Page(tuple(FileGroup(each["key"], each["rows"]) for each in _page_of(counts, paging)), len(counts))

    def row_ids(self) -> tuple[str, ...]:
        if not self._groups:
            return ()
        ids = ordering.in_order(pa.concat_tables([self._sorted_matches(group) for group in self._groups]))["id"]
        if ids.null_count:
            name = self._stored.node.name
            raise Refused(
                f"{name} has rows in quarantine that an earlier release stored without ids. Held rows get theirs from "
                f"any fix or dismissal, and from: medallion fix PIPELINE {name} --export held.xlsx"
            )
        return tuple(ids.unique().to_pylist())

    def rows(self, paging: Paging) -> Page[Row]:
        def sorted_matches(indices: Iterable[int]) -> list[Any]:
            return [self._sorted_matches(self._groups[index]) for index in indices]

        def merged(run: list[int]) -> Any:
            key = ("merged", [self._groups[index] for index in run])
            return self._figures(key, lambda: ordering.merged(sorted_matches(run)))

        runs = self._figures(("runs", self._files), lambda: ordering.runs_of(sorted_matches(range(len(self._groups)))))
        sizes = runs["rows"].to_pylist()
        places: list[tuple[int, int]] = []  # The index of each row's row group, and the row's index in that.
        for number, offset, length in ordering.parts_of_page(sizes, paging):
            run = runs["tables"][number].as_py()
            places += [(run[each["table"]], each["index"]) for each in merged(run).slice(offset, length).to_pylist()]

        found: dict[tuple[int, int], dict[str, Any]] = {}
        for index in dict.fromkeys(index for index, _ in places):
            group = self._groups[index]
            rows = self._cache.rows(self._stored, (self._basis, group), partial(self._shown, group, self._all_columns))
            found |= {place: rows.slice(place[1], 1).to_pylist()[0] for place in places if place[0] == index}
        in_words = cache(partial(broken_rule, self._stored.node))
        has_lines = cache(BronzeIds(self._lake, self._stored.node).has_ledger)
        return Page(tuple(self._row(found[place], in_words, has_lines) for place in places), sum(sizes))

    def _row(self, row: dict[str, Any], in_words: Callable[[str], BrokenRule], has_lines: Callable[[int], bool]) -> Row:
        layout, masked = self._layouts[row["layout"]], masked_columns(self._layouts)
        broke = tuple(map(in_words, row["rules"] or ()))
        cells = tuple(
            Cell(
                column,
                row[CELL + column],
                broke=tuple(rule for rule in broke if column in layout.offending.get(rule.name, ())),
                is_masked=column in masked,
                is_fixed=row[IS_FIXED + column],
                can_be_fixed=column in layout.fixable,
            )
            for column in layout.columns
        )
        bronze_table = row["bronze_table"] or table_number(self._stored.table)
        line = batch_and_place(row["position"])[1] if row["position"] and has_lines(bronze_table) else None
        return Row(row["id"], row["status"], cells, broke, row["file"], line, row["quarantined_at"])

    def _values(self, rule: str, paging: Paging) -> Page[ValueGroup]:
        def keys_of(rows: Any) -> Any:
            return value_keys(rows.filter(have_broken(rows, rule)), rule, self._layouts)

        counts = self._counts(f"values of {rule}", keys_of, self._grouped_by(rule))
        groups = (ValueGroup(each["key"], cells_in_key(each["key"]), each["rows"]) for each in _page_of(counts, paging))
        return Page(tuple(groups), len(counts))

    def _counts(self, name: str, keys_of: Callable[[Any], Any], columns: Collection[str] = ()) -> Any:
        """How many `rows` have each `key`, the most frequent first. `keys_of` gets matching rows with these cells."""

        def count(group: RowGroup) -> Any:
            return pa.table(pc.value_counts(keys_of(self._matching(group, columns))).flatten(), schema=_COUNTS)

        def add_up() -> Any:
            counts = [self._figures((name, group), partial(count, group)) for group in self._groups]
            sums = pa.concat_tables([_COUNTS.empty_table(), *counts]).group_by("key").aggregate([("rows", "sum")])
            return sums.rename_columns({"rows_sum": "rows"}).sort_by([("rows", "descending"), ("key", "ascending")])

        return self._figures((name, self._files), add_up)

    def _sorted_matches(self, group: RowGroup) -> Any:
        """The matching rows of a row group in order, each with what it is sorted by and its `index` in the group."""

        def find() -> Any:
            return ordering.in_order(self._matching(group).select(["quarantined_at", "position", "id", "index"]))

        return self._figures(("matches", group), find)

    def _matching(self, group: RowGroup, columns: Collection[str] = ()) -> Any:
        """The shown rows of a row group that meet the filter, with the cells of at least these `columns`."""
        needed = set(columns)
        if self._where.search:
            needed |= self._all_columns
        if self._where.cause is not None and self._where.value is not None:
            needed |= self._grouped_by(self._where.cause)
        rows = self._shown(group, needed)
        return rows.append_column("index", pa.arange(0, len(rows))).filter(matches(rows, self._where, self._layouts))

    def _shown(self, group: RowGroup, columns: Collection[str]) -> Any:
        def read_fixes() -> Any:
            return fixed_values(row_groups(self._cache, self._stored, self._stored.decisions))

        fixes = self._cache.figures(self._stored, ("fixed values", self._decision_files), read_fixes)
        return shown_rows(group, self._layouts, fixes, columns)

    def _grouped_by(self, rule: str) -> set[str]:
        return {column for layout in self._layouts.values() for column in layout.grouped_by.get(rule, ())}

    def _figures(self, key: object, work_out: Callable[[], Any]) -> Any:
        return self._cache.figures(self._stored, (self._basis, self._where, key), work_out)


def _page_of(rows: Any, paging: Paging) -> list[dict[str, Any]]:
    return list(rows.slice(min(paging.offset, len(rows)), min(paging.limit, len(rows))).to_pylist())
