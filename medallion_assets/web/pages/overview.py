"""The overview: a few totals, every table with its health, worst first, and the lineage graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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


def overview_page(site: Site, only: Sequence[str] = ()) -> OverviewPage:
    """The overview of all tables. One that is `only` of some is for a supplier, and names no other table."""
    tables: list[TableHealth] = []
    inputs = {}
    for owner in site.projects:
        pipeline = owner.project.pipeline
        reader = HealthReader(pipeline, owner.lake(), site.opened.made_elsewhere, own_rows_only=bool(only))
        for table in reader.health_of_all():
            if not only or table.name in only:
                tables.append(_without_other_blocker(table, only))
                inputs[table.name] = [name for name in pipeline.parents(table.name) if not only or name in only]
    tables, totals = worst_first(tables), totals_of(tables)
    length = max(_LISTED_TABLES, totals.tables - totals.healthy)
    return OverviewPage(totals, tables[:length], tables[length:], lineage_graph(tables, inputs))


def _without_other_blocker(table: TableHealth, only: Sequence[str]) -> TableHealth:
    if table.blocker and only and table.blocker.table not in only:
        return replace(table, blocker=replace(table.blocker, table="a table upstream"))
    return table
