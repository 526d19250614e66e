"""Reading a posted form as a request to the desk. `__init__.py` lists the fields."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import cast

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.catalog.decisions import Action
from medallion_assets.service.actions import requests
from medallion_assets.service.browsing.results import RowFilter
from medallion_assets.web.parameters import row_filter
from medallion_quality.errors import DefinitionError

Fields = ImmutableMultiDict[str, str]


def with_fields(route: Callable[[Request, Fields], Response]) -> Callable[[Request], Awaitable[Response]]:
    """Make an endpoint that reads the text fields of the posted form, and calls `route` with them in a thread."""

    async def endpoint(request: Request) -> Response:
        async with request.form(max_files=0) as form:
            fields = Fields([(name, str(value)) for name, value in form.multi_items()])
        return await run_in_threadpool(route, request, fields)

    return endpoint


@dataclass(frozen=True)
class ActionForm:
    """The form that starts an action. Its methods raise `DefinitionError` for fields that make no sense."""

    fields: Fields

    @property
    def action(self) -> str:
        return self._text("action")

    @property
    def asks_for_new_value(self) -> bool:
        return self.action == "fix" and "new_value" not in self.fields

    @property
    def is_erasure_by_value(self) -> bool:
        """Whether it is an erasure from a table's page. One from a quarantine, which sends its filter, is of rows."""
        return self.action == "erase" and not (self._names_rows or "status" in self.fields)

    def rows(self) -> requests.Rows:
        """The ticked rows, or the filter if the form asks for all matching rows. No tick never means all rows."""
        if self._text("rows") != "matching":
            return tuple(self.fields.getlist("row"))
        if self._text("status") not in ("", "held"):
            raise DefinitionError("Only held rows can be decided about. To take a decision back, see the history.")
        return row_filter(self.fields)

    def request(self) -> requests.Request:
        match self.action:
            case "fix":
                return requests.FixRows(self.rows(), self._new_values())
            case "dismiss":
                return requests.DismissRows(self.rows())
            case "replay":
                return requests.ReplayRows(self.rows() if self._names_rows else RowFilter())
            case "withdraw":
                return requests.WithdrawFile(self._deliveries()[0])
            case "accept":
                return requests.AcceptFiles(self._deliveries())
            case "erase" if self.is_erasure_by_value:
                return requests.EraseValue(self._text("column"), self._text("erased_value"))
            case "erase":
                return requests.EraseSources(self.rows())
            case "undo" if self._text("update").isdecimal():
                return requests.Undo(int(self._text("update")), cast(Action, self._text("decided")))
        raise DefinitionError("The form does not say what to do. Go back, and load the page again.")

    @property
    def _names_rows(self) -> bool:
        return "rows" in self.fields or "row" in self.fields

    def _new_values(self) -> dict[str, str | None]:
        # A browser sends each line break of a text area as CR LF.
        value = None if self._text("set_null") else self._text("new_value").replace("\r\n", "\n")
        return {self._text("column"): value} if self._text("column") else {}

    def _deliveries(self) -> tuple[str, ...]:
        if files := tuple(filter(None, self.fields.getlist("delivery"))):
            return files
        raise DefinitionError("The form names no file. Go back, and load the page again.")

    def _text(self, name: str) -> str:
        return self.fields.get(name, "")
