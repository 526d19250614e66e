"""The overview: a few totals, every table with its health, worst first, and the lineage graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.service.health.reading import HealthReader
from medallion_assets.service.health.summary import Totals, totals_of, worst_first
from medallion_assets.service.health.table_health import TableHealth
from medallion_assets.web.pages.lineage import LineageGraph, lineage_graph
from medallion_assets.web.site import Site

# Healthy tables fill the list up to this length. The rest of them are folded away.
_LISTED_TABLES = 20


@dataclass(frozen=True)
class OverviewPage:
    """Every table with a problem is `listed`. Only healthy ones are `folded`."""

    totals: Totals
    listed: list[TableHealth]
    folded: list[TableHealth]
    lineage: LineageGraph


def overview_page(site: Site) -> OverviewPage:
    """The overview as the server shows it. A damaged table is listed as such."""
    tables: list[TableHealth] = []
    for owner in site.projects:
        pipeline, show_sensitive = owner.project.pipeline, site.overrides.show_sensitive
        tables += HealthReader(pipeline, owner.lake(), site.opened.made_elsewhere, show_sensitive).health_of_all()
    return overview_of(tables, with_outside_inputs=True)


def overview_of(tables: Sequence[TableHealth], with_outside_inputs: bool) -> OverviewPage:
    """The overview of these tables. Its graph may also show the inputs that are not among them."""
    tables, totals = worst_first(tables), totals_of(tables)
    length = max(_LISTED_TABLES, totals.tables - totals.healthy)
    return OverviewPage(totals, tables[:length], tables[length:], lineage_graph(tables, with_outside_inputs))
