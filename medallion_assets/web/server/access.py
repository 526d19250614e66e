"""Who may use the pages."""

import getpass
import secrets
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from medallion_assets.web.endpoints import User


@dataclass(frozen=True)
class TokenAccess:
    """Access for one person on this computer: whoever has opened the start-up link may read and decide."""

    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    @property
    def link(self) -> str:
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    def admit(self, request: Request) -> User | Response:
        """The user, or the redirect that exchanges the link's token for a cookie."""
        cookie = f"medallion-{self.port}"
        if _is_same(request.query_params.get("token", ""), self.token):
            response = RedirectResponse(request.url.remove_query_params("token"), 303)
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        if not _is_same(request.cookies.get(cookie, ""), self.token):
            raise HTTPException(403, "Open the link that medallion ui printed when it started.")
        return User(getpass.getuser(), may_decide=True)


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
