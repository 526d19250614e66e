"""The route of a table's quarantine, which reads the filter and the page numbers from the address."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.web.endpoints import render, table_of
from medallion_assets.web.pages.quarantine import quarantine_page
from medallion_assets.web.parameters import page_number, row_filter
from medallion_quality.errors import DefinitionError


def show_quarantine(request: Request) -> Response:
    table, query = table_of(request), request.query_params
    try:
        where = row_filter(query)
    except DefinitionError as error:
        raise HTTPException(400, str(error)) from None
    page_of_rows, page_of_values = page_number(query), page_number(query, "values_page")
    page = quarantine_page(table.owner.browser, table.node, where, page_of_rows, page_of_values)
    return render(request, "quarantine/page.html.jinja", page=page)
