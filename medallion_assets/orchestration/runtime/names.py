"""The names and tags that our steps, assets and runs have in Dagster."""

import re
from collections.abc import Iterable

import dagster as dg

from medallion_assets.model.tables import asset_key
from medallion_assets.service.project import Project

# The tag of a run that a sensor or schedule has launched, and not a person.
AUTOMATIC_TAG = "medallion/automatic"


def dagster_name(text: str) -> str:
    """The text in ASCII letters, digits and _, as Dagster needs.

    A letter outside ASCII is spelled by its number, to keep names apart: "på lager" becomes "pu00e5_lager".
    """
    in_ascii = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in text)
    return re.sub(r"\W", "_", in_ascii)


def table_step_name(project: Project, table: str) -> str:
    """The name of the step that updates a table, such as medallion__silver__orders."""
    return dagster_name(f"{project.name}__{table.replace('.', '__')}")


def recovery_step_name(project: Project) -> str:
    return f"{project.name}_recover"


def asset_keys_of(project: Project, tables: Iterable[str]) -> list[dg.AssetKey]:
    """The keys of these tables, and of their quarantines."""
    nodes = [project.pipeline.nodes[name] for name in tables]
    return [asset_key(name) for node in nodes for name in (node.name, node.quarantine) if name]
