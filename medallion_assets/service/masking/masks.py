"""The mask for what is shown of a table, from the lake's marks on sensitive columns."""

from medallion_assets.catalog.marks.sensitive import sensitive_columns, sensitive_in_update
from medallion_assets.model.marks.columns import SensitiveColumns, column_key
from medallion_assets.model.node import Node
from medallion_assets.model.tables import RESCUED_DATA
from medallion_quality.masking import NO_MASK, Mask
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS


def mask_of(lake: Lake, node: Node, show_sensitive: bool = False) -> Mask:
    """The mask for a table's samples, hints and errors, and for the rows in its quarantine."""
    if show_sensitive:
        return NO_MASK
    try:
        columns = sensitive_in_update(lake, node.name) | sensitive_columns(lake, node.quarantine_name)
    except STORAGE_ERRORS:  # Without the lake's record, it is not known which columns the marks reach.
        return Mask(SensitiveColumns(others_are_in_doubt=any(each.marks for each in lake.view.declared.values())))
    if not columns:
        return NO_MASK
    # A stored sample has a column under the name that it had then, and rescued data may be of any column.
    also = frozenset([*map(column_key, node.table.marks.other_names), RESCUED_DATA])
    return Mask(columns | SensitiveColumns(also))
