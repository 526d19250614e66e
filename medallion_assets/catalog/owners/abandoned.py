"""Finding *abandoned* tables: those that are still stored, and that no pipeline is known to keep up to date."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from medallion_assets.catalog.owners.ownership import describe_owner, ownership_of
from medallion_assets.catalog.quarantine import is_quarantine_or_fixes
from medallion_assets.model.graph import Pipeline
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import drop_command
from medallion_resources.delta.layout.names import main_table_of
from medallion_resources.errors import STORAGE_ERRORS


@dataclass(frozen=True)
class AbandonedTable:
    """A table that its `owner` no longer defines, or with None one from before lakes recorded owners.

    `stored` are those of its stores that exist. A dropped table is listed as long as its quarantine or fixes are left.
    """

    name: str
    owner: str | None
    stored: list[str]
    # The command that drops all of those.
    drop: str

    @property
    def message(self) -> str:
        if self.owner:
            why = f"its owner, {self.owner}, no longer defines it."
        else:
            why = "an earlier release wrote it, and no pipeline has claimed it since. Its own may not have run yet."
        return (
            f"{self.name}: {why}\n"
            f"  If it was renamed, declare renamed_from={self.name!r} on the new table.\n"
            f"  If another pipeline defines it now: medallion adopt PIPELINE {self.name}\n"
            f"  If it is no longer needed: {self.drop}"
        )


def abandoned_tables(lake: Lake, pipeline: Pipeline) -> list[AbandonedTable]:
    """The lake's abandoned tables, whoever owns them. For `pipeline`, today's definitions count, run or not."""
    ownership, local_name = ownership_of(lake, pipeline), lake.names.local_name
    owners = {name: entry.owner for name, entry in ownership.record.tables.items() if entry.owner}
    abandoned = []
    for name, owner in owners.items():
        # A refused run has claimed this name, and a declared rename is about to give it to a table that is in use.
        if lake.names.full_name(local_name(name)) != name:
            continue
        stored = [] if ownership.is_defined(name) else ownership.stored_parts(name)
        if stored:
            described = describe_owner(ownership.record, owner)
            drop = drop_command(lake.root, *stored)
            abandoned.append(AbandonedTable(local_name(name), described, [*map(local_name, stored)], drop))

    claimed = {store for name in owners for store in ownership.record.tables[name].stores}
    in_lake = lake.tables()
    for name in in_lake:
        is_accounted_for = name in pipeline.nodes or lake.names.full_name(name) in claimed or lake.is_read_only(name)
        if not is_accounted_for and _was_kept_by_a_pipeline(lake, name):
            stored = _with_companions(lake, name, in_lake)
            drop = drop_command(lake.root, *map(lake.names.full_name, stored))
            abandoned.append(AbandonedTable(name, None, stored, drop))
    return sorted(abandoned, key=lambda table: table.name)


def _was_kept_by_a_pipeline(lake: Lake, name: str) -> bool:
    """False for a quarantine, and for a table that was made with SQL or by another tool."""
    try:
        table = lake.open(name)
    except STORAGE_ERRORS:
        return False  # Another's damaged table must not keep this pipeline from showing its status.
    return table is not None and table.update is not None


def _with_companions(lake: Lake, name: str, in_lake: Collection[str]) -> list[str]:
    """The table, its quarantine and its fixes. A user's own table may have such a name too, and is left out."""
    stored = [name]
    for other in in_lake:
        if other != name and main_table_of(other) == name:
            with contextlib.suppress(*STORAGE_ERRORS):  # A table that cannot be read is not known to be ours.
                if (table := lake.open(other)) and is_quarantine_or_fixes(table):
                    stored.append(other)
    return stored
