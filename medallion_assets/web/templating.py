"""The Jinja settings that all pages share."""

import jinja2


def environment() -> jinja2.Environment:
    """An environment for the folder `templates`, which escapes every value."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader("medallion_assets.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
