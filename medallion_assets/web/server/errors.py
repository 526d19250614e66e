"""The page that says why a request could not be answered."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.web.endpoints import render


def error_page(request: Request, error: Exception) -> Response:
    status, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else (404, str(error))
    return render(request, "error.html.jinja", status, heading="This page cannot be shown", message=message)
