"""The Starlette application that serves a site, and the server that runs it."""

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from medallion_assets.web.endpoints import MAX_BODY_MEGABYTES
from medallion_assets.web.links import Links
from medallion_assets.web.server.access import TokenAccess
from medallion_assets.web.server.errors import error_page
from medallion_assets.web.server.guard import Guard
from medallion_assets.web.server.routes import ROUTES
from medallion_assets.web.site import Site, UnknownTable


def create_app(site: Site, access: TokenAccess) -> Starlette:
    app = Starlette(
        routes=ROUTES,
        middleware=[Middleware(Guard, access)],
        exception_handlers=dict.fromkeys([HTTPException, UnknownTable], error_page),
        max_body_size=MAX_BODY_MEGABYTES * 1024**2,
    )
    app.state.site = site
    app.state.links = Links()
    return app


def create_server(app: Starlette) -> uvicorn.Server:
    """A server that logs no requests, because an address may have a token or the words of a search."""
    return uvicorn.Server(
        uvicorn.Config(app, access_log=False, log_config=None, server_header=False, proxy_headers=False, ws="none")
    )
