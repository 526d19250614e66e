"""The route of a table's quarantine, which reads the filter and the page numbers from the address."""

from typing import cast

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.service.browsing.results import RowFilter, Status
from medallion_assets.web.endpoints import render, table_of
from medallion_assets.web.pages.quarantine import quarantine_page
from medallion_quality.errors import DefinitionError


def show_quarantine(request: Request) -> Response:
    table = table_of(request)
    numbers = _page_number(request, "page"), _page_number(request, "values_page")
    page = quarantine_page(table.owner.browser, table.node, _row_filter(request), *numbers)
    return render(request, "quarantine/page.html.jinja", page=page)


def _row_filter(request: Request) -> RowFilter:
    query = request.query_params
    parts = {name: query.get(name) or None for name in ("cause", "value", "file", "search")}
    try:
        return RowFilter(cast(Status, query.get("status") or "held"), **parts)
    except DefinitionError as error:
        raise HTTPException(400, str(error)) from None


def _page_number(request: Request, name: str) -> int:
    try:
        return max(1, int(request.query_params.get(name) or 1))
    except ValueError:
        raise HTTPException(400, f"The {name} in this address must be a whole number.") from None
