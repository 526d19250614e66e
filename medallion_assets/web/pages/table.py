"""The page of one table. The report has the same page for each of its tables, without the buttons."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from medallion_assets.model.outcome import AnomalousDelivery
from medallion_assets.service.browsing.results import HistoryEntry, Paging
from medallion_assets.service.health.reading import HealthReader
from medallion_assets.service.health.table_health import Problem, TableHealth
from medallion_assets.service.status import TableStatus
from medallion_assets.service.tables.audience import Audience
from medallion_assets.service.tables.deliveries import loading_tables
from medallion_assets.service.tables.figures import NEWEST_DELIVERIES, TableFigures, figures_of
from medallion_assets.web.pages.profile import profile_rows
from medallion_assets.web.pages.trend import trend_of
from medallion_assets.web.site import Site, SiteTable
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS, ResourceError

_MOST_ANOMALIES = 10


@dataclass(frozen=True)
class TablePage:
    """What the macro `table_content` in templates/table/content.html.jinja renders. A report gives only `figures`.

    `paging` says which deliveries the figures have. `loaded_by` has the bronze table from which each file on the page
    can be withdrawn, and `withdrawals` has the decision behind each withdrawn file.
    """

    figures: TableFigures
    paging: Paging = NEWEST_DELIVERIES
    loaded_by: Mapping[str, str] = field(default_factory=dict)
    withdrawals: Mapping[str, HistoryEntry] = field(default_factory=dict)

    trend_of = staticmethod(trend_of)
    profile_rows = staticmethod(profile_rows)

    @property
    def anomalies(self) -> list[AnomalousDelivery]:
        """The latest of the deliveries that wait to be accepted, newest first."""
        return self.figures.status.anomalies[::-1][:_MOST_ANOMALIES]


def table_page(site: Site, table: SiteTable, paging: Paging) -> TablePage:
    """The page as the server shows it, with the deliveries that `paging` says. A damaged table has a page too."""
    lake = table.owner.lake()
    try:
        return lake.reading_latest(lambda: _read_page(site, table, lake, paging))
    except ResourceError as error:
        return TablePage(TableFigures(TableHealth(table.node, TableStatus(table.node.name), read_error=str(error))))


def _read_page(site: Site, table: SiteTable, lake: Lake, paging: Paging) -> TablePage:
    node, pipeline = table.node, table.owner.project.pipeline
    audience = Audience(samples=True, show_sensitive=site.overrides.show_sensitive)
    reader = HealthReader(pipeline, lake, site.opened.made_elsewhere, audience.show_sensitive)
    try:
        health = reader.health_of(node)
    except STORAGE_ERRORS:  # The damage may be in a table upstream, which takes a look at all tables to tell.
        health = next(each for each in reader.health_of_all() if each.name == node.name)
    figures = figures_of(pipeline, lake, health, audience, paging)
    if health.blocker and health.blocker.problem is Problem.UNREADABLE:
        return TablePage(figures, paging)
    withdrawals = _withdrawals(table) if figures.corrections.withdrawn_files else {}
    return TablePage(figures, paging, loading_tables(pipeline, lake, node, figures.named_files), withdrawals)


def _withdrawals(table: SiteTable) -> dict[str, HistoryEntry]:
    """The latest withdrawal of each file. That of a whole archive is left out, since it is undone as a whole."""
    newest_first = table.owner.browser.history([table.node], action="withdraw").items
    return {entry.file: entry for entry in reversed(newest_first) if entry.file}
