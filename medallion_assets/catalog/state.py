"""Reading and writing a table's *state*: all that we have to know about it from one run to the next.

The state says, for example, how far the table has read each input. `layout/state_fields.py` defines it. It is stored as
a JSON *manifest*, in the same commit as the table's rows. A state in an older format is migrated as it is read.
"""

import weakref

from pydantic import TypeAdapter

from medallion_assets.catalog.layout.state_fields import (
    State,
)
from medallion_assets.catalog.migrations import row_ids_format_2, state_format_1
from medallion_assets.model.node import Node
from medallion_resources.delta.protocol.manifests import Manifest
from medallion_resources.delta.table_version import TableVersion

FORMAT = 2
_ADAPTER = TypeAdapter(State)
_parsed: weakref.WeakKeyDictionary[TableVersion, State] = weakref.WeakKeyDictionary()


def state_of(table: TableVersion | None) -> State:
    """The state of any table. It is empty for one that does not exist yet, or that no pipeline keeps."""
    if table is None or table.manifest is None:
        return State()
    if table not in _parsed:
        content = table.manifest.content_if_known(FORMAT, table.name)
        if table.manifest.format == 1:
            content = state_format_1.migrate(content)
        _parsed[table] = row_ids_format_2.with_table_number(_ADAPTER.validate_python(content), table.name)
    return _parsed[table]


def table_number(table: TableVersion | None) -> int:
    """The number that stands for a bronze table in the rows that were made from its rows. 0 for any other table."""
    return state_of(table).loads.table_number


def own_state(node: Node, table: TableVersion | None) -> State:
    """The state of the table that `node` defines, in a form that can be compared with that definition."""
    state = state_of(table)
    if table and table.manifest and table.manifest.format == 1:
        return state_format_1.recognise(state, node)
    return state


def as_manifest(state: State) -> Manifest:
    return Manifest(FORMAT, _ADAPTER.dump_python(state, mode="json", by_alias=True))
