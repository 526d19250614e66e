"""Replacing the data files in which an earlier release hid values that their table does not publish.

`migrations/hidden_values_format_2.py` says which values those are. Maintenance does this once for each table.
"""

from medallion_assets.catalog.layout.sidecar_fields import ClearedTable
from medallion_assets.catalog.migrations.hidden_values_format_2 import columns_with_hidden_values
from medallion_assets.catalog.sidecars import HIDDEN_VALUES_CLEARED
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.log_repair import has_missed_removal
from medallion_resources.delta.maintenance.unlisted_columns import remove_unlisted_columns
from medallion_resources.delta.update import Update
from medallion_resources.errors import Conflict


def clear_hidden_values(lake: Lake, node: Node, has_unread_rows: bool) -> bool:
    """Replace the table's files that have such values. Return False if that has to wait for a later maintenance.

    It waits while the table `has_unread_rows`, because a table that streams from it finds those by their files.
    """
    with Update(lake, node.name) as update:
        table = update.before
        if table is None or HIDDEN_VALUES_CLEARED.read(lake, node.name) == ClearedTable(table.id):
            return True
        table.require_writable(removing=False)
        if columns := columns_with_hidden_values(node, table, state_of(table)):
            # If a file that should be gone were copied, its rows could no longer be told from the right ones.
            if has_unread_rows or has_missed_removal(table):
                return False
            try:
                remove_unlisted_columns(update, table, columns)
            except Conflict:
                return False
        HIDDEN_VALUES_CLEARED.write(lake, node.name, ClearedTable(table.id))
        return True
