"""The address of every page. Templates get one of these two classes as `links`.

On the server an address is a path. In the report, which is one file, it is an anchor, or None for a page that the
report does not have. The macro `link` shows plain text for None.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import quote, urlencode

from medallion_assets.orchestration.runtime.page_links import quarantine_path, table_path


@dataclass(frozen=True)
class Links:
    """The addresses on the server. With a `base`, such as "https://quality.example.com", they work from elsewhere."""

    base: str = ""
    is_report: ClassVar[bool] = False

    def overview(self) -> str:
        return self._address("/")

    def table(self, name: str) -> str:
        return self._address(table_path(name))

    def quarantine(self, name: str, /, **query: object) -> str:
        """The table's held rows. `query` has filters and paging, and never a value from a row."""
        return self._address(quarantine_path(name), **query)

    def sheet(self, name: str, file_format: str, /, **query: object) -> str:
        """The download of the held rows that meet the filter in `query`, as "xlsx" or "csv"."""
        return self._address(f"{table_path(name)}/held.{file_format}", **query)

    def sheet_upload(self, name: str, /, **query: object) -> str:
        return self._address(f"{table_path(name)}/upload", **query)

    def history(self, **query: object) -> str:
        return self._address("/history", **query)

    def table_history(self, name: str, /, **query: object) -> str:
        return self._address(f"{table_path(name)}/history", **query)

    def history_entry(self, name: str, update: int, action: str) -> str:
        """The rows or files of the entry with this update and action in a table's history."""
        return self._address(f"{table_path(name)}/history/{update}/{action}")

    def start_action(self) -> str:
        return self._address("/actions")

    def action(self, action_id: str, button: str = "", /, **query: object) -> str:
        """An action's page, or where one of its buttons posts to: "confirm", "cancel" or "choose"."""
        return self._address(f"/actions/{quote(action_id, safe='')}/{button}".removesuffix("/"), **query)

    def static(self, file_name: str) -> str:
        return self._address(f"/static/{file_name}")

    def _address(self, path: str, /, **query: object) -> str:
        """The path with its query, from which parameters that are None or empty are left out."""
        given = {name: value for name, value in query.items() if value not in (None, "")}
        parameters = urlencode(given, doseq=True)
        return self.base.rstrip("/") + path + (f"?{parameters}" if parameters else "")


class ReportLinks:
    """The addresses in a report on `tables`. The report has the overview and those tables' pages, and no others."""

    is_report = True

    def __init__(self, tables: Sequence[str]) -> None:
        self._anchors = {name: f"#table-{number}" for number, name in enumerate(tables, start=1)}

    def overview(self) -> str:
        return "#overview"

    def table(self, name: str) -> str | None:
        return self._anchors.get(name)

    def quarantine(self, name: str, /, **query: object) -> None:
        return None

    def history(self, **query: object) -> None:
        return None

    def table_history(self, name: str, /, **query: object) -> None:
        return None
