"""The page on which a steward works through one table's quarantine."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from medallion_assets.model.builtin_checks import WELL_FORMED
from medallion_assets.model.node import Node
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.browsing.results import Cause, Cell, Paging, QuarantineView, Row, RowFilter, ValueGroup
from medallion_resources.sources.column_names import REASON

_ROWS_PER_PAGE = 50
_VALUES_PER_PAGE = 10
# While no cause is chosen, each cause shows only its most frequent values.
_FIRST_VALUES = Paging(limit=3)
_FILES_TO_CHOOSE_FROM = Paging(limit=100)


@dataclass(frozen=True)
class Pager:
    """Page `number` of a list of `total` items, with `size` items to a page. The first page has the number 1."""

    number: int
    size: int
    total: int = 0

    @property
    def paging(self) -> Paging:
        return Paging((self.number - 1) * self.size, self.size)

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))

    @property
    def summary(self) -> str:
        return f"{self.paging.offset + 1:,} to {min(self.paging.end, self.total):,} of {self.total:,}"


@dataclass(frozen=True)
class QuarantinePage:
    """A `view` of a table's quarantine through the filter `where`, with the pagers of its `rows` and `values`."""

    node: Node
    where: RowFilter
    view: QuarantineView
    rows: Pager
    values: Pager

    def query(self, **changes: object) -> dict[str, object]:
        """The parameters of this page's address with these changes. Both pagers start again unless they are given."""
        query = asdict(self.where) | changes
        return query | {"status": None} if query["status"] == "held" else query

    def filter_for(self, cause: Cause, group: ValueGroup | None = None) -> RowFilter:
        """This page's filter, narrowed to one cause, or to one of its offending values."""
        return replace(self.where, cause=cause.rule.name, value=group.key if group else self.where.value)

    @property
    def way_back(self) -> dict[str, str]:
        """The fields that lead from an action's pages back to this one."""
        return {"back": "quarantine"} | {name: value for name, value in asdict(self.where).items() if value}

    @property
    def can_be_replayed(self) -> bool:
        return self.node.table.kind.why_no_replay is None

    @property
    def is_filtered(self) -> bool:
        return self.where != RowFilter(status=self.where.status)

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the page's rows. Rows that were set aside at different times may have different ones."""
        return list(dict.fromkeys(cell.column for row in self.view.rows.items for cell in row.cells))

    def cells_of(self, row: Row) -> list[Cell | None]:
        """A row's cell in each of `columns`, or None if the row lacks the column."""
        cells: Mapping[str, Cell] = {cell.column: cell for cell in row.cells}
        return [cells.get(column) for column in self.columns]

    def why_unreadable(self, row: Row) -> str | None:
        """What is wrong with a malformed record, such as "too many fields". None for any other row."""
        is_malformed = any(rule.name == WELL_FORMED for rule in row.broke)
        return next((cell.value for cell in row.cells if is_malformed and cell.column == REASON), None)

    @property
    def has_files_to_choose(self) -> bool:
        """Whether the rows are from several files. Each row of a source such as Kafka has an address of its own."""
        files = self.view.files
        return files.total > 1 and (files.items[0].rows > 1 or any(row.line for row in self.view.rows.items))

    def file_name(self, path: str) -> str:
        """A landed file's path without the folder that all the page's files share."""
        return path.removeprefix(self._shared_folder)

    @cached_property
    def _shared_folder(self) -> str:
        rows = self.view.rows.items
        if not any(row.file and row.line for row in rows):  # These are the addresses of messages, which are short.
            return ""
        paths = [*(each.file for each in self.view.files.items), *(row.file for row in rows if row.file)]
        folder = paths[0].rpartition("/")[0]
        while folder and not all(path.startswith(f"{folder}/") for path in paths):
            folder = folder.rpartition("/")[0]
        return f"{folder}/" if folder else ""


def quarantine_page(browser: Browser, node: Node, where: RowFilter, page: int, values_page: int) -> QuarantinePage:
    """The page with these numbers. A number past the end gives the last page, since decisions shorten the lists."""
    rows, values = Pager(page, _ROWS_PER_PAGE), Pager(values_page if where.cause else 1, _VALUES_PER_PAGE)
    view = browser.view(
        node, where, rows.paging, values.paging if where.cause else _FIRST_VALUES, _FILES_TO_CHOOSE_FROM
    )
    rows = replace(rows, total=view.rows.total)
    values = replace(values, total=view.causes[0].values.total if view.causes else 0)
    if rows.number > rows.last or values.number > values.last:
        return quarantine_page(browser, node, where, min(rows.number, rows.last), min(values.number, values.last))
    return QuarantinePage(node, where, view, rows, values)
