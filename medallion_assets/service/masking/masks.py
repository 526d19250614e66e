"""The mask for what is shown of a table, from the lake's marks on sensitive columns."""

from collections.abc import Iterable

from medallion_assets.catalog.layout.quarantine_columns import table_of_quarantine
from medallion_assets.catalog.marks.sensitive import marks_of, sensitive_columns, sensitive_in_update
from medallion_assets.model.marks.columns import SensitiveColumns, column_key
from medallion_assets.model.node import Node
from medallion_assets.model.tables import RESCUED_DATA
from medallion_quality.masking import NO_MASK, Mask
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.kafka.columns import HEADERS, KEY, KEY_BASE64

# No query says what these have. A message's key, for example, is often a copy of a field of its value.
_MAY_REPEAT_ANY_COLUMN = SensitiveColumns(frozenset([RESCUED_DATA, KEY, KEY_BASE64, HEADERS]))


def mask_of(lake: Lake, node: Node, show_sensitive: bool = False) -> Mask:
    """The mask for a table's samples, hints and errors, and for the rows in its quarantine."""
    if show_sensitive:
        return NO_MASK
    try:
        columns = sensitive_in_update(lake, node.name) | sensitive_columns(lake, node.quarantine_name)
        columns = _with_unused_landed_columns(lake, node.name, columns)
    except STORAGE_ERRORS:  # Without the lake's record, it is not known which columns the marks reach.
        return Mask(SensitiveColumns(others_are_in_doubt=any(each.marks for each in lake.view.declared.values())))
    # A stored sample has a column under the name that it had then.
    earlier_names = SensitiveColumns(frozenset(map(column_key, node.table.marks.other_names)))
    return _mask(columns | earlier_names)


def mask_of_stored(lake: Lake, tables: Iterable[str]) -> Mask:
    """The mask for the rows of these tables of the lake, which may also be quarantines or tables of fixes."""
    columns = SensitiveColumns()
    for name in tables:
        of_table = sensitive_columns(lake, name)
        has_source_rows = table_of_quarantine(name) != name
        columns |= _with_unused_landed_columns(lake, name, of_table) if has_source_rows else of_table
    return _mask(columns)


def _with_unused_landed_columns(lake: Lake, table: str, columns: SensitiveColumns) -> SensitiveColumns:
    return columns | marks_of(lake).unused_landed_columns(lake.names.full_name(table)) if columns else columns


def _mask(columns: SensitiveColumns) -> Mask:
    return Mask(columns | _MAY_REPEAT_ANY_COLUMN) if columns else NO_MASK
