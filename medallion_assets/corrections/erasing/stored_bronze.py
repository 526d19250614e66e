"""A stand-in for the definition of a bronze table that is in the lake, and that the pipeline does not define.

An erasure loads no file. So all that it needs of a definition is the table's name, and those of its companions.
"""

from collections.abc import Iterable
from pathlib import Path

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.owners.ownership import describe_owner, other_owner
from medallion_assets.catalog.state import state_of, table_number
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Table
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.sources.file_settings import FileSettings


def stored_bronze(lake: Lake, name: str) -> Node:
    """A node for the stored bronze table of this name. It is good for an erasure, and not for a load."""
    folder = state_of(lake.open(name)).loads.folder or "."
    kind = Loaded(FileSettings(folder, base="."))
    table = Table(name=name, layer="bronze", source_location=SourceLocation(Path(name), 1), kind=kind)
    return Pipeline([table]).nodes[name]


def undefined_bronze_table(lake: Lake, pipeline: Pipeline, wanted: str) -> str | None:
    """The bronze table that a user means by `wanted`, if it is in the lake and the pipeline does not define it.

    A Lakeflow table's name stands for its `<table>_files`, as it did while the table was defined. Raises
    `DefinitionError` if another pipeline keeps the bronze table, since only that one may change it.
    """
    ending = "." + wanted.lower().replace("/", ".")
    fitting = [
        name for name in Lineage(lake).tables if f".{name}".endswith((ending, f"{ending}_files", f"{ending}_messages"))
    ]
    undefined = _undefined_bronze_among(lake, pipeline, fitting)
    names = [name for name in undefined if f".{name}".endswith(ending)] or undefined
    owners = {name: other_owner(lake, pipeline, name) for name in names}
    own = [name for name, owner in owners.items() if owner is None]
    if len(own) > 1:
        raise DefinitionError(f"{wanted!r} could be {' or '.join(own)}. Give the full name.")
    if own:
        return own[0]
    if owners:
        name, owner = next(iter(owners.items()))
        assert owner
        raise DefinitionError(
            f"{name} belongs to {describe_owner(lake.record, owner)}. Give this command with that pipeline, and then "
            f"run this one. If that pipeline is gone, take the table over with medallion adopt.",
            table=name,
        )
    return None


def require_no_former_files(lake: Lake, pipeline: Pipeline, wanted: str) -> None:
    """Raise `DefinitionError` if `wanted` is a table that has read a bronze table which is no longer defined.

    A Lakeflow table's name stands for the files that it reads today. An erasure would miss those of a deleted flow.
    """
    node = pipeline.find(wanted)
    reads = sorted(name for name in Lineage(lake).reads(node.name) if other_owner(lake, pipeline, name) is None)
    if former := _undefined_bronze_among(lake, pipeline, reads):
        choices = [name for name in reads if name in former or name in pipeline.bronze]
        raise DefinitionError(
            f"{node.name} has read {former[0]}, which the pipeline does not define. Give this command for each table "
            f"that has loaded its files: {', '.join(choices)}.",
            table=node.name,
        )


def _undefined_bronze_among(lake: Lake, pipeline: Pipeline, names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in pipeline.nodes and table_number(lake.open(name))]
