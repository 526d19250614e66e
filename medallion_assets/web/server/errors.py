"""The page that says why a request could not be answered."""

import logging
import traceback
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from medallion_assets.model.errors import NotOwned, Refused
from medallion_assets.web.endpoints import render
from medallion_assets.web.site import UnknownTable
from medallion_quality.errors import QualityError
from medallion_resources.errors import STORAGE_ERRORS

_HEADINGS = {
    400: "This request cannot be understood",
    403: "You do not have access",
    404: "There is no such page",
    405: "This page cannot be opened directly",
    409: "This cannot be done now",
    413: "This is too large to send",
    503: "The pipeline cannot be loaded",
}


def error_page(request: Request, error: Exception) -> Response:
    """The page for any error. It shows an error's own message only if that was written for a user."""
    if isinstance(error, HTTPException):
        has_message = error.detail != HTTPStatus(error.status_code).phrase
        return _page(request, error.status_code, error.detail if has_message else "")
    if isinstance(error, UnknownTable):
        return _page(request, 404, str(error))
    if isinstance(error, QualityError | Refused | NotOwned):
        return _page(request, 409, str(error))
    if isinstance(error, STORAGE_ERRORS):
        return _page(request, 500, str(error), "The lake cannot be read")
    if not isinstance(error, ClientDisconnect):
        # The error's message is left out of the log, because it may quote a row.
        stack = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        logging.getLogger(__name__).error("A page has failed with %s at:\n%s", type(error).__name__, stack)
    return _page(request, 500, "This is a fault in Medallion. The server's log says where it happened.")


def _page(request: Request, status: int, message: str, heading: str | None = None) -> Response:
    heading = heading or _HEADINGS.get(status, "This page cannot be shown")
    return render(request, "error.html.jinja", status, heading=heading, message=message)
