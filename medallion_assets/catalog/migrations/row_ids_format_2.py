"""Row ids as formats 1 and 2 had them, when a bronze table's number followed from its name."""

import zlib
from dataclasses import replace

from medallion_assets.catalog.layout.state_fields import State


def number_from_name(name: str) -> int:
    """The number that a bronze table of this name had. It is far below any number that a table is given today."""
    return zlib.crc32(name.encode()) + 1


def with_table_number(state: State, name: str) -> State:
    """The state with the number that the table's rows have downstream, if it was stored without one.

    The table's next commit stores the number. That has to happen before the table gets another name.
    """
    if state.kind_name != "bronze" or state.loads.table_number:
        return state
    return replace(state, loads=replace(state.loads, table_number=number_from_name(name)))
