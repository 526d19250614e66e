"""Which function answers which address. The addresses themselves are written by `links.py`."""

from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from medallion_assets.web.server import table_routes
from medallion_assets.web.server.overview import show_overview
from medallion_assets.web.server.quarantine import show_quarantine

ROUTES: list[BaseRoute] = [
    Route("/", show_overview),
    Route("/tables/{name}", table_routes.show_table),
    Route("/tables/{name}/history", table_routes.show_table_history),
    Route("/tables/{name}/history/{update:int}/{action}", table_routes.show_history_entry),
    Route("/history", table_routes.show_history),
    Route("/tables/{name}/quarantine", show_quarantine),
    Mount("/static", StaticFiles(packages=[("medallion_assets.web", "static")])),
]
