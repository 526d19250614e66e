"""The report: the overview and each table's page, as one HTML file that runs no script and needs no other file."""

import datetime as dt
from collections.abc import Sequence

from medallion_assets.service.tables.figures import TableFigures
from medallion_assets.web.links import ReportLinks
from medallion_assets.web.pages.overview import overview_of
from medallion_assets.web.pages.table import TablePage
from medallion_assets.web.templating import environment


def render(tables: Sequence[TableFigures], with_outside_inputs: bool = False) -> str:
    """The report on these tables. Its lineage graph names no others, unless it is `with_outside_inputs`."""
    overview = overview_of([table.health for table in tables], with_outside_inputs)
    figures = {table.name: table for table in tables}
    worst_first = [health.name for health in (*overview.listed, *overview.folded)]
    template = environment().get_template("standalone/report.html.jinja")
    return template.render(
        links=ReportLinks(worst_first),
        page=overview,
        table_pages=[TablePage(figures[name]) for name in worst_first],
        made=dt.datetime.now(dt.UTC),
    )
