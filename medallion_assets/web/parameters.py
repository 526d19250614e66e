"""Reading what several addresses and forms have in common: a filter on a quarantine, and the number of a page."""

import contextlib
from collections.abc import Mapping
from typing import cast

from starlette.exceptions import HTTPException

from medallion_assets.service.browsing.results import RowFilter, Status

FILTER_FIELDS = ("status", "cause", "value", "file", "search")


def row_filter(parameters: Mapping[str, str]) -> RowFilter:
    """The filter, which is on held rows unless it says otherwise. Raises `DefinitionError` if it makes no sense."""
    status, cause, value, file, search = (parameters.get(name) or None for name in FILTER_FIELDS)
    return RowFilter(cast(Status, status or "held"), cause, value, file, search)


def page_number(parameters: Mapping[str, str], name: str = "page") -> int:
    """The number in the parameter with this name. The first page is 1, and is the default."""
    with contextlib.suppress(ValueError):
        if (number := int(parameters.get(name) or 1)) >= 1:
            return number
    raise HTTPException(400, f"The {name} in this address must be a whole number from 1 up.")
