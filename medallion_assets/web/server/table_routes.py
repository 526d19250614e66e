"""The routes of a table's page and of the history."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.service.browsing.results import Paging
from medallion_assets.service.tables.figures import NEWEST_DELIVERIES
from medallion_assets.web.endpoints import render, site_of, table_of
from medallion_assets.web.pages.table import table_page


def show_table(request: Request) -> Response:
    page = table_page(site_of(request), table_of(request), _paging(request, NEWEST_DELIVERIES.limit))
    return render(request, "table/page.html.jinja", page=page)


def _paging(request: Request, limit: int) -> Paging:
    """The items that the address's `page` stands for. The first page is 1."""
    page = request.query_params.get("page", "1")
    if not (page.isascii() and page.isdigit() and len(page) < 10 and int(page)):
        raise HTTPException(400, "The page in this address is not a whole number from 1 up.")
    return Paging((int(page) - 1) * limit, limit)
