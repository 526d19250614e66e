"""The page that a steward came from, to which an action's pages lead back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from medallion_assets.web.links import Links
from medallion_assets.web.parameters import FILTER_FIELDS

_PAGE_OF_ACTION = {"withdraw": "table", "accept": "table", "erase": "table", "undo": "history"}


@dataclass(frozen=True)
class WayBack:
    """A `page` of a `table`: "quarantine" with its `filters`, "table" or "history".

    It is carried in the address of an action's page, so it is still known when the server has forgotten the action.
    Its own address is always made by `Links`, so no form can lead to another site.
    """

    table: str
    page: str
    filters: Mapping[str, str]

    @classmethod
    def of(cls, fields: Mapping[str, str]) -> Self:
        """Read the way back from the fields of a form, or from the parameters of an address."""
        filters = {name: fields[name] for name in FILTER_FIELDS if fields.get(name)}
        usual_page = "quarantine" if filters else _PAGE_OF_ACTION.get(fields.get("action", ""), "quarantine")
        return cls(fields.get("table", ""), fields.get("back") or usual_page, filters)

    @property
    def query(self) -> dict[str, str]:
        return {"table": self.table, "back": self.page, **self.filters}

    @property
    def label(self) -> str:
        if not self.table:
            return "Go to the overview"
        return f"Back to the {self.page if self.page in ('table', 'history') else 'quarantine'}"

    def address(self, links: Links) -> str:
        if not self.table:
            return links.overview()
        if self.page == "table":
            return links.table(self.table)
        if self.page == "history":
            return links.table_history(self.table)
        return links.quarantine(self.table, **self.filters)
