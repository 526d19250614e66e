"""The Starlette application that serves a site, and the server that runs it."""

import contextlib
import socket
import threading
from collections.abc import AsyncIterator, Sequence

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from medallion_assets.web.server.access import Access
from medallion_assets.web.server.errors import error_page
from medallion_assets.web.server.guard import MAX_BODY_BYTES, Guard
from medallion_assets.web.server.routes import ROUTES
from medallion_assets.web.site import Site


def create_app(site: Site, access: Access) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        """A server that stops first performs the actions that have been confirmed."""
        yield
        await run_in_threadpool(site.desk.close)

    app = _guarded_app(ROUTES, site, access)
    app.router.lifespan_context = lifespan
    return app


def create_unloadable_app(problem: str, access: Access) -> Starlette:
    """What is served in place of the pages while the pipeline's code has a mistake."""

    def refuse(request: Request) -> Response:
        raise HTTPException(503, f"{problem}\nNothing can be shown or done until the code is corrected and saved.")

    return _guarded_app([Route("/{path:path}", refuse, methods=["GET", "POST"])], None, access)


def _guarded_app(routes: Sequence[BaseRoute], site: Site | None, access: Access) -> Starlette:
    app = Starlette(
        routes=[Mount("/static", StaticFiles(packages=[("medallion_assets.web", "static")])), *routes],
        middleware=[
            Middleware(TrustedHostMiddleware, access.hosts, www_redirect=False),
            Middleware(Guard, access),
            # The guard refuses a body that is said to be too large. This stops one that did not say its size.
            Middleware(RequestBodyLimitMiddleware, MAX_BODY_BYTES),
        ],
        exception_handlers={HTTPException: error_page},
    )
    app.router.redirect_slashes = False  # Those redirects would lose a proxy's scheme and prefix.
    app.state.site = site
    return app


def serve_until(stop: threading.Event, app: Starlette, listener: socket.socket) -> None:
    """Answer the socket's requests until `stop` is set, and then finish those that are under way."""
    # There is no access log, because an address may have the token or the words of a search.
    config = uvicorn.Config(app, access_log=False, log_config=None, server_header=False, proxy_headers=False, ws="none")
    server = uvicorn.Server(config)

    def end_server() -> None:
        stop.wait()
        server.should_exit = True

    threading.Thread(target=end_server, daemon=True).start()
    server.run([listener])
