"""One look at a quarantine: its causes, its offending values, its files and its rows, for one filter.

Counts come from the buckets that meet the filter. A page reads only the row groups that have its rows.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.state import table_number
from medallion_assets.model.errors import Refused
from medallion_assets.service.browsing import ordering
from medallion_assets.service.browsing.history import last_decisions
from medallion_assets.service.browsing.index import QuarantineIndex
from medallion_assets.service.browsing.layouts import broken_rule
from medallion_assets.service.browsing.results import (
    Cause,
    Cell,
    FileGroup,
    Page,
    Paging,
    QuarantineView,
    Row,
    RowFilter,
    Status,
    ValueGroup,
)
from medallion_assets.service.browsing.shown_rows import (
    CELL,
    IS_FIXED,
    cells_in,
    have_broken,
    masked_columns,
    offending_values,
)
from medallion_assets.service.browsing.stored import RowGroup
from medallion_assets.service.browsing.value_keys import key_of
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.row_ids import batch_and_place

# Each thread has a row group in memory.
_MOST_THREADS = 4
_COUNTS = pa.schema({"key": pa.string(), "rows": pa.int64()})


class FilteredQuarantine:
    """The rows of a quarantine that meet the filter `where`. `Browser` describes what each method returns."""

    def __init__(self, lake: Lake, index: QuarantineIndex, where: RowFilter) -> None:
        self._index, self._where, self._node = index, where, index.stored.node
        self._in_words = functools.cache(functools.partial(broken_rule, self._node))
        self._has_lines = functools.cache(BronzeIds(lake, self._node).has_ledger)
        self._masked = masked_columns(index.layouts)
        self._lake = lake
        self._values_meant = None
        if where.cause is not None and where.value is not None:
            self._values_meant = self._values_with_key(where.cause, where.value)

    def view(self, rows: Paging, values: Paging, files: Paging) -> QuarantineView:
        causes, page = self.causes(values), self.rows(rows)
        return QuarantineView(
            all_held_rows=self._with_filter(RowFilter())._rows_by_status()["held"],
            rows_by_status=self._with_filter(replace(self._where, status=None))._rows_by_status(),
            causes=causes,
            files=self._with_filter(replace(self._where, file=None)).files(files),
            rows=page,
            last_decisions=last_decisions(
                self._index.cache, self._index.stored, [row.id for row in page.items if row.id]
            ),
        )

    def _with_filter(self, where: RowFilter) -> "FilteredQuarantine":
        return FilteredQuarantine(self._lake, self._index, where)

    def _rows_by_status(self) -> dict[Status, int]:
        counts = self._counts("statuses", lambda buckets: buckets.select(["status", "rows"]))
        return dict.fromkeys(get_args(Status), 0) | {each["key"]: each["rows"] for each in counts.to_pylist()}

    def causes(self, values: Paging) -> tuple[Cause, ...]:
        def by_rule(buckets: Any) -> Any:
            rules = buckets["rules"].combine_chunks()
            return pa.table([rules.flatten(), buckets["rows"].take(pc.list_parent_indices(rules))], _COUNTS.names)

        causes = [
            Cause(self._in_words(each["key"]), each["rows"], self._values(each["key"], values))
            for each in self._counts("rules", by_rule).to_pylist()
            if self._where.cause in (None, each["key"])
        ]
        return tuple(sorted(causes, key=lambda cause: cause.rule.only_warns))

    def files(self, paging: Paging) -> Page[FileGroup]:
        counts = self._counts("files", lambda buckets: buckets.select(["file", "rows"]).drop_null())
        return Page(tuple(FileGroup(each["key"], each["rows"]) for each in _page_of(counts, paging)), len(counts))

    def row_ids(self) -> tuple[str, ...]:
        parts = [pa.array([], pa.string())]
        for run in self._index.runs():
            if any(map(self._number_of_rows, run)):
                ids = pa.concat_tables([self._index.read(group) for group in run])["id"]
                parts += ids.take(self._matches_in_order(run)).chunks
        ids = pa.chunked_array(parts)
        if ids.null_count:
            name = self._node.name
            raise Refused(
                f"{name} has rows in quarantine that an earlier release stored without ids. Held rows get theirs from "
                f"any fix or dismissal, and from: medallion fix PIPELINE {name} --export held.xlsx"
            )
        return tuple(ids.unique().to_pylist())

    def rows(self, paging: Paging) -> Page[Row]:
        runs = self._index.runs()

        def count() -> Any:
            return pa.table({"rows": [sum(map(self._number_of_rows, run)) for run in runs]})

        sizes = self._index.of_all_groups(("sizes of runs", self._where), count)["rows"].to_pylist()
        rows: list[Row] = []
        for number, offset, length in ordering.parts_of_page(sizes, paging):
            indices = self._matches_in_order(runs[number]).slice(offset, length).to_pylist()
            rows += self._rows_of_run(runs[number], indices)
        return Page(tuple(rows), sum(sizes))

    def rows_with_ids(self, ids: Sequence[str]) -> tuple[Row, ...]:
        wanted, rows = pa.array(ids, pa.string()), []
        for group in self._index.groups:
            if indices := pc.indices_nonzero(pc.is_in(self._index.read(group)["id"], wanted)).to_pylist():
                rows += self._rows_of_run([group], indices)
        latest = {row.id: row for row in sorted(rows, key=lambda row: (row.quarantined_at, row.status == "held"))}
        return tuple(latest[row_id] for row_id in ids if row_id in latest)

    def _rows_of_run(self, run: Sequence[RowGroup], indices: Sequence[int]) -> list[Row]:
        """The rows with these indices, which count from one of the run's row groups on into the next."""
        found: dict[int, Row] = {}
        start = 0
        for group in run:
            end = start + len(self._index.bucket_numbers(group))
            if wanted := [index for index in indices if start <= index < end]:
                rows = self._index.rows_at(group, [index - start for index in wanted])
                found |= dict(zip(wanted, itertools.starmap(self._row, rows), strict=True))
            start = end
        return [found[index] for index in indices]

    def _row(self, row: dict[str, Any], before_fixes: dict[str, Any]) -> Row:
        layout = self._index.layouts[row["layout"]]
        broke = tuple(map(self._in_words, row["rules"] or ()))
        cells = tuple(
            Cell(
                column,
                row[CELL + column],
                before_fixes[CELL + column],
                broke=tuple(rule for rule in broke if column in layout.offending.get(rule.name, ())),
                is_masked=row["is_withheld"] or column in self._masked,
                is_fixed=row[IS_FIXED + column],
                # Nobody can tell what to type into a row of which no cell is shown.
                can_be_fixed=column in layout.fixable and not row["is_withheld"],
            )
            for column in layout.columns
        )
        bronze_table = row["bronze_table"] or table_number(self._index.stored.table)
        line = batch_and_place(row["position"])[1] if row["position"] and self._has_lines(bronze_table) else None
        return Row(row["id"], row["status"], cells, broke, row["file"], line, row["quarantined_at"])

    def _values(self, rule: str, paging: Paging) -> Page[ValueGroup]:
        counts = self._value_counts(rule)
        fixable = {column for layout in self._index.layouts.values() for column in layout.fixable}
        groups = []
        for each in _page_of(counts, paging):
            cells = cells_in(each["key"])
            columns = tuple(column for column, _ in cells if column in fixable)
            is_masked = any(column in self._masked and value is not None for column, value in cells)
            groups.append(ValueGroup(key_of(each["key"]), cells, each["rows"], columns, is_masked))
        return Page(tuple(groups), len(counts))

    def _value_counts(self, rule: str) -> Any:
        def by_value(buckets: Any) -> Any:
            buckets = buckets.filter(have_broken(buckets, rule))
            return pa.table([offending_values(buckets, rule, self._index.layouts), buckets["rows"]], _COUNTS.names)

        return self._counts(("values", rule), by_value)

    def _counts(self, name: object, keys_and_rows: Callable[[Any], Any]) -> Any:
        """How many `rows` have each `key`, the most frequent first. `keys_and_rows` takes matching buckets."""

        def add_up() -> Any:
            with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
                matching = [each for each in threads.map(self._matching_buckets, self._index.groups) if len(each)]
            if not matching:
                return _COUNTS.empty_table()
            counts = keys_and_rows(pa.concat_tables(matching, promote_options="default")).rename_columns(_COUNTS.names)
            sums = counts.group_by("key", use_threads=False).aggregate([("rows", "sum")])
            return sums.rename_columns({"rows_sum": "rows"}).sort_by([("rows", "descending"), ("key", "ascending")])

        return self._index.of_all_groups((name, self._where), add_up)

    def _number_of_rows(self, group: RowGroup) -> int:
        return int(pc.sum(self._matching_buckets(group)["rows"], min_count=0).as_py())

    def _matching_buckets(self, group: RowGroup) -> Any:
        """The buckets of a row group that have matching rows, each with the number of those `rows`."""

        def find() -> Any:
            buckets = self._index.buckets(group)
            is_meant = self._are_meant(buckets)
            if not self._where.search:
                return buckets.filter(is_meant)
            numbers, sizes = pc.value_counts(self._index.bucket_numbers(group).filter(self._found(group))).flatten()
            with_found_rows = buckets.drop_columns("rows").take(numbers).append_column("rows", sizes)
            return with_found_rows.filter(is_meant.take(numbers))

        return self._index.of_group(group, ("matching buckets", self._where), find)

    def _matches_in_order(self, run: Sequence[RowGroup]) -> Any:
        """The indices of the matching rows of a run, in the order in which the rows are shown."""

        def matches(group: RowGroup) -> Any:
            is_meant = self._are_meant(self._index.buckets(group)).take(self._index.bucket_numbers(group))
            return pc.and_(is_meant, self._found(group)) if self._where.search else is_meant

        def find() -> Any:
            order = self._index.order(run)
            is_match = pa.concat_tables([pa.table({"match": matches(group)}) for group in run])["match"]
            return pa.table({"index": order.filter(is_match.take(order))})

        return self._index.of_group(run[0], ("matches", run, self._where), find)["index"]

    def _are_meant(self, buckets: Any) -> Any:
        """Arrow booleans, true for each bucket that meets the filter apart from its search."""
        where, tests = self._where, [pa.repeat(True, len(buckets))]
        if where.status is not None:
            tests.append(pc.equal(buckets["status"], where.status))
        if where.file is not None:
            tests.append(pc.equal(buckets["file"], where.file))
        if where.cause is not None:
            tests.append(have_broken(buckets, where.cause))
            if self._values_meant is not None:
                values = offending_values(buckets, where.cause, self._index.layouts)
                tests.append(pc.is_in(values, self._values_meant))
        return functools.reduce(pc.and_, tests).fill_null(False)

    def _values_with_key(self, rule: str, key: str) -> Any:
        """The offending values that `key` stands for, as an Arrow array. It is empty if no row has them any more."""

        def find() -> Any:
            all_rows = self._with_filter(RowFilter(status=None))
            batches = all_rows._value_counts(rule).to_batches(max_chunksize=1000)
            texts = (text for batch in batches for text in batch["key"].to_pylist())
            found = itertools.islice((text for text in texts if key_of(text) == key), 1)
            return pa.table({"values": pa.array(list(found), pa.string())})

        return self._index.of_all_groups(("values with key", rule, key), find)["values"].combine_chunks()

    def _found(self, group: RowGroup) -> Any:
        """Arrow booleans, true for each row of a row group that has the text that is searched for."""

        def search() -> Any:
            text = pc.utf8_lower(self._where.search).as_py()
            files = pc.utf8_lower(self._index.buckets(group)["file"])
            in_file = pc.match_substring(files, text).fill_null(False).take(self._index.bucket_numbers(group))
            # Arrow finds a pattern twice as fast as a plain text.
            pattern = "".join(f"\\x{{{ord(character):x}}}" for character in text)
            in_cells = pc.match_substring_regex(self._index.searched_text(group), pattern)
            return pa.table({"found": pc.or_(in_file, in_cells)})

        return self._index.of_group(group, ("found", self._where.search), search)["found"]


def _page_of(rows: Any, paging: Paging) -> list[dict[str, Any]]:
    return list(rows.slice(min(paging.offset, len(rows)), min(paging.limit, len(rows))).to_pylist())
