"""Whether all that a table has stored is still there, so that a damaged table is neither built on nor shown as well."""

import re

from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.damage import damaged_rows, require_decodable
from medallion_resources.delta.update import pending_commits
from medallion_resources.errors import STORAGE_ERRORS, DamagedTable

# As Spark, Sail and Arrow word it.
_DECODING_FAULT = re.compile(r"FAILED_READ_FILE|Parquet error|deserialize thrift|Corrupt snappy")


def require_intact(lake: Lake, node: Node, thorough: bool = True) -> None:
    """Raise `DamagedTable` for a damaged file of the table, its quarantine or its change table.

    Unless `thorough`, data files are only listed and not opened, which is cheap enough for every update.
    """
    table = lake.open(node.name)
    if table is None:
        return
    is_keyed = state_of(table).kind_name == "keyed"
    owed = pending_commits(lake, node.name, table.update) if table.update else {}
    for name in node.stores:
        if store := lake.open(name):
            store.require_whole(read_footers=thorough)
        elif is_keyed and table.rows and name not in (node.quarantine, *owed):
            # Without its earlier changes, an old row that came late would replace a newer one.
            raise damaged_rows(name, lake.location(name), lake.location(name), "is missing")


def damage_behind(lake: Lake, node: Node, error: Exception) -> DamagedTable | None:
    """The damaged file that an update has failed on, if it failed to decode one. Sail does not say which it was."""
    if not _DECODING_FAULT.search(str(error)):
        return None
    try:
        for name in [*node.inputs, *node.stores]:
            if table := lake.open(name):
                require_decodable(name, table.location, map(table.locate, table.files))
    except DamagedTable as damage:
        return damage
    except STORAGE_ERRORS:
        pass  # The first error is the one to report.
    return None
