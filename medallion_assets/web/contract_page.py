"""Rendering a supplier's guide as HTML. Jinja escapes every name and text, and the page runs no script."""

from medallion_assets.service.suppliers.guide import Guide
from medallion_assets.web.templating import environment


def render(guide: Guide) -> str:
    """The guide as one page, which needs no other file."""
    return environment().get_template("standalone/contract.html.jinja").render(guide=guide)
