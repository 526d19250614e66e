"""`medallion adopt`: making a pipeline the owner of tables that another pipeline has kept until now.

No file moves. A table's rows, progress, quarantine and decisions are stored under its name, and so they come with it.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from medallion_assets.catalog.owners.ownership import describe_owner, ownership_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.update.prepare import register
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.record import LakeRecord
from medallion_resources.delta.update import Update, Write
from medallion_resources.errors import Conflict


@dataclass(frozen=True)
class Adoption:
    """What became of one table. `previous_owner` is in words, and None if no other pipeline owned the table."""

    table: str
    previous_owner: str | None


def adopt(pipeline: Pipeline, lake: Lake, tables: Sequence[str], dry_run: bool = False) -> list[Adoption]:
    """Make the pipeline the owner of these tables of its own, and of the Lakeflow tables that load their files.

    Either all of them change hands or none does. Once this returns, no update by a previous owner can commit.
    """
    names = _with_files_tables(pipeline, tables)
    adoptions = _planned(pipeline, lake, names)
    if dry_run:
        return adoptions
    for name in names:
        register(lake, pipeline, pipeline.nodes[name])

    def handed_over(_: LakeRecord) -> LakeRecord:
        adoptions[:] = _planned(pipeline, lake, names)  # Another pipeline may have made a claim meanwhile.
        return ownership_of(lake, pipeline).claiming(names)

    lake.amend_record(handed_over)
    # Also for a table that was the pipeline's already, since an earlier adoption may have crashed before this step.
    for name in names:
        _end_updates_under_way(lake, name)
    return adoptions


def _with_files_tables(pipeline: Pipeline, tables: Sequence[str]) -> list[str]:
    readers = {*tables, *(view.name for name in tables for view in pipeline.nodes[name].views)}
    return [name for name, node in pipeline.nodes.items() if name in tables or node.table.loads_for in readers]


def _planned(pipeline: Pipeline, lake: Lake, names: Sequence[str]) -> list[Adoption]:
    """The adoption of each table. Refuses a table whose name, or whose quarantine's name, goes with another table."""
    ownership = ownership_of(lake, pipeline)
    adoptions = []
    for name in names:
        claim = ownership.refused.get(name)
        if claim and not ownership.is_adoptable(name):
            raise Refused(f"Nothing was adopted: {ownership.refusal(name)}")
        if claim and (reader := lake.names.local_name(claim.table)) not in names:
            raise Refused(f"Nothing was adopted: {name} loads the files of {reader}. Adopt that table.")
        adoptions.append(Adoption(name, describe_owner(ownership.record, claim.owner) if claim else None))
    return adoptions


def _end_updates_under_way(lake: Lake, name: str) -> None:
    """Commit the table's state once more. An update that began earlier then conflicts, starts again, and is refused.

    If another update commits first, that has the same effect.
    """
    with contextlib.suppress(Conflict), Update(lake, name) as update:
        if (stored := update.before) and stored.manifest:
            update.commit(Write(name, stored.schema), stored.manifest, values=stored.state_values())
