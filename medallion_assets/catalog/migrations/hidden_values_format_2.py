"""Values that formats 1 and 2 left in hidden columns of a table's data files, although the table does not publish them.

There are two kinds, and both need a contract:

- The text of a value that did not convert, where the type rule only warned and the row was published with NULL.
- A recomputed table's grouping keys as its query returned them, before the contract cut, rounded or passed over them.
  The files do not say whether it did, so all keys go, and the table's next update recomputes it in full.
"""

from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.model.node import Node
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.table_version import TableVersion

_UNCONVERTED = "__ma_unconverted"
_GROUP_PREFIX = "__ma_group_"


def columns_with_hidden_values(node: Node, table: TableVersion, state: State) -> dict[str, list[str]]:
    """By the path of each data file that has any: the hidden columns to remove."""
    if state.kind_name in ("bronze", "keyed"):
        return {}
    table.require_files_intact()
    has_doubtful_keys = node.table.contract is not None and not state.progress.groups.has_lossless_keys
    found = {}
    for file in (file for file in table.files if file.is_ours and file.rows):
        stored = StagedFile.at(table.locate(file))
        columns = [name for name in stored.schema.names if has_doubtful_keys and name.startswith(_GROUP_PREFIX)]
        if stored.nulls(_UNCONVERTED) < stored.rows:
            columns.append(_UNCONVERTED)
        if columns:
            found[file.path] = columns
    return found
