"""Refusing code that still uses the name which a table had before it was renamed."""

import time

from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.renames import name_today


def renamed_to(lake: Lake, name: str) -> str | None:
    """The new full name of the table that had this local name. None if it was not renamed, or the name is in use."""
    if not lake.names.renames or name in lake.view.elsewhere:
        return None
    old = lake.names.declared_name(name)
    new = name_today(lake.names.renames, old, time.time_ns())
    if new == old or lake.folders_named(old).has_log() or not lake.folders_named(new).has_log():
        return None
    return new


def require_current_names(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Refuse to make a renamed table anew under its old name, or to wait for an input that has been renamed.

    A pipeline that defines the table under its new name may give the old name to another table.
    """
    if not lake.names.renames:
        return
    name = lake.names.declared_name(node.name)
    under_way = [each.new for each in lake.record.renames if each.old == name and each.step != "done"]
    new = under_way[0] if under_way else renamed_to(lake, node.name)
    if new and (under_way or lake.names.local_name(new) not in pipeline.nodes):
        raise Refused(
            f"has been renamed to {new}, and this code still defines it under its old name.\n  Nothing was written. "
            f"Deploy the code that has the new name or, to rename it back, declare renamed_from={new!r}."
        )
    for read in node.inputs:
        if read in pipeline.external and (new := renamed_to(lake, read)):
            raise Refused(
                f"reads {read}, which has been renamed to {new}. Read it under that name: no rebuild is needed."
            )
