"""Links to the pages of `medallion ui` and of Dagster, whose addresses are in environment variables."""

import os
from urllib.parse import quote, urlsplit

import dagster as dg

from medallion_resources.errors import WrongSetting

UI_URL = "MEDALLION_UI_URL"
DAGSTER_URL = "MEDALLION_DAGSTER_URL"


def dagster_address(given: str | None) -> str:
    """The address of Dagster's pages: the `given` one, or else the variable's, or else Dagster's default."""
    return (given or os.environ.get(DAGSTER_URL) or "http://127.0.0.1:3000").rstrip("/")


def table_path(table: str) -> str:
    return f"/tables/{quote(table, safe='')}"


def quarantine_path(table: str) -> str:
    return f"{table_path(table)}/quarantine"


def page_link(table: str, to_quarantine: bool = False) -> str | None:
    """The address of the table's page or of its quarantine's, or None if it is not known where the pages are."""
    if not os.environ.get(UI_URL):
        return None
    path = quarantine_path(table) if to_quarantine else table_path(table)
    return plain_address(os.environ[UI_URL], UI_URL) + path


def link_metadata(table: str, to_quarantine: bool = False) -> dict[str, dg.UrlMetadataValue]:
    """That link as the metadata of an asset or a check."""
    link = page_link(table, to_quarantine)
    return {"page": dg.MetadataValue.url(link)} if link else {}


def plain_address(url: str, setting: str) -> str:
    """The URL without a password or a query. So a start-up link that was pasted as a whole leaves no token anywhere."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise WrongSetting(f"{setting} takes an address that starts with http:// or https://.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
