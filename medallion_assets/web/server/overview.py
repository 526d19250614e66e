"""The route of the overview."""

from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.web.endpoints import render, site_of
from medallion_assets.web.pages.overview import overview_page


def show_overview(request: Request) -> Response:
    return render(request, "overview/page.html.jinja", page=overview_page(site_of(request)))
