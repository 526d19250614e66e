"""Finding missing or damaged files of a table, so that it is neither updated nor shown as healthy."""

from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_quality.engine_errors import Fault, fault_of
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.damage import damaged_rows, require_decodable
from medallion_resources.delta.update import pending_commits
from medallion_resources.errors import STORAGE_ERRORS, DamagedTable


def require_intact(lake: Lake, node: Node, thorough: bool = True) -> None:
    """Raise `DamagedTable` for a damaged file of the table, its quarantine or its change table.

    Unless `thorough`, data files are only listed and not opened, which is cheap enough for every update.
    """
    table = lake.open(node.name)
    if table is None:
        return
    is_keyed = state_of(table).kind_name == "keyed"
    pending = pending_commits(lake, node.name, table.update) if table.update else {}
    for name in node.stores:
        if store := lake.open(name):
            store.require_files_intact(read_footers=thorough)
        elif is_keyed and table.rows and name not in (node.quarantine, *pending):
            # A keyed table needs its change table: without the earlier changes, an old row that came late would
            # replace a newer one.
            raise damaged_rows(name, lake.folders(name), lake.location(name), "is missing")


def damage_behind(lake: Lake, node: Node, error: Exception) -> DamagedTable | None:
    """If an update failed because it could not decode a file: the error that names this file. Otherwise None.

    Sail does not say which file it was, so the files of the table and of its inputs are searched.
    """
    if Fault.UNDECODABLE_FILE not in fault_of(error):
        return None
    try:
        for name in [*node.inputs, *node.stores]:
            if table := lake.open(name):
                require_decodable(name, table.folders, map(table.locate, table.files))
    except DamagedTable as damage:
        return damage
    except STORAGE_ERRORS:
        pass  # The first error is the one to report.
    return None
