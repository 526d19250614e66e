"""Which function answers which address. The addresses themselves are written by `links.py`."""

from starlette.routing import BaseRoute, Route

from medallion_assets.web.actions import following, sheets, starting
from medallion_assets.web.actions.forms import with_fields
from medallion_assets.web.server import table_routes
from medallion_assets.web.server.overview import show_overview
from medallion_assets.web.server.quarantine import show_quarantine

ROUTES: list[BaseRoute] = [
    Route("/", show_overview),
    Route("/tables/{name}", table_routes.show_table),
    Route("/tables/{name}/history", table_routes.show_table_history),
    Route("/tables/{name}/history/{update:int}/{action}", table_routes.show_history_entry),
    Route("/actions", with_fields(starting.start_action), methods=["POST"]),
    Route("/actions/{id}", following.show_action),
    Route("/actions/{id}/confirm", with_fields(following.confirm_action), methods=["POST"]),
    Route("/actions/{id}/cancel", following.cancel_action, methods=["POST"]),
    Route("/actions/{id}/choose", with_fields(following.choose_other_way), methods=["POST"]),
    Route("/history", table_routes.show_history),
    Route("/tables/{name}/quarantine", show_quarantine),
    Route("/tables/{name}/held.{format}", sheets.download_sheet),
    Route("/tables/{name}/upload", sheets.ask_for_sheet),
    Route("/tables/{name}/upload", sheets.upload_sheet, methods=["POST"]),
]
