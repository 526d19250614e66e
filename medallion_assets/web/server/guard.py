"""The checks that every request passes before it reaches a route."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from medallion_assets.web.server.access import TokenAccess
from medallion_assets.web.server.errors import error_page


class Guard:
    """Middleware that finds out who is asking, and refuses a request that may not be made."""

    def __init__(self, app: ASGIApp, access: TokenAccess) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = Request(scope)
        try:
            admitted = self._access.admit(request)
        except HTTPException as refusal:
            admitted = error_page(request, refusal)
        if isinstance(admitted, Response):
            return await admitted(scope, receive, send)
        scope["user"] = admitted
        await self._app(scope, receive, send)
