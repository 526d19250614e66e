"""Which function answers which address. The addresses themselves are written by `links.py`."""

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

ROUTES: list[BaseRoute] = [
    Mount("/static", StaticFiles(packages=[("medallion_assets.web", "static")])),
]
