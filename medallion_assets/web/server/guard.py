"""The checks that every request passes before it reaches a route, so that no route can forget one."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medallion_assets.web.endpoints import MAX_BODY_MEGABYTES, User
from medallion_assets.web.links import Links
from medallion_assets.web.server.access import Access
from medallion_assets.web.server.errors import error_page

MAX_BODY_BYTES = MAX_BODY_MEGABYTES * 1024**2
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", a browser would send the Origin of our own forms as "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Middleware that finds out who is asking, refuses what that user may not do, and adds the security headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        # Some proxies pass the prefix on and some take it off, so the routes are written without one.
        if f"{scope['path']}/".startswith(f"{self._access.prefix}/"):
            scope["path"] = scope["path"].removeprefix(self._access.prefix) or "/"
        # Stylesheets and scripts have nothing from the lake, and the page that refuses somebody needs them.
        is_static = scope["method"] == "GET" and scope["path"].startswith("/static/")
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                caching = "no-cache" if is_static else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        scope["links"] = Links(self._access.public_prefix)
        request = Request(scope)
        try:
            redirect = None if is_static else await self._admit(request)
            await (redirect or self._app)(scope, receive, send_with_headers)
        except Exception as error:
            page = error_page(request, error)
            if not has_started:
                await page(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> Response | None:
        """Record the request's user, or raise the refusal. Returns the redirect that a start-up link leads to."""
        admitted = self._access.admit(request)
        if isinstance(admitted, Response):
            return admitted
        request.scope["user"] = admitted
        request.scope["links"] = Links(self._access.prefix)
        if request.method not in ("GET", "HEAD"):
            await run_in_threadpool(self._require_change_allowed, request, admitted)
        return None

    def _require_change_allowed(self, request: Request, user: User) -> None:
        if request.headers.get("origin") != self._access.own_origin(request):
            raise HTTPException(403, "This form was not sent from one of these pages, so nothing was done.")
        if not user.may_decide:
            raise HTTPException(403, f"{user.name} may read these pages, but may not decide. Nothing was done.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The limit is {MAX_BODY_MEGABYTES} MB. Send the rows in smaller parts.")
        if site := request.app.state.site:
            site.require_current_code()
