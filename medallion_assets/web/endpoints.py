"""What a route needs to answer a request: the site, the user, the addresses, and a way to render a page.

    def show_table(request: Request) -> Response:
        return render(request, "table.html.jinja", page=table_page(table_of(request)))

Write a route with `def`, so that it reads the lake in a thread and keeps no other request waiting. To refuse a request,
raise `HTTPException(400, "A sentence for the user.")`: the server shows the sentence on an error page.
"""

from dataclasses import dataclass
from typing import cast

from starlette.requests import Request
from starlette.responses import HTMLResponse

from medallion_assets.web.links import Links
from medallion_assets.web.site import Site, SiteTable
from medallion_assets.web.templating import environment

# The most that a request may send, such as an uploaded sheet.
MAX_BODY_MEGABYTES = 20


@dataclass(frozen=True)
class User:
    """Who is asking. The server lets only those who `may_decide` send a POST."""

    name: str
    may_decide: bool


def site_of(request: Request) -> Site:
    return cast(Site, request.app.state.site)


def table_of(request: Request) -> SiteTable:
    """The table that the `{name}` in the route's path stands for."""
    return site_of(request).table(request.path_params["name"])


def user_of(request: Request) -> User:
    return cast(User, request.user)


def links_of(request: Request) -> Links:
    """The addresses of the pages. Use them for redirects too, because the server may be under a path prefix."""
    return cast(Links, request.scope["links"])


def render(request: Request, template: str, status_code: int = 200, **values: object) -> HTMLResponse:
    """A page from a template, which gets `links` and `user` beside the `values`."""
    page = environment().get_template(template)
    return HTMLResponse(page.render(links=links_of(request), user=request.scope.get("user"), **values), status_code)
