"""Who may use the pages: one person who has the start-up link, or the people whom a proxy names."""

import fnmatch
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from medallion_assets.catalog.decisions import system_user
from medallion_assets.web.endpoints import User

SECRET_HEADER = "X-Medallion-Secret"
# The cookie outlasts the browser's session, so that a link in tomorrow's mail opens. It is void once the server ends.
_COOKIE_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class TokenAccess:
    """Access for one person on this computer: whoever has opened the start-up link may read and decide.

    A browser sends a host's cookies to all of its ports, and so to every other local server. The pages are therefore
    under a `prefix` that nobody can guess, and the cookie is for that path only. static/session.js leads a browser that
    has logged in from an address without the prefix, as Dagster's links are, to the same page under it.
    """

    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    prefix: str = field(default_factory=lambda: f"/session-{secrets.token_hex(12)}", repr=False)

    @property
    def link(self) -> str:
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    @property
    def hosts(self) -> list[str]:
        return ["127.0.0.1", "localhost"]

    @property
    def public_prefix(self) -> str:
        """The prefix for the links on a page that refuses somebody."""
        return ""

    def own_origin(self, request: Request) -> str:
        """The Origin that our own pages send. Through an SSH tunnel, its port may not be the one that we listen on."""
        return f"http://{request.headers['host']}"

    def admit(self, request: Request) -> User | Response:
        """The user, or for the start-up link a redirect that exchanges the token for a cookie."""
        cookie = f"medallion-{self.port}"
        has_cookie = _is_same(request.cookies.get(cookie, ""), self.token)
        given = request.query_params.get("token")
        if given is not None and (has_cookie or _is_same(given, self.token)):
            response = RedirectResponse(f"{self.prefix}/", 303)
            # With "strict", the browser would leave the cookie out when a link in a mail is followed.
            response.set_cookie(
                cookie, self.token, _COOKIE_SECONDS, path=f"{self.prefix}/", httponly=True, samesite="lax"
            )
            return response
        if not has_cookie:
            raise HTTPException(
                403,
                "Open the link that medallion ui or medallion dev printed in its terminal, and then come back to this "
                "address. Each start prints a new link, and the earlier ones no longer work.",
            )
        return User(system_user(), may_decide=True)


@dataclass(frozen=True)
class ProxyAccess:
    """Access for a team, through a proxy at `url` that logs people in and names them in `user_header`.

    The proxy shows that a request comes from it by sending the `secret`. `readers` and `deciders` are names, or
    patterns such as *@example.com. Anybody else is refused.
    """

    url: str
    secret: str = field(repr=False)
    user_header: str
    readers: Sequence[str]
    deciders: Sequence[str]

    @property
    def link(self) -> str:
        return self.url

    @property
    def hosts(self) -> list[str]:
        return [urlsplit(self.url).hostname or ""]

    @property
    def prefix(self) -> str:
        return urlsplit(self.url).path.rstrip("/")

    @property
    def public_prefix(self) -> str:
        return self.prefix

    def own_origin(self, request: Request) -> str:
        """The Origin that our own pages send, which has no port if that is the scheme's usual one."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.lower()}".removesuffix(":443" if url.scheme == "https" else ":80")

    def admit(self, request: Request) -> User:
        if not _is_same(request.headers.get(SECRET_HEADER, ""), self.secret):
            raise HTTPException(
                403, f"Open these pages at {self.url}. If you did, the proxy's {SECRET_HEADER} is missing or wrong."
            )
        # A proxy that adds to the client's own header, and does not replace it, gives two values or a list with commas.
        named = ",".join(request.headers.getlist(self.user_header)).strip()
        if not named or "," in named:
            raise HTTPException(403, f"The proxy has to name exactly one user in the header {self.user_header}.")
        name = named.encode("latin-1").decode(errors="replace")  # Starlette reads headers as Latin-1.
        if not _is_among(name, [*self.deciders, *self.readers]):
            raise HTTPException(403, f"{name} has no role here. Ask the person who runs these pages to give you one.")
        return User(name, may_decide=_is_among(name, self.deciders))


Access = TokenAccess | ProxyAccess


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _is_among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
