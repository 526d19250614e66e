"""The routes of a table's page and of the history."""

from typing import get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.catalog.decisions import Action
from medallion_assets.service.browsing.results import Paging
from medallion_assets.service.tables.figures import NEWEST_DELIVERIES
from medallion_assets.web.endpoints import render, site_of, table_of
from medallion_assets.web.pages.history import entry_page, held_rows_of, history_page
from medallion_assets.web.pages.table import table_page
from medallion_assets.web.parameters import page_number

_MOST_PAGES = 999_999_999


def show_table(request: Request) -> Response:
    page = table_page(site_of(request), table_of(request), _paging(request, NEWEST_DELIVERIES.limit))
    return render(request, "table/page.html.jinja", page=page)


def show_history(request: Request) -> Response:
    page = history_page(site_of(request).tables.values(), _paging(request))
    return render(request, "history/all_tables.html.jinja", page=page)


def show_table_history(request: Request) -> Response:
    table = table_of(request)
    page = history_page([table], _paging(request))
    return render(request, "history/one_table.html.jinja", page=page, name=table.node.name, held=held_rows_of(table))


def show_history_entry(request: Request) -> Response:
    table, update, action = table_of(request), request.path_params["update"], request.path_params["action"]
    is_possible = action in get_args(Action) and update < 2**63  # An update's number is stored as a BIGINT.
    page = entry_page(table, update, action, _paging(request)) if is_possible else None
    if page is None:
        raise HTTPException(404, "The table's history has no such decision. Its rows may have been erased since.")
    return render(request, "history/entry.html.jinja", page=page)


def _paging(request: Request, limit: int = 50) -> Paging:
    """The items that the address's `page` stands for. The first page is 1."""
    page = page_number(request.query_params)
    if page > _MOST_PAGES:
        raise HTTPException(400, "The page in this address is too large a number.")
    return Paging((page - 1) * limit, limit)
