"""The history of who decided what, when and why: of all tables or of one, and each entry with its rows or files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from medallion_assets.catalog.decisions import Action
from medallion_assets.service.browsing.history import merged
from medallion_assets.service.browsing.results import DecidedRow, HistoryEntry, Page, Paging
from medallion_assets.web.site import SiteTable
from medallion_resources.errors import ResourceError


@dataclass(frozen=True)
class HistoryPage:
    """A page of entries, newest first. `unreadable` has the error of each table whose entries are missing."""

    entries: Page[HistoryEntry]
    paging: Paging
    unreadable: Mapping[str, str]


@dataclass(frozen=True)
class EntryPage:
    """One entry, with a page of the rows or files that it is about."""

    entry: HistoryEntry
    rows: Page[DecidedRow]
    paging: Paging


def history_page(tables: Iterable[SiteTable], paging: Paging) -> HistoryPage:
    """The history of these tables. One that is damaged does not hide the history of the others."""
    pages, unreadable = [], {}
    for table in tables:
        try:
            pages.append(table.owner.browser.history([table.node], Paging(limit=paging.end)))
        except ResourceError as error:
            unreadable[table.node.name] = str(error)
    return HistoryPage(merged(pages, paging), paging, unreadable)


def held_rows_of(table: SiteTable) -> int | None:
    """The number for the Quarantine tab above a table's history, or None if the quarantine cannot be read."""
    try:
        return table.owner.browser.rows(table.node, paging=Paging(limit=0)).total
    except ResourceError:
        return None


def entry_page(table: SiteTable, update: int, action: Action, paging: Paging) -> EntryPage | None:
    """The page of one entry, or None if the history has no such entry."""
    browser = table.owner.browser
    entries = browser.history([table.node], action=action, update=update).items
    return EntryPage(entries[0], browser.decided_rows(table.node, update, action, paging), paging) if entries else None
