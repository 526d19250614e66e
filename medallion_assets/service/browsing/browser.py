"""What the pages for quarantine and history read from a lake. No engine is started, and nothing is written.

browser = Browser(lake)
cause = browser.causes(node)[0]
same_mistake = RowFilter(cause=cause.rule.name, value=cause.values.items[0].key)
browser.rows(node, same_mistake)       # the first 50, to show
browser.row_ids(node, same_mistake)    # all of them, to decide about
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from medallion_assets.catalog.decisions import Action
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.node import Node
from medallion_assets.service.browsing import history
from medallion_assets.service.browsing.cache import Cache
from medallion_assets.service.browsing.index import QuarantineIndex
from medallion_assets.service.browsing.layouts import layouts_of
from medallion_assets.service.browsing.quarantine import FilteredQuarantine
from medallion_assets.service.browsing.results import (
    Cause,
    DecidedRow,
    FileGroup,
    HistoryEntry,
    Page,
    Paging,
    QuarantineView,
    Row,
    RowFilter,
)
from medallion_assets.service.browsing.stored import StoredTable
from medallion_assets.service.masking.masks import mask_of
from medallion_quality.masking import Mask
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS

Answer = TypeVar("Answer")
_HELD, _FIRST_PAGE, _FIRST_FIVE = RowFilter(), Paging(), Paging(limit=5)


class Browser:
    """Reads the quarantines and the decisions of one lake. Keep one for as long as a server runs: it has the cache.

    Threads may share it. Each call answers from the lake as it is then, also while another process writes. The values
    of sensitive columns are masked, unless it is made with `show_sensitive`. So are all values of a row that an inner
    join has dropped, because the join may be a consent filter.
    """

    def __init__(self, lake: Lake, show_sensitive: bool = False) -> None:
        self._lake, self._show_sensitive = lake, show_sensitive
        self.cache = Cache(lake)

    def view(self, node: Node, where: RowFilter, rows: Paging, values: Paging, files: Paging) -> QuarantineView:
        """The `causes`, `files` and `rows` for one filter, and the counts by status. They all agree with each other."""
        return self._in_quarantine(node, where, lambda quarantine: quarantine.view(rows, values, files))

    def causes(self, node: Node, where: RowFilter = _HELD, values: Paging = _FIRST_FIVE) -> tuple[Cause, ...]:
        """The rules that matching rows have broken, the most frequent first, each with a page of offending `values`.

        A row that broke two rules counts for both. If the filter has a cause, only that cause is returned.
        Rules that only warn come last.
        """
        return self._in_quarantine(node, where, lambda quarantine: quarantine.causes(values))

    def files(self, node: Node, where: RowFilter = _HELD, paging: Paging = _FIRST_PAGE) -> Page[FileGroup]:
        """The files that matching rows came from, those with the most rows first."""
        return self._in_quarantine(node, where, lambda quarantine: quarantine.files(paging))

    def rows(self, node: Node, where: RowFilter = _HELD, paging: Paging = _FIRST_PAGE) -> Page[Row]:
        """A page of the matching rows, in the order in which they were set aside."""
        return self._in_quarantine(node, where, lambda quarantine: quarantine.rows(paging))

    def row_ids(self, node: Node, where: RowFilter = _HELD) -> tuple[str, ...]:
        """The ids of all matching rows, in the same order. Equal rows that a query has made may share one id."""
        return self._in_quarantine(node, where, FilteredQuarantine.row_ids)

    def rows_with_ids(self, node: Node, ids: Sequence[str]) -> tuple[Row, ...]:
        """The rows with these ids, in the same order. Of rows that share an id, it has the last to be set aside."""
        return self._in_quarantine(node, RowFilter(status=None), lambda quarantine: quarantine.rows_with_ids(ids))

    def history(
        self,
        nodes: Iterable[Node],
        paging: Paging = _FIRST_PAGE,
        action: Action | None = None,
        update: int | None = None,
    ) -> Page[HistoryEntry]:
        """A page of what has been decided about these tables, newest first, or only with this `action` or `update`."""

        def read(stored: StoredTable, _: Mask) -> Page[HistoryEntry]:
            return history.newest_entries(self.cache, stored, paging.end, action, update)

        return history.merged([self._read(node, read) for node in nodes], paging)

    def decided_rows(self, node: Node, update: int, action: Action, paging: Paging = _FIRST_PAGE) -> Page[DecidedRow]:
        """A page of the rows or files of the history entry with this `update` and `action`, with what was changed."""
        page = self._read(
            node, lambda stored, mask: history.decided_rows(self.cache, stored, mask, update, action, paging)
        )
        if self._show_sensitive or UNMATCHED not in node.checks:
            return page
        # A row that is no longer in quarantine, as after a withdrawal, may also be one that the join has dropped.
        changed = self.rows_with_ids(node, [each.row_id for each in page.items if each.row_id and each.changes])
        matched_ids = {row.id for row in changed if all(rule.name != UNMATCHED for rule in row.broke)}
        items = [each if each.row_id in matched_ids else history.with_masked_values(each) for each in page.items]
        return Page(tuple(items), page.total)

    def _in_quarantine(self, node: Node, where: RowFilter, ask: Callable[[FilteredQuarantine], Answer]) -> Answer:
        def read(stored: StoredTable, mask: Mask) -> Answer:
            layouts = layouts_of(self._lake, stored, mask)
            index = QuarantineIndex(self.cache, stored, layouts, masks_unmatched=not self._show_sensitive)
            return ask(FilteredQuarantine(self._lake, index, where))

        return self._read(node, read)

    def _read(self, node: Node, read: Callable[[StoredTable, Mask], Answer]) -> Answer:
        """Call `read` with the table's latest versions, and again if another run deletes their files meanwhile."""
        try:
            return self._lake.reading_latest(lambda: self._read_once(node, read))
        except STORAGE_ERRORS:
            for store in filter(None, map(self._lake.open, (node.quarantine_name, node.fixes_name))):
                store.require_files_intact()  # Its error names the damaged file, and the remedy.
            raise

    def _read_once(self, node: Node, read: Callable[[StoredTable, Mask], Answer]) -> Answer:
        stored = StoredTable.open(self._lake, node)
        self.cache.forget_removed_files(node.name)
        # A mark is recorded before the rows that it covers are committed, so the record is read after the tables.
        self._lake.latest_record()
        return read(stored, mask_of(self._lake, node, self._show_sensitive))
